"""Sorts a student's own cells into a clean copy of the assignment. None of our cells is taken from their file."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from fewlabel.course.cell_code import read_code
from fewlabel.course.handout import Part
from fewlabel.course.submissions import Cell, Unmarkable

COMPARING = ("__eq__", "__torch_function__", "__torch_dispatch__", "__array_function__", "__array_ufunc__")


@dataclass
class CleanCopy:
    answers: dict[Part, list[Cell]] = field(default_factory=lambda: defaultdict(list))
    added: dict[Part | None, list[Cell]] = field(default_factory=lambda: defaultdict(list))  # by the part above them
    doubts: list[str] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        found = {cell for cells in (*self.answers.values(), *self.added.values()) for cell in cells}
        return sorted(found, key=lambda cell: cell.number)


@dataclass
class _Own:
    """A cell that the student wrote."""

    cell: Cell
    label: Part | None  # the task or question that its metadata names
    below: Part | None  # the nearest cell above it that is ours, and is not for the student to fill in


def _same(first: str, second: str) -> bool:
    return first.split() == second.split()


def _recognised(cell: Cell, parts: list[Part], last: Part | None) -> Part | None:
    """By its text, its nbgrader label or its id. Of two parts with the same text, the next after `last` is meant."""
    start = parts.index(last) + 1 if last else 0
    fixed = [part for part in parts[start:] + parts[:start] if not part.is_for_student and part.source.strip()]
    found = [part for part in fixed if _same(cell.source, part.handed_out) or _same(cell.source, part.source)]
    found += [part for part in parts if cell.grade_id == part.name]
    found += [part for part in parts if cell.cell_id and cell.cell_id == part.cell_id]
    return found[0] if found else None


def _new_statements(cell: Cell, part: Part) -> list[str]:
    ours = part.code.statements + read_code(part.handed_out).statements
    return [each for each in read_code(cell.source).statements if each not in ours]


def _written_into(cell: Cell, part: Part) -> Cell:
    """What a student wrote into one of our cells: new lines of text, or new statements that define a name."""
    if part.role == "prose":
        ours = f"{part.source}\n{part.handed_out}"
        new = [line for line in cell.source.splitlines() if line.strip() not in ours]
        return replace(cell, source="\n".join(new))
    new = [each for each in _new_statements(cell, part) if read_code(each).defines]
    return replace(cell, source="\n".join(new), is_code=True)


def _is_blank(cell: Cell, parts: list[Part]) -> bool:
    return not cell.source.strip() or any(part.is_for_student and _same(cell.source, part.handed_out) for part in parts)


def _rejoined(first: Cell, second: Cell) -> Cell | None:
    """The two cells as one, if they are the halves of a statement that was split."""
    if not (first.is_code and second.is_code):
        return None
    if not (first.code.error or second.code.error or second.source.lstrip("\n")[0].isspace()):
        return None
    whole = replace(first, source=f"{first.source}\n{second.source}")
    return None if whole.code.error else whole


def _own_cells(cells: list[Cell], parts: list[Part], doubts: list[str]) -> list[_Own]:
    own: list[_Own] = []
    below, found, edited = None, set(), []
    for cell in cells:
        label = part = _recognised(cell, parts, below)
        if part and part.is_for_student:
            cell = replace(cell, is_code=part.role == "task")
        elif part:
            label, below = None, part
            if part.role != "prose" and _new_statements(cell, part):
                edited.append(part.name)
            cell = _written_into(cell, part)
        if part:
            found.add(part)
        if _is_blank(cell, parts):
            continue
        if (
            own
            and own[-1].below is below
            and label in (None, own[-1].label)
            and (whole := _rejoined(own[-1].cell, cell))
        ):
            own[-1].cell = whole
        else:
            own.append(_Own(cell, label, below))

    for part in parts:  # text that stands in the place of a missing answer cell is that answer
        for each in own if part.role == "written" and part not in found else []:
            if each.below is home(part, parts) and not each.label and not each.cell.is_code:
                each.label = part

    functions = {name for part in parts if part.role == "task" for name in part.code.functions}
    has_label = any(cell.grade_id == part.name for cell in cells for part in parts)
    is_short = 2 * len(found) < len(parts)
    if is_short and not has_label and not any(each.cell.code.functions & functions for each in own):
        raise Unmarkable("This notebook is not the assignment.")
    if is_short:
        doubts.append(f"The notebook has only {len(found)} of the assignment's {len(parts)} cells.")
    if edited:
        doubts.append(
            f"These cells differ from the assignment's, and were restored: {', '.join(dict.fromkeys(edited))}."
        )
    return own


def home(part: Part, parts: list[Part]) -> Part | None:
    """The cell of ours below which the answer to `part` belongs."""
    return next((each for each in reversed(parts[: parts.index(part)]) if not each.is_for_student), None)


def _answer(part: Part, home: Part | None, own: list[_Own]) -> list[_Own]:
    """The cells with the part's label, or else those that define what it asks for. Cells in their place come first."""
    found = [each for each in own if each.label is part]
    if not found and part.role == "task":
        found = [each for each in own if each.cell.code.defines & part.asks]
        found = found or [each for each in own if each.cell.code.error and each.below is home and not each.label]
    return [each for each in found if each.below is home] or found


def _raise_helpers(copy: CleanCopy, parts: list[Part]) -> None:
    """If an answer uses a name that only a later cell defines, move that cell above the answer."""
    known = {name for part in parts for name in part.code.defines if part.role == "given"}
    known |= {name for part in parts if part.role == "task" for name in part.asks}
    known |= {name for cell in copy.added[None] for name in cell.code.defines}

    def with_helpers(cell: Cell, later: list[Part]) -> list[Cell]:
        known.update(cell.code.defines)
        cells = []
        for part in later:
            for helper in list(copy.added[part]):
                if helper in copy.added[part] and helper.code.defines & (cell.code.uses - known):
                    copy.added[part].remove(helper)
                    cells += with_helpers(helper, later)
        return [*cells, cell]

    for place, part in enumerate(parts):
        known.update(name for cell in copy.answers[part] + copy.added[part] for name in cell.code.defines)
        copy.answers[part] = [each for cell in copy.answers[part] for each in with_helpers(cell, parts[place + 1 :])]


def clean_copy(cells: list[Cell], parts: list[Part]) -> CleanCopy:
    copy = CleanCopy()
    own = _own_cells(cells, parts, copy.doubts)
    for part in (part for part in parts if part.is_for_student):
        copy.answers[part] = [each.cell for each in _answer(part, home(part, parts), own)]
    answered = {cell: part for part, found in copy.answers.items() for cell in found}
    above: Part | None = None
    for before, each in zip([None, *own], own, strict=False):
        if before is None or before.below is not each.below:
            above = each.below
        if each.cell not in answered:
            copy.added[above].append(each.cell)
        elif home(answered[each.cell], parts) is each.below:
            above = answered[each.cell]
    _raise_helpers(copy, parts)
    for method in COMPARING:
        if not any(method in part.source for part in parts) and any(method in cell.source for cell in copy.cells):
            copy.doubts.append(f"The student's code has a `{method}`, with which a value can seem equal to any other.")
    return copy
