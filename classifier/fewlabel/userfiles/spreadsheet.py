"""Writing CSV and XLSX whose cells stay text in a spreadsheet, and read back as they were."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import openpyxl
from openpyxl.cell import WriteOnlyCell

from fewlabel.errors import FewlabelError
from fewlabel.userfiles.written import replacing

Cell = str | float | bool
MAX_SHEET_ROWS, MAX_SHEET_CELL = 2**20 - 1, 2**15 - 1  # Excel's limits, under a header
_FORMULA = re.compile(r"'*\s*[=+\-@]")
# What XML cannot hold, or would change; and the start of a text that looks like the escape for such a character.
_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def guard(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell.strip()) else cell


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell.startswith("'") and guard(cell[1:]) == cell else cell


def _write_xlsx(path: Path, rows: Iterable[list[Cell]]) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Rows")
    sheet.freeze_panes = "A2"

    def cell_of(value: Cell) -> object:
        if not isinstance(value, str):
            return value if isinstance(value, bool) else round(value, 4)
        value = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(value) > MAX_SHEET_CELL:
            raise FewlabelError(f"A cell is over Excel's limit of {MAX_SHEET_CELL:,} characters. Write a .csv instead.")
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # or a text that starts with = would be a formula
        return cell if value else None

    try:
        for cells in rows:
            sheet.append([cell_of(value) for value in cells])
    finally:
        book.save(path)  # which also deletes openpyxl's own copy of the rows


def _as_text(value: Cell) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else f"{value:.4f}"


def write_table(path: Path, rows: Iterable[list[Cell]], force: bool = False) -> None:
    """Write row by row. `path` changes only once all are written, and only if `replacing` allows it."""
    with replacing(path, force) as scratch:
        if path.suffix.lower() == ".xlsx":
            _write_xlsx(scratch, rows)
        else:
            with scratch.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to read UTF-8
                csv.writer(file).writerows([guard(_as_text(value)) for value in cells] for cells in rows)
