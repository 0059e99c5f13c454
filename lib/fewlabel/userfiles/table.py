"""A user's table: its header, its rows, and which columns hold the texts and the labels."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.userfiles.formats import MAX_CELL, Row, open_rows
from fewlabel.userfiles.names import LABEL_NAMES, TEXT_NAMES, key, looks_like_name, names_a_column, tidy

MAX_ROWS = 10_000_000  # streamed
MAX_ROWS_IN_MEMORY = 500_000


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


class Table:
    """Checks the whole file when it is opened, so that a fault shows before any slow work. No row is kept in memory.

    `expected` holds column names that help to tell the header from a title above it.
    """

    def __init__(self, path: Path, expected: tuple[str | None, ...] = (), limit: int = MAX_ROWS) -> None:
        self.path = path
        self._source, has_names = open_rows(path)
        start = list(islice((row for row in self._source() if _filled(row[1])), 200))
        if not start:
            raise FewlabelError(f"{path} is empty.")
        self._header_line, self.columns = start[0] if has_names else self._find_header(start, expected)
        while (
            self.columns
            and not self.columns[-1].strip()
            and not any(_filled(c[len(self.columns) - 1 :]) for _, c in start)
        ):
            self.columns = self.columns[:-1]  # empty columns that a spreadsheet left behind
        self.size = sum(1 for _ in islice(self.rows(), limit + 1))
        if self.size > limit:
            raise FewlabelError(f"{path} has more than the limit of {limit:,} rows. Split it, or take a sample.")
        if not self.size:
            raise FewlabelError(
                f"{path} is empty." if path.suffix.lower() == ".txt" else f"{path} has a header but no rows."
            )

    def _find_header(self, start: list[Row], expected: tuple[str | None, ...]) -> Row:
        """The first row that names the columns. Rows above it are a title."""
        width, wanted = max(_filled(cells) for _, cells in start), {key(name) for name in expected if name}
        wide = [row for row in start[:20] if _filled(row[1]) >= min(width, max(2, width - 1))]
        for line, cells in start[:20]:
            enough = _filled(cells) >= min(width, 2) or not _filled(cells[:1])
            if enough and all(map(looks_like_name, cells)) and (names_a_column(cells) or wanted & set(map(key, cells))):
                return line, cells
        line, cells = (wide or start)[0]
        below = [other for number, other in start if number > line]
        repeated = any(key(a) and key(a) == key(b) for other in below for a, b in zip(cells, other, strict=False))
        if repeated or not all(map(looks_like_name, cells)) or (width == 1 and len(cells[0].split()) > 3):
            raise FewlabelError(f"{self.path}, line {line}: this looks like data. Add a row that names the columns.")
        return line, cells

    def rows(self) -> Iterator[Row]:
        """The rows under the header that are not empty, each with one cell for each column."""
        width = len(self.columns)
        for line, cells in self._source():
            if line <= self._header_line or not _filled(cells):
                continue
            if _filled(cells[width:]):
                raise FewlabelError(
                    f"{self.path}, line {line}: {len(cells)} cells under {width} columns. "
                    "Put quotes around a text that holds the separator."
                )
            if max(map(len, cells)) > MAX_CELL:
                raise FewlabelError(f"{self.path}, line {line}: a cell is over the limit of {MAX_CELL:,} characters.")
            yield line, (cells + [""] * width)[:width]

    def has(self, name: str | None) -> bool:
        return name is not None and key(name) in map(key, self.columns)

    def _one_of(self, places: list[int], what: str) -> int:
        if len(places) != 1:
            names = ", ".join(repr(self.columns[place]) for place in places or range(len(self.columns)))
            raise FewlabelError(
                f"Cannot tell which column of {self.path} holds the {what}s: {names}. Say with --{what}."
            )
        return places[0]

    def _named(self, name: str, what: str) -> int:
        if not self.has(name):
            raise FewlabelError(f"{self.path} has no column {name!r}. It has: {', '.join(map(repr, self.columns))}.")
        exact = [place for place, column in enumerate(self.columns) if column == name]
        return self._one_of(exact or [p for p, column in enumerate(self.columns) if key(column) == key(name)], what)

    def text_column(self, name: str | None = None) -> int:
        """The column `name`, or the one called "text", or else the one whose cells are clearly the longest."""
        if name is not None or self.has("text"):
            return self._named(name or "text", "text")
        sample = [cells for _, cells in islice(self.rows(), 1000)]
        letters = [sum(ch.isalpha() for cell in column for ch in cell[:2000]) for column in zip(*sample, strict=True)]
        long = [
            p for p, count in enumerate(letters) if count > max(letters) / 2 and key(self.columns[p]) not in LABEL_NAMES
        ]
        return self._one_of([p for p in long if key(self.columns[p]) in TEXT_NAMES] or long, "text")

    def label_column(self, text: int, name: str | None = None) -> int:
        """The column `name`, or the one called "label", or else the one that has a few values and many blanks."""
        if name is not None or self.has("label"):
            if (place := self._named(name or "label", "label")) == text:
                raise FewlabelError(f"The column {self.columns[text]!r} cannot hold both the texts and the labels.")
            return place
        others = [place for place in range(len(self.columns)) if place != text]
        if not others:
            raise FewlabelError(f"{self.path} has no column of labels. Add one, and fill it in for a few rows.")
        values = {place: Counter(key(cells[place]) for _, cells in self.rows()) for place in others}
        repeating = [p for p in others if 2 <= len(values[p].keys() - {""}) <= 0.7 * (self.size - values[p][""])]
        named = [p for p in others if key(self.columns[p]) in LABEL_NAMES]
        partial = [p for p in repeating if values[p][""] > self.size / 2]
        return self._one_of(sorted({*named, *partial}) or (others if len(others) == 1 else repeating), "label")


@dataclass
class Examples:
    """The rows of a table that have a text. A label of None marks an unlabelled one."""

    lines: list[int]
    texts: list[str]
    labels: list[str | None]


def read_examples(table: Table, text: int, label: int | None) -> Examples:
    """Only a blank is unlabelled. Labels that differ in case or spaces become their commonest spelling."""
    found, blank = Examples([], [], []), []
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for line, cells in table.rows():
        if not tidy(cells[text]):
            blank.append(line)
            continue
        name = "" if label is None else tidy(cells[label])
        spellings[key(name)][name] += 1
        found.lines.append(line)
        found.texts.append(cells[text])
        found.labels.append(key(name) or None)
    if not found.texts:
        raise FewlabelError(f"The column {table.columns[text]!r} of {table.path} has no text.")
    if blank:
        warnings.warn(f"{table.path}: left out for having no text: {_rows(blank)}.", stacklevel=2)
    usual = {name: max(sorted(counts), key=counts.__getitem__) for name, counts in spellings.items()}
    found.labels = [name and usual[name] for name in found.labels]

    given: dict[str, dict[int, str]] = defaultdict(dict)
    for line, words, chosen in zip(found.lines, found.texts, found.labels, strict=True):
        if chosen:
            given[tidy(words).casefold()][line] = chosen
    for rows in (rows for rows in given.values() if len(set(rows.values())) > 1):
        names = " and ".join(map(repr, dict.fromkeys(rows.values())))
        warnings.warn(f"{table.path}: {_rows(list(rows))} have one text but the labels {names}.", stacklevel=2)
    return found


def _rows(lines: list[int]) -> str:
    more = f" and {len(lines) - 10} more" if len(lines) > 10 else ""
    return f"row{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:10]))}{more}"
