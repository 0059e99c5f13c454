"""How column names and labels are compared, and what people call their columns."""

import re
import unicodedata

TEXT_NAMES = ("text", "texts", "body", "comment", "content", "description", "message", "review", "sentence", "tweet")
LABEL_NAMES = ("label", "labels", "category", "class", "intent", "sentiment", "tag", "target", "topic")
GUESS = "model_guess"  # the column that `suggest` adds, by which `fit` knows its sheets
SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")


def tidy(cell: str) -> str:
    """Without stray or invisible spaces, and with 1.0 as 1."""
    cell = " ".join(re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", cell)).split())
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", cell)


def key(cell: str) -> str:
    """Equal for spellings that differ only in case or spaces."""
    return unicodedata.normalize("NFKC", tidy(cell)).casefold().replace(" ", "")


def names_a_column(cells: list[str]) -> bool:
    return any(key(cell) in TEXT_NAMES + LABEL_NAMES for cell in cells)


def looks_like_name(cell: str) -> bool:
    """Short, and not a number. An unnamed column passes too."""
    return len(cell) <= 60 and not re.fullmatch(r"[-+.,\d\s]+", cell)
