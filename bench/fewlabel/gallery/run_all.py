"""`fewlabel run` and `./run_all.sh`: the options, and how a fault is told."""

import argparse
import sys
from pathlib import Path

from fewlabel.errors import FewlabelError, short_warnings
from fewlabel.study.places import PROJECT


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog="fewlabel run",
        description="Regenerate the tables and figures. Runs that have a record are reused.",
        allow_abbrev=False,
    )
    add = made.add_argument
    add("--profile", default="laptop", metavar="P", help="smoke, laptop (the default), night, paper, or a TOML file")
    add("--only", action="append", default=[], metavar="NAME", help="a notebook (cest_table2) or a folder; repeatable")
    add("--fresh", action="store_true", help="train every run again")
    add("--results", type=Path, default=PROJECT / "results", metavar="DIR", help="write under DIR/P, not results/P")
    add(
        "--merge",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="first take the records in DIR; repeatable",
    )
    add("--jobs", type=int, metavar="N", help="processes (default: one for each core, or for each GPU)")
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster there, such as tcp://node1:8786")
    add("--dry-run", action="store_true", help="list what would be trained and reused, estimate the time, and stop")
    setting = "set a notebook parameter (-p seeds 3) or a setting (-p tau 5, or -p tau 2,5,10 for a sweep); repeatable"
    add("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help=setting)
    return made


def run_all(options: argparse.Namespace, folder: Path) -> dict[str, str]:
    """Returns why each failed notebook failed. The import is late, so that `--help` need not wait for torch."""
    try:
        from fewlabel.gallery.build import build
    except ModuleNotFoundError as error:
        raise FewlabelError(f"{error}. In the checkout, run: pip install -e '.[notebooks]'") from error
    return build(options, folder)


def main(arguments: list[str] | None = None, folder: Path = PROJECT / "notebooks") -> int:
    options = parser().parse_args(arguments)
    try:
        with short_warnings():
            failed = run_all(options, folder)
    except (FewlabelError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. The finished runs are kept: run again, without --fresh, to go on.", file=sys.stderr)
        return 130
    for cause in dict.fromkeys(failed.values()):
        names = ", ".join(name for name in sorted(failed) if failed[name] == cause)
        print(f"Failed: {names}\n  {cause}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
