"""`fewlabel run` and `./run_all.sh`: the options, and the messages about errors."""

import argparse
import sys
from pathlib import Path

from fewlabel.errors import FewlabelError, exit_status
from fewlabel.study.places import NOTEBOOKS, PROJECT


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog="fewlabel run",
        description="Redraw the tables, figures, site and slides. A run is one method trained on one data set with one "
        "seed. Runs whose results are stored are reused, and the others are trained first.",
        allow_abbrev=False,
    )
    add = made.add_argument
    size = "the size of the experiments: smoke, laptop (the default), night, paper, or a TOML file of your own"
    add("--profile", default="laptop", metavar="P", help=size)
    only = "draw only this notebook (cest_table2) or this folder of notebooks (cest); may be given more than once"
    add("--only", action="append", default=[], metavar="NAME", help=only)
    add("--fresh", action="store_true", help="train every run again, even if its result is stored")
    add("--results", type=Path, default=PROJECT / "results", metavar="DIR", help="write to DIR/P instead of results/P")
    merge = (
        "first copy the stored runs from a job, its results.zip or another results folder; may be given more than once"
    )
    add("--merge", action="append", default=[], type=Path, metavar="DIR", help=merge)
    add("--jobs", type=int, metavar="N", help="how many processes to use (default: one for each core or GPU)")
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster at this address, such as tcp://node1:8786")
    add("--dry-run", action="store_true", help="list what would be trained and reused, estimate the time, and stop")
    setting = (
        "set a notebook's parameter (-p seeds 3) or a method's setting (-p tau 5), or try several values of a setting "
        "(-p tau 2,5,10); may be given more than once"
    )
    add("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help=setting)
    return made


def run_all(options: argparse.Namespace, folder: Path) -> int:
    """Returns 1 if a notebook failed, and says why. The import is late, so that `--help` need not wait for torch."""
    try:
        from fewlabel.gallery.build import build
    except ModuleNotFoundError as error:
        raise FewlabelError(f"{error}. Install fewlabel again with its extra, as fewlabel[notebooks].") from error
    failed = build(options, folder)
    for cause in dict.fromkeys(failed.values()):
        names = ", ".join(name for name in sorted(failed) if failed[name] == cause)
        print(f"Failed: {names}\n  {cause}", file=sys.stderr)
    return 1 if failed else 0


def main(arguments: list[str] | None = None, folder: Path = NOTEBOOKS) -> int:
    options = parser().parse_args(arguments)
    if_stopped = "The finished runs are stored. To continue, run this again without --fresh."
    return exit_status(lambda: run_all(options, folder), if_stopped)


if __name__ == "__main__":
    sys.exit(main())
