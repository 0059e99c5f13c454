"""`fewlabel assignment`: writes the students' copy, and the table of marks."""

from dataclasses import dataclass, field
from pathlib import Path

import nbformat

from fewlabel.course.clean_copy import clean_copy
from fewlabel.course.handout import Part, read_assignment
from fewlabel.course.marking import Limits, Marking, measure
from fewlabel.course.submissions import Unmarkable, find_files, read_cells
from fewlabel.course.written import mark_written
from fewlabel.errors import FewlabelError, check_number, counted
from fewlabel.runtime.files import check_writable, write_text
from fewlabel.userfiles.spreadsheet import Cell, write_table

TOTAL = "code_total"


@dataclass
class Result:
    marks: dict[str, float | None] = field(default_factory=dict)  # a person gives any that is None or absent
    notes: list[str] = field(default_factory=list)
    needs_review: bool = True


def _check_new(path: Path) -> None:
    if path.exists():
        raise FewlabelError(f"{path} exists already, and may hold somebody's work. Choose another name.")
    check_writable(path.parent)


def students_copy(solution: Path, target: Path) -> None:
    """Write the assignment without its solutions and its hidden tests."""
    if target.suffix != ".ipynb":
        raise FewlabelError(f"The copy is a notebook, so its name must end in .ipynb; got {target}.")
    _check_new(target)
    _, handout = read_assignment(solution)
    write_text(target, nbformat.writes(handout) + "\n")
    print(f"Wrote {target}. Open it in JupyterLab.")


def _printable(text: str) -> str:
    """A student's text must not steer the terminal, and a file's name need not be valid Unicode."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _result(file: Path, parts: list[Part], limits: Limits) -> Result:
    try:
        copy = clean_copy(read_cells(file), parts)
    except Unmarkable as error:
        return Result(notes=[f"Not marked. {error}"])
    written, doubts = mark_written(copy, parts)
    marking = Marking(parts, copy, limits)
    marking.run()
    notes = [
        (f"{', '.join(tests)}: {fault.text}" if tests else fault.text, fault.is_doubtful)
        for fault, tests in marking.faults.items()
    ]
    notes += [(doubt, True) for doubt in copy.doubts + doubts]
    known = [each for each in marking.marks.values() if each is not None]
    return Result(
        marking.marks | written | {TOTAL: sum(known) if len(known) == len(marking.marks) else None},
        [_printable(f"Review: {text}" if is_doubtful else text) for text, is_doubtful in notes],
        any(is_doubtful for _, is_doubtful in notes),
    )


def _columns(parts: list[Part]) -> dict[str, float]:
    """The most marks that each column can hold."""
    tests = {part.name: part.points for part in parts if part.points is not None and part.role == "test"}
    written = {part.name: part.points for part in parts if part.points is not None and part.is_for_student}
    return tests | {TOTAL: sum(tests.values())} | written


def _write(target: Path, columns: dict[str, float], students: list[str], results: list[Result]) -> bytes:
    """A row for every student, including those who have no result yet."""
    rows: list[list[Cell]] = [
        ["student", *(f"{name} (of {most:g})" for name, most in columns.items()), "review", "notes"]
    ]
    waiting = [Result(notes=["Not marked. The marking had not reached this file."])] * (len(students) - len(results))
    for student, result in zip(students, results + waiting, strict=True):
        shown = ["" if result.marks.get(name) is None else f"{result.marks[name]:g}" for name in columns]
        rows.append([student, *shown, "yes" if result.needs_review else "", "\n".join(result.notes)])
    write_table(target, rows, force=True)
    return target.read_bytes()


def mark(solution: Path, submitted: Path, target: Path, spare_seconds: float) -> None:
    """Write a row for the notebook `submitted`, or for each file in that folder and its subfolders."""
    check_number("--time-limit", spare_seconds, 1)
    files = list(find_files(submitted))
    if files == [submitted] and not submitted.is_file():
        raise FewlabelError(f"{submitted} is neither a notebook nor a folder with files in it.")
    _check_new(target)
    parts, _ = read_assignment(solution)
    columns = _columns(parts)
    folder = submitted if submitted.is_dir() else submitted.parent
    students = [_printable(file.relative_to(folder).as_posix().removesuffix(".ipynb")) for file in files]
    print("Running the solution first, to check this machine and to set the time limits.", flush=True)
    limits = measure(parts, solution, spare_seconds)

    results: list[Result] = []
    _check_new(target)
    saved = _write(target, columns, students, results)
    try:
        for student, file in zip(students, files, strict=True):
            result = _result(file, parts, limits)
            if target.exists() and target.read_bytes() != saved:
                raise FewlabelError(
                    f"{target} was edited during the marking, so it is left as it is. Choose another name."
                )
            saved = _write(target, columns, students, [*results, result])  # so that no interruption loses a mark
            results.append(result)
            total = result.marks.get(TOTAL)
            summary = "no total" if total is None else f"{total:g} of {columns[TOTAL]:g} marks for the code"
            print(f"{student}: {summary}", *result.notes, sep="\n  ", flush=True)
    finally:
        marked = sum(bool(result.marks) for result in results)
        print(f"{target} has the marks of {marked} of {counted(len(files), 'file')}. A person fills the empty cells.")
    if doubtful := sum(result.needs_review for result in results):
        print(f"Please look at {counted(doubtful, 'row')} with a yes in the column `review`.")
