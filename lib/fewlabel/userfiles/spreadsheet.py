"""Writing CSV whose cells stay text in a spreadsheet, and read back as they were."""

import codecs
import csv
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from fewlabel.runtime.files import atomic

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def guard(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell.strip()) else cell


def unguard(cell: str) -> str:
    """Undo `guard`."""
    return cell[1:] if cell.startswith("'") and guard(cell[1:]) == cell else cell


def write_csv(path: Path, rows: Iterable[list[str]]) -> None:
    """Write row by row; `path` changes only once all are written.

    Excel needs a byte-order mark to read UTF-8, and some programs trip over one, so plain ASCII goes without.
    """
    plain = True
    with atomic(path) as scratch:
        with scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            for cells in rows:
                writer.writerow(map(guard, cells))
                plain = plain and all(map(str.isascii, cells))
        if not plain:
            with atomic(scratch) as marked, marked.open("wb") as target, scratch.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, target)
