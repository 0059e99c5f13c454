"""The options of `fewlabel notebooks` and `fewlabel assignment`."""

import argparse
import sys
from pathlib import Path

from fewlabel.course.notebooks import copy_notebooks
from fewlabel.errors import FewlabelError


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="fewlabel")
    commands = made.add_subparsers(dest="command", required=True)
    about = "Copy the notebooks and the manual to a folder. A file that is already there is never replaced."
    commands.add_parser("notebooks", description=about).add_argument("folder", type=Path, metavar="FOLDER")
    return made


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    try:
        copy_notebooks(options.folder)
    except (FewlabelError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0
