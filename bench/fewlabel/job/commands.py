"""The options of `fewlabel pack` and `fewlabel work`."""

import argparse
import runpy
import sys
from importlib import import_module
from pathlib import Path

from fewlabel.errors import FewlabelError, exit_status
from fewlabel.gallery import run_all
from fewlabel.study.places import NOTEBOOKS


def pack_parser() -> argparse.ArgumentParser:
    made = run_all.parser()
    made.prog, made.description = (
        "fewlabel pack",
        (
            "Write a folder for a machine with a GPU: the missing runs, their data and models, and fewlabel. "
            "--profile, --only and -p choose the runs as for `fewlabel run`. Without them, it packs our planned runs."
        ),
    )
    made.set_defaults(profile=None)
    add = made.add_argument
    add("folder", type=Path, metavar="JOB", help="the folder to write")
    add("--plan", metavar="SETS", help="pack the planned runs of these data sets alone, such as sst2,imdb")
    add("--parts", type=float, metavar="MB", help="also write the job as a tar file, in parts of this size")
    add("--wheels", default="", metavar="NAMES", help="more packages to carry, separated by commas; or none at all")
    return made


def _work(arguments: list[str]) -> None:
    """The job's own script runs the job's own copy of fewlabel, whichever version is installed here."""
    if not arguments or arguments[0] in ("-h", "--help"):
        script, arguments = Path(__file__).with_name("start.py"), ["", "--help"]
    elif not (script := Path(arguments[0], "work.py")).is_file():
        raise FewlabelError(f"{arguments[0]} is no job. Name a folder that `fewlabel pack` wrote, before any option.")
    sys.argv = [str(script), *arguments[1:]]
    runpy.run_path(str(script), run_name="__main__")


def main(arguments: list[str], notebooks: Path = NOTEBOOKS) -> int:
    if arguments[0] == "work":
        return exit_status(lambda: _work(arguments[1:]))
    options = pack_parser().parse_args(arguments[1:])  # before the import, so that `--help` need not wait for torch
    return exit_status(lambda: import_module("fewlabel.job.pack").pack(options, notebooks))
