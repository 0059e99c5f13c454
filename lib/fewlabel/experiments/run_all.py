"""`./run_all.sh`: train what has no record, then run each notebook."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError, check_choice, check_number, short_warnings
from fewlabel.experiments.notebooks import Notebook, find
from fewlabel.experiments.profiles import PROFILES

if TYPE_CHECKING:
    from fewlabel.experiments.runs import Run

CHECKOUT = Path(__file__).resolve().parents[3]
OWN_FLAG = ("profile", "results", "overrides")  # notebook parameters that are not set through -p


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog="./run_all.sh",
        description="Regenerate the tables and figures. Runs that have a record are reused.",
        allow_abbrev=False,
    )
    add = made.add_argument
    add("--profile", default="laptop", metavar="P", help="smoke, laptop (the default) or paper")
    add(
        "--only",
        action="append",
        default=[],
        metavar="NAME",
        help="a notebook (cest_table2) or a folder (cest); repeatable",
    )
    add("--fresh", action="store_true", help="train every run again")
    add(
        "--results",
        type=Path,
        default=CHECKOUT / "results",
        metavar="DIR",
        help="write under DIR/P (default: results/P)",
    )
    add("--jobs", type=int, metavar="N", help="processes (default: one for each core, or for each GPU)")
    add("--scheduler", metavar="ADDRESS", help="train on the Dask cluster there, such as tcp://node1:8786")
    add("--dry-run", action="store_true", help="list what would be trained and reused, estimate the time, and stop")
    add(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter (-p seeds 3) or a setting (-p tau 5); repeatable",
    )
    return made


def _value(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _parameters(options: argparse.Namespace, notebooks: list[Notebook]) -> dict[Notebook, dict[str, Any]]:
    """What each notebook is given. papermill would only warn of a misspelt name, so names are checked here."""
    from fewlabel.experiments.study import SETTING_NAMES

    declared = {name for each in notebooks for name in each.defaults} - set(OWN_FLAG)
    given = {name: _value(text) for name, text in options.parameter}
    for name in given:
        check_choice("parameter", name, sorted(declared | set(SETTING_NAMES)))
    if "encoder" in given and Path(str(given["encoder"])).is_dir():  # the notebooks run in their own folders
        given["encoder"] = str(Path(str(given["encoder"])).resolve())
    return {
        each: {
            "profile": options.profile,
            "results": os.path.relpath(options.results.resolve(), each.path.parent.resolve()),
            "overrides": {
                name: value for name, value in given.items() if name in SETTING_NAMES and name not in each.defaults
            },
        }
        | {name: value for name, value in given.items() if name in each.defaults}
        for each in notebooks
    }


def _needs(parameters: dict[Notebook, dict[str, Any]], failed: dict[str, str]) -> dict[Notebook, list["Run"]]:
    needs = {}
    for each, given in parameters.items():
        try:
            needs[each] = each.needs(given)
        except FewlabelError as error:  # a bad parameter: stop before anything is trained
            raise FewlabelError(f"{error} (In the notebook {each.name}.)") from error
        except Exception as error:  # a notebook's own code may raise anything
            failed[each.name] = repr(error)
    read = {name for runs in needs.values() for run in runs for name in run.settings}
    unread = set.intersection(*(set(given["overrides"]) for given in parameters.values())) - read
    if unread and not failed:
        raise FewlabelError(f"No run of the chosen notebooks reads {', '.join(sorted(unread))}. Leave it out.")
    return needs


def run_all(options: argparse.Namespace, folder: Path) -> dict[str, str]:
    """Returns why each failed notebook failed."""
    check_choice("profile", options.profile, PROFILES)
    if options.jobs is not None:
        check_number("--jobs", options.jobs, 1, whole=True)
    notebooks = find(folder, [name for names in options.only for name in names.split(",")])
    if options.profile != "smoke" and not options.only:  # a plain redraw needs no model
        notebooks = [each for each in notebooks if not each.has_tag("needs-encoder")]
    for variable in ("FEWLABEL_DATA", "FEWLABEL_CACHE"):  # the notebooks run in their own folders
        if os.environ.get(variable):
            os.environ[variable] = str(Path(os.environ[variable]).expanduser().resolve())

    from fewlabel.experiments.cluster import connect
    from fewlabel.experiments.estimate import dry_run
    from fewlabel.experiments.kernels import Kernels
    from fewlabel.experiments.records import Store
    from fewlabel.experiments.sweep import sweep
    from fewlabel.report.pages import write_index
    from fewlabel.runtime.devices import cores

    failed: dict[str, str] = {}
    store, parameters = Store(options.results / options.profile), _parameters(options, notebooks)
    needs = _needs(parameters, failed)
    redone = [each for each in needs if options.fresh and (options.only or not each.has_tag("kept-by-fresh"))]
    fresh = {run.key for each in redone for run in needs[each]}
    if options.dry_run:
        dry_run(needs, store, fresh, options.jobs)
        return failed
    with nullcontext() if options.scheduler is None else connect(options.scheduler) as client:
        done = sweep([run for runs in needs.values() for run in runs], store, options.jobs, fresh, client)
    lost = f", {len(done.failures)} failed" if done.failures else ""
    print(f"Runs: {len(done.trained)} trained, {len(done.reused)} reused{lost}.", flush=True)

    def draw(each: Notebook) -> None:
        try:
            if causes := dict.fromkeys(done.failures[run.key] for run in needs[each] if run.key in done.failures):
                raise FewlabelError("\n  ".join(causes))
            page = store.folder / "pages" / f"{each.name}.html"
            each.execute(parameters[each], page, kernels, coming={other.name for other in needs})
        except FewlabelError as error:
            failed[each.name] = str(error)
        print(f"  {'FAILED' if each.name in failed else 'done':7}{each.name}\n", end="", flush=True)

    workers = ThreadPoolExecutor(min(options.jobs or cores(), 8))
    try:
        with Kernels() as kernels:
            list(workers.map(draw, needs))
    finally:
        workers.shutdown(cancel_futures=True)
    if len(failed) < len(notebooks):
        print(f"Open {write_index(store.folder)}")
    return failed


def main(arguments: list[str] | None = None, folder: Path = CHECKOUT / "notebooks") -> int:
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
        print(
            f"Failed: {', '.join(name for name in sorted(failed) if failed[name] == cause)}\n  {cause}", file=sys.stderr
        )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
