"""When two labels are one class, and two texts one text. The commands, the estimators and `text_set` all ask here."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
AUTOCORRECTED = str.maketrans("‘’‚“”„«»–—", '\'\'\'"""""--')  # what a spreadsheet makes of quotes and dashes


def tidy(cell: str) -> str:
    """Without stray or invisible spaces, and with 1.0 as 1."""
    cell = " ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", cell)).split())
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", cell)


def plain(text: str | Path) -> str:
    """Equal for texts that differ only in case, in the number of spaces, or in the style of quotes and dashes.

    For a picture, it is equal for all the paths that lead to its file.
    """
    if isinstance(text, Path):
        return str(text.resolve())
    return unicodedata.normalize("NFKC", tidy(text)).casefold().translate(AUTOCORRECTED)


def key(name: object) -> str:
    """The same for a label or a column's name, where no space counts."""
    return plain(str(name)).replace(" ", "")


def is_blank(label: str) -> bool:
    return tidy(label) in ("", *SPREADSHEET_ERRORS)


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label, the commonest spelling of its class."""
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(labels).items():
        classes[key(label)][label] = count
    return {label: max(sorted(counts), key=counts.__getitem__) for counts in classes.values() for label in counts}


def worded(message: str, noun: str) -> str:
    """One of our own sentences about texts, for a model of "picture"s or of "text"s."""
    return re.sub(r"\b[Tt]ext(?=s?\b)", lambda word: noun.capitalize() if word[0].istitle() else noun, message)
