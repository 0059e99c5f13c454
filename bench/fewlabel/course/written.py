"""The answers that a person marks. One gets 0 only if the notebook holds no text that could be that answer."""

from fewlabel.course.clean_copy import CleanCopy, home
from fewlabel.course.handout import Part
from fewlabel.course.submissions import Cell


def _numbers(cells: list[Cell]) -> str:
    return ("cell " if len(cells) == 1 else "cells ") + ", ".join(str(cell.number) for cell in cells[:10])


def mark_written(copy: CleanCopy, parts: list[Part]) -> tuple[dict[str, float | None], list[str]]:
    """Each answer's mark, which is None if a person must give it; and where to find those that are out of place."""
    questions = [part for part in parts if part.is_for_student and part.points is not None]
    near = {part: copy.added[home(part, parts)] + copy.added[part] for part in questions}
    # Text at the end of the notebook may answer any question, and so may text that is under none of them.
    placed = {cell for part in questions[:-1] for cell in near[part]}
    loose = [cell for cells in copy.added.values() for cell in cells if not cell.is_code and cell not in placed]
    marks: dict[str, float | None] = {}
    doubts = []
    for part in questions:
        if copy.answers[part]:
            more = [cell for cell in near[part] if not cell.is_code]
            doubts += [f"{part.name}: the answer may go on in {_numbers(more)}."] if more else []
        elif elsewhere := near[part] or loose:
            doubts.append(f"{part.name}: its own cell has no answer, but there may be one in {_numbers(elsewhere)}.")
        marks[part.name] = None if copy.answers[part] or near[part] or loose else 0
    return marks, doubts
