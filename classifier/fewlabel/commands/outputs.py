"""What the commands write: never over someone's labels, and with users' text kept harmless on a terminal."""

import warnings
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import check_writable
from fewlabel.userfiles.written import check_replaceable

TABLES = (".csv", ".xlsx")
GUESS, AUDITED, STAMP = "model_guess", "audited_row", "audit_id"  # columns that mark sheets of `suggest` and `audit`
PREDICTED = ("predicted_label", "confidence", "novelty", "runner_up")  # those that `predict` adds


def check_output(output: Path, inputs: Sequence[Path | None], force: bool, suffixes: Sequence[str] = TABLES) -> None:
    """Refuse, before any work, an output that is an input, is of another kind, holds work, or cannot be written."""
    if output.exists() and any(each and each.exists() and output.samefile(each) for each in inputs):
        raise FewlabelError(f"{output} is the input file. Choose another name for the output.")
    if output.suffix.lower() not in suffixes or output.is_dir():
        raise FewlabelError(f"Give the output a name that ends in {' or '.join(suffixes)}; got {output}.")
    check_replaceable(output, force)
    check_writable(output.parent)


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
