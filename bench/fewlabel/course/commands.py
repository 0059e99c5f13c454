"""The options of `fewlabel notebooks` and `fewlabel assignment`."""

import argparse
from pathlib import Path

from fewlabel.course.notebooks import copy_notebooks
from fewlabel.errors import FewlabelError, exit_status
from fewlabel.study.places import SOLUTION


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="fewlabel")
    commands = made.add_subparsers(dest="command", required=True)
    about = "Copy the notebooks and the manual to a folder. A file that is already there is never replaced."
    commands.add_parser("notebooks", description=about).add_argument("folder", type=Path, metavar="FOLDER")

    steps = commands.add_parser("assignment").add_subparsers(dest="step", required=True)
    copy = steps.add_parser("copy", help="make the students' copy, which has no solutions")
    copy.add_argument("output", type=Path, metavar="NAME.ipynb", help="the notebook to write")
    mark = steps.add_parser("mark", help="run the submitted notebooks, and write their marks to a CSV file")
    mark.add_argument("submitted", type=Path, metavar="SUBMITTED", help="one notebook, or a folder with its subfolders")
    mark.add_argument("output", type=Path, metavar="MARKS.csv", help="the table to write")
    about = "how long a cell may run, beyond five times what the solution needs for it (default: %(default)s)"
    mark.add_argument("--time-limit", type=float, default=20, metavar="SECONDS", help=about)
    for step in (copy, mark):
        about = "your own version of the assignment, with its solutions (default: %(default)s)"
        step.add_argument("--solution", type=Path, default=SOLUTION, metavar="FILE", help=about)
    return made


def _assignment(options: argparse.Namespace) -> None:
    try:
        from fewlabel.course import assignment  # late, since nbgrader is an extra
    except ModuleNotFoundError as error:
        remedy = "Install fewlabel again as fewlabel[notebooks,course], or run `conda env update -f environment.yml`."
        raise FewlabelError(f"{error}. {remedy}") from error
    if options.step == "copy":
        assignment.students_copy(options.solution, options.output)
    else:
        assignment.mark(options.solution, options.submitted, options.output, options.time_limit)


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    if options.command == "notebooks":
        return exit_status(lambda: copy_notebooks(options.folder))
    return exit_status(lambda: _assignment(options))
