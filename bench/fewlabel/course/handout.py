"""The assignment as its author wrote it, and the students' copy that nbgrader makes of it."""

import copy
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import nbformat
from nbgrader import preprocessors

from fewlabel.course.cell_code import Code, read_code
from fewlabel.errors import FewlabelError, first_line

STEPS = (
    preprocessors.CheckCellMetadata,
    preprocessors.LockCells,
    preprocessors.ClearSolutions,
    preprocessors.ClearOutput,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
    preprocessors.ComputeChecksums,
)
Role = Literal["prose", "given", "test", "task", "written"]  # a student answers a task in code, and the last in words


@dataclass(frozen=True, eq=False)
class Part:
    """One cell of the assignment."""

    name: str
    cell_id: str
    role: Role
    source: str  # with its solution and its hidden tests
    handed_out: str
    points: float | None  # None if it has no column of marks

    @property
    def is_for_student(self) -> bool:
        return self.role in ("task", "written")

    @cached_property
    def code(self) -> Code:
        return Code() if self.role in ("prose", "written") else read_code(self.source)

    @property
    def asks(self) -> frozenset[str]:
        """The names that an answer to this task defines."""
        return self.code.defines - self.code.imports


def _role(cell: nbformat.NotebookNode) -> Role:
    label = cell.metadata.get("nbgrader", {})
    if cell.cell_type != "code":
        return "written" if label.get("solution") else "prose"
    return "task" if label.get("solution") else "test" if label.get("grade") else "given"


def read_assignment(solution: Path) -> tuple[list[Part], nbformat.NotebookNode]:
    """Its cells, and the students' copy."""
    try:
        whole = nbformat.read(solution, as_version=4)
        handout = copy.deepcopy(whole)
        for step in STEPS:
            handout, _ = step(log=logging.Logger("nbgrader", logging.ERROR)).preprocess(handout, {})
    except Exception as error:  # nbformat and nbgrader raise errors of many types
        raise FewlabelError(f"Cannot make an assignment of {solution}: {first_line(error)}") from error
    parts = []
    for number, (cell, blank) in enumerate(zip(whole.cells, handout.cells, strict=True), 1):
        label = cell.metadata.get("nbgrader", {})
        name, points = label.get("grade_id", f"number {number}"), label["points"] if label.get("grade") else None
        parts.append(Part(name, cell.get("id", ""), _role(cell), cell.source, blank.source, points))
    return parts, handout


def sections(parts: list[Part]) -> list[list[Part]]:
    """The stretches that are marked apart. Each runs from a task to the last of the tests that follow it.

    A test that goes back to an earlier task draws that task, and all that lies between them, into its own stretch.
    """
    spans: list[tuple[int, int]] = []
    tasks = {place: part for place, part in enumerate(parts) if part.role == "task"}
    tested: set[int] = set()
    for place, test in enumerate(parts):
        above = [each for each in tasks if each < place]
        if test.role != "test" or not above:
            continue
        fresh = [each for each in above if not spans or each > spans[-1][1]]
        start = fresh[0] if fresh else spans[-1][0]
        named = {each for each in above if tasks[each].asks & test.code.uses}
        start = min([start, *(named - tested if max(named, default=-1) >= start else named)])
        tested |= named
        while spans and spans[-1][1] >= start:
            start = min(start, spans.pop()[0])
        spans.append((start, place))
    return [parts[start : end + 1] for start, end in spans]
