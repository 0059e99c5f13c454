"""What the commands write: never over someone's labels, and with users' text kept harmless on a terminal."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import check_writable, digest
from fewlabel.spelling import key, plain
from fewlabel.userfiles.table import Table

TABLES = (".csv", ".xlsx")
GUESS, TEXT_ID = "model_guess", "text_id"  # the columns that `suggest` adds, by which `fit` knows its sheets
PREDICTED = ("predicted_label", "confidence", "novelty", "runner_up")  # and those that `predict` adds


def text_id(text: str) -> str:
    """Finds a sheet's row again, however its text has been edited. The letter keeps a spreadsheet from rounding it."""
    return f"t{digest(plain(text))}"


def check_output(output: Path, source: Path, suffixes: Sequence[str] = TABLES) -> None:
    """Refuse, before any work, an output that is the input, is of another kind, or cannot be written."""
    if output.exists() and source.exists() and output.samefile(source):
        raise FewlabelError(f"{output} is the input file. Choose another name for the output.")
    if output.suffix.lower() not in suffixes or output.is_dir():
        raise FewlabelError(f"Give the output a name that ends in {' or '.join(suffixes)}; got {output}.")
    check_writable(output.parent)


def _labels_in(table: Table, text: int, columns: set[str]) -> set[int]:
    """A hash of each text that has a label in one of these columns, with that label."""
    places = [place for place, name in enumerate(table.columns) if key(name) in columns]
    rows = table.rows() if places else ()
    return {hash((plain(cells[text]), key(cells[p]))) for _, cells in rows for p in places if cells[p].strip()}


def check_replaceable(output: Path, marker: str, source: Table, text: int, label: str | None) -> None:
    """Only the command's own earlier output, known by its column `marker`, is replaced, and only if nobody has added a
    label to it."""
    if not output.exists() or (output.stat().st_size < 100 and len(output.read_bytes().strip().splitlines()) < 2):
        return
    with suppress(FewlabelError, UserWarning), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # such as of a sheet that someone has added
        earlier, columns = Table(output, (marker,)), {"label", key(label or "label")}
        if guess := earlier.place_of(GUESS):
            columns.add(key(earlier.columns[guess - 1]))  # another model's column of labels
        if earlier.has(marker):
            theirs = _labels_in(earlier, earlier.place_of(source.columns[text]) or 0, columns)
            if not theirs or theirs <= _labels_in(source, text, columns):
                return
    raise FewlabelError(f"{output} exists, and may hold labels or other work. Choose another name, or move it away.")


def making_room(columns: list[str], added: Sequence[str]) -> list[str]:
    """The `added` columns always have their own names, so an earlier one of the same name is kept under a new one."""
    names = list(columns)
    for place, name in enumerate(names):
        if name in added:
            names[place] = next(new for n in count(1) if (new := f"{name}_{n}") not in names)
            warnings.warn(f"The column {name!r} is kept as {names[place]!r}.", stacklevel=1)
    return names


def shown(text: str, width: int = 100) -> str:
    """One short line, with nothing in it that a terminal would act on."""
    line = "".join(ch if ch.isprintable() else "?" for ch in " ".join(text[: 10 * width].split()))
    return line if len(line) <= width else line[: width - 3] + "..."
