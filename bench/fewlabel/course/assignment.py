"""`fewlabel assignment`: nbgrader makes the students' copy and marks it, in a course folder that is then deleted."""

import io
import logging
import os
import re
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import nbformat
from nbgrader.api import Gradebook
from nbgrader.converters import Autograde, GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Config

from fewlabel.errors import FewlabelError, counted
from fewlabel.runtime.files import atomic, check_writable
from fewlabel.userfiles.spreadsheet import Cell, write_table

NAME = "assignment"  # what nbgrader calls both the assignment and its one notebook
FILE = f"{NAME}/{NAME}.ipynb"
SETTINGS = Config(
    # The timeout is in seconds, for one cell. The kernel's own log would be mixed into the marks as they are printed.
    Execute={"timeout": 600, "extra_arguments": ["--HistoryManager.hist_file=:memory:", "--log-level=ERROR"]},
    IgnorePattern={"enabled": True, "pattern": ".*"},  # otherwise a mere warning would cost a test its marks
    OverwriteCells={"add_missing_cells": True},  # a test that a student deleted is still run
)


def _copy(source: Path, target: Path) -> None:
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)


def _check_new(path: Path) -> None:
    if path.exists():
        raise FewlabelError(f"{path} exists already, and may hold somebody's work. Choose another name.")
    check_writable(path.parent)


@contextmanager
def _course(solution: Path) -> Iterator[CourseDirectory]:
    """A course folder in which the students' copy has been made, and whose gradebook knows the tests."""
    environment = {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),  # nbgrader calls `alembic`
        "LOKY_MAX_CPU_COUNT": "1",  # marking trains so briefly that starting workers would take longer
    }
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, environment), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="nbgrader")  # about its own use of its database
        _copy(solution, Path(scratch, "source", FILE))
        course = CourseDirectory(root=scratch, assignment_id=NAME)
        try:
            GenerateAssignment(course, config=SETTINGS, log=logging.Logger(NAME, logging.ERROR)).start()
        except NbGraderException as error:
            raise FewlabelError(f"nbgrader cannot make an assignment of {solution}. Its reason is above.") from error
        yield course


def students_copy(solution: Path, target: Path) -> None:
    """Write the assignment without its solutions and its hidden tests."""
    if target.suffix != ".ipynb":
        raise FewlabelError(f"The copy is a notebook, so its name must end in .ipynb; got {target}.")
    _check_new(target)
    with _course(solution) as course:
        _copy(Path(course.root, "release", FILE), target)
    print(f"Wrote {target}. Open it in JupyterLab.")


def _failed_tests(marked: Path) -> Iterator[str]:
    for cell in nbformat.read(marked, as_version=4).cells:
        if cell.metadata.get("nbgrader", {}).get("grade"):
            for error in (output for output in cell.get("outputs", []) if output.output_type == "error"):
                cause = f"{error.ename}: {error.evalue}".partition("\n")[0]
                yield f"{cell.metadata.nbgrader.grade_id}: {cause.removeprefix('AssertionError: ').rstrip(': ')}"


def _marked(course: CourseDirectory, student: str, submission: Path) -> tuple[dict[str, float | None], list[str]]:
    """Each part's marks, with None for an answer that a person must read; and why marks were lost."""
    _copy(submission, Path(course.root, "submitted", student, FILE))
    course.student_id = student
    log, errors = logging.Logger(NAME, logging.ERROR), io.StringIO()
    log.addHandler(logging.StreamHandler(errors))
    try:
        Autograde(course, config=SETTINGS, log=log).start()
    except NbGraderException:
        cause = re.findall(r"^[\w.]+Error\b.*", errors.getvalue(), re.MULTILINE)[-1:]  # the end of a traceback
        return {}, ["Not marked. The file may be damaged, or not be the assignment, or stop its kernel.", *cause]
    with Gradebook(course.db_url) as book:
        marks = {grade.name: grade.auto_score for grade in book.find_submission_notebook(NAME, NAME, student).grades}
    return marks, list(_failed_tests(Path(course.root, "autograded", student, FILE)))


def mark(solution: Path, submitted: Path, target: Path) -> None:
    """Write a row of marks for the notebook `submitted`, or for each notebook in that folder."""
    submissions = [submitted] if submitted.is_file() else sorted(submitted.glob("[!.]*.ipynb"))
    if not submissions:
        raise FewlabelError(f"{submitted} is neither a notebook nor a folder with .ipynb files in it.")
    _check_new(target)
    with _course(solution) as course:
        cells = [cell.metadata.get("nbgrader", {}) for cell in nbformat.read(solution, as_version=4).cells]
        code = {cell["grade_id"]: cell["points"] for cell in cells if cell.get("grade") and not cell["solution"]}
        written = {cell["grade_id"]: cell["points"] for cell in cells if cell.get("grade") and cell["solution"]}
        columns = code | {"code_total": sum(code.values())} | written
        rows: list[list[Cell]] = [["student", *(f"{name} (of {most:g})" for name, most in columns.items()), "notes"]]
        for number, submission in enumerate(submissions):
            marks, notes = _marked(course, str(number), submission)
            if marks:
                marks["code_total"] = sum(marks[name] or 0 for name in code)
            total = f"{marks['code_total']:g} of {columns['code_total']:g} marks for the code" if marks else "no marks"
            print(f"{submission.stem}: {total}", *notes, sep="\n  ", flush=True)
            shown = ["" if marks.get(name) is None else f"{marks[name]:g}" for name in columns]
            rows.append([submission.stem, *shown, "\n".join(notes)])
    write_table(target, rows)
    print(f"Wrote the marks of {counted(len(submissions), 'notebook')} to {target}. A person fills the empty cells.")
