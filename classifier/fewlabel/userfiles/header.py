"""Which row of a table names its columns, and what people call them."""

import re
from collections import Counter
from typing import NamedTuple

from fewlabel.spelling import key

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells
TITLE_ROWS = 20  # the header is among this many rows that are not empty
TEXT_NAMES = ("text", "texts", "body", "comment", "content", "description", "message", "review", "sentence", "tweet")
LABEL_NAMES = ("label", "labels", "category", "class", "intent", "sentiment", "tag", "target", "topic")


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def names_a_column(cells: list[str]) -> bool:
    return any(key(cell) in TEXT_NAMES + LABEL_NAMES for cell in cells)


def looks_like_name(cell: str) -> bool:
    """Short, and not a number. An unnamed column passes too."""
    return len(cell) <= 60 and not re.fullmatch(r"[-+.,\d\s]+", cell)


class Header(NamedTuple):
    row: Row
    named: int  # how many of the two columns, texts and labels, it calls by a known name


def _repeats_below(row: Row, rows: list[Row]) -> bool:
    number, cells = row
    below = (pair for other, values in rows if other > number for pair in zip(cells, values, strict=False))
    return any(key(name) and key(name) == key(value) for name, value in below)


def looks_like_data(row: Row, rows: list[Row]) -> bool:
    """Whether it holds a number, a sentence, or a value that comes again in its column."""
    cells = row[1]
    one_sentence = filled(cells) == 1 and len("".join(cells).split()) > 3
    return one_sentence or not all(map(looks_like_name, cells)) or _repeats_below(row, rows)


def find_header(rows: list[Row], expected: set[str]) -> Header:
    """The header among a table's first `rows` that are not empty. `expected` are keys of names that it may hold.

    It is the first row that names both a column of texts and one of labels; or else one that holds "text", "label"
    or an expected name; or else the first that is as wide as most rows are.
    """
    usual = Counter(filled(cells) for _, cells in rows).most_common(1)[0][0]
    least = min(2, max(filled(cells) for _, cells in rows))
    short = [(row, set(map(key, row[1]))) for row in rows[:TITLE_ROWS] if all(map(looks_like_name, row[1]))]
    for row, names in short:
        if names & {*TEXT_NAMES} and names & {*LABEL_NAMES}:
            return Header(row, 2)
    for row, names in short:
        is_title = filled(row[1]) < least and filled(row[1][:1])
        if names & {"text", "label", *expected} and not is_title and not _repeats_below(row, rows):
            return Header(row, 1)
    return Header(next(row for row in rows if filled(row[1]) >= max(usual, least)), 0)
