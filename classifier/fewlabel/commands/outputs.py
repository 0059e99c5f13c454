"""Checking and shaping the files that the commands write."""

import warnings
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import check_writable

TABLES = (".csv", ".xlsx")


def check_output(output: Path, source: Path, suffixes: Sequence[str] = TABLES) -> None:
    """Refuse, before any work, an output that is the input, is of another kind, or cannot be written."""
    if output.exists() and source.exists() and output.samefile(source):
        raise FewlabelError(f"{output} is the input file. Choose another name for the output.")
    if output.suffix.lower() not in suffixes or output.is_dir():
        raise FewlabelError(f"Give the output a name that ends in {' or '.join(suffixes)}; got {output}.")
    check_writable(output.parent)


def making_room(columns: list[str], added: Sequence[str]) -> list[str]:
    """The `added` columns always have their own names, so an earlier one of the same name is kept under a new one."""
    names = list(columns)
    for place, name in enumerate(names):
        if name in added:
            names[place] = next(new for n in count(1) if (new := f"{name}_{n}") not in names)
            warnings.warn(f"The column {name!r} is kept as {names[place]!r}.", stacklevel=1)
    return names
