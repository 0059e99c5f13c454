"""Finding the submitted files, and reading their cells, whichever program saved them."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fewlabel.course.cell_code import Code, read_code
from fewlabel.errors import first_line


class Unmarkable(Exception):
    """Why a file gets no marks, in words for the lecturer."""


@dataclass(frozen=True, eq=False)
class Cell:
    number: int  # counted from 1, at the top of the student's notebook
    source: str
    is_code: bool = True
    grade_id: str = ""
    cell_id: str = ""

    @cached_property
    def code(self) -> Code:
        return read_code(self.source) if self.is_code else Code()


def find_files(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file at or under `path`, and every folder that is empty, cannot be read, or links back to its parent."""
    try:
        inside = [] if Path(os.path.realpath(path)) in above else sorted(path.iterdir())
    except OSError:  # it may simply be a file
        inside = []
    if not inside:
        yield path
    for each in inside:
        yield from find_files(each, (*above, path.resolve()))


def _field(value: Any, *keys: str) -> str:
    """The text under these keys, if there is any."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def _cell(number: int, stored: dict[str, Any]) -> Cell:
    source = "".join(stored.get("source") or "").replace("\r\n", "\n")
    cell_id = _field(stored, "id") or _field(stored, "metadata", "id")  # the second is Colab's
    return Cell(
        number, source, stored["cell_type"] == "code", _field(stored, "metadata", "nbgrader", "grade_id"), cell_id
    )


def _content(path: Path) -> bytes:
    if path.is_dir():
        raise Unmarkable(
            "This link leads back to a folder above it." if any(path.iterdir()) else "The folder is empty."
        )
    if not path.is_file():
        raise Unmarkable("This is a broken link, or is not an ordinary file.")
    if path.parent.name == ".ipynb_checkpoints":
        raise Unmarkable("This is a backup that Jupyter made. To mark it, move it out of its folder.")
    with path.open("rb") as file:
        start = file.read(100)
        if not start:
            raise Unmarkable("The file is empty.")
        if start.startswith(b"PK"):
            raise Unmarkable("This is an archive or an office document. If it holds a notebook, unpack it.")
        if not start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):  # after any byte-order mark
            raise Unmarkable("This is not a notebook.")
        return start + file.read()


def read_cells(path: Path) -> list[Cell]:
    """A notebook is known by its content, and not by its name. Its outputs, tags and kernel are left behind."""
    try:
        stored = json.loads(_content(path))
    except OSError as error:
        raise Unmarkable(f"It cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise Unmarkable(f"The file is damaged: {first_line(error)}.") from error
    if "cells" not in stored:
        raise Unmarkable("This is not a notebook, for it has no list of cells.")
    try:
        return [_cell(number, cell) for number, cell in enumerate(stored["cells"], 1)]
    except (KeyError, TypeError, AttributeError) as error:
        raise Unmarkable("The file is damaged: one of its cells has no type or no text.") from error
