"""A user's table: its header, its rows, and which columns hold the texts and the labels."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from fewlabel.encoders.picture_files import are_pictures
from fewlabel.errors import FewlabelError, counted
from fewlabel.spelling import is_blank, key, plain, tidy, usual_spellings
from fewlabel.userfiles.delimited import MAX_CELL, SAMPLE
from fewlabel.userfiles.formats import ReadOptions, open_rows
from fewlabel.userfiles.header import LABEL_NAMES, TEXT_NAMES, Row, filled, find_header, looks_like_data
from fewlabel.userfiles.pictures import folder_rows, located, usable_pictures

MAX_ROWS = 10_000_000  # streamed
MAX_ROWS_IN_MEMORY = 500_000


class Table:
    """Checks the whole file when it is opened, so that a fault shows before any slow work. No row is kept in memory.

    `expected` holds column names that help to tell the header from a title above it. A folder of pictures is a table
    of their paths and, if it is `labelled`, of their subfolders.
    """

    def __init__(
        self,
        path: Path,
        expected: tuple[str | None, ...] = (),
        limit: int = MAX_ROWS,
        options: ReadOptions = ReadOptions(),
        labelled: bool = True,
    ) -> None:
        self.path, wanted = path, {key(name) for name in expected if name}
        self._source = folder_rows(path, labelled) if path.is_dir() else open_rows(path, options, wanted)
        self._pictures: dict[str, Path] | None = None
        self._header_row, self.columns = self._header(options, wanted)
        above = takewhile(lambda row: row[0] < self._header_row, self._source.rows())
        titles = sum(1 for _, cells in above if filled(cells))
        too_many = FewlabelError(f"{path} has more than the limit of {limit:,} rows. Split it, or take a sample.")
        if path.stat().st_size > limit and self._source.size() - titles - bool(self._header_row) > limit:
            raise too_many
        self.size, width, several_lines = 0, 0, []
        for number, cells in self.rows():
            self.size += 1
            if self.size > limit:
                raise too_many
            while filled(cells[width:]):
                width += 1
            if self._source.quotes_span_lines and any("\n" in cell for cell in cells):
                several_lines.append(number)
        if not self.size:
            raise FewlabelError(f"{path} has a header but no rows." if self._header_row else f"{path} is empty.")
        while len(self.columns) > width and (path.is_dir() or not self.columns[-1].strip()):
            self.columns.pop()  # an empty column that a spreadsheet left behind, or no subfolders

        notes = [self._source.how]
        if not self._source.has_names:
            notes.append(f"header in row {self._header_row}" if self._header_row else "no header")
        if titles:
            notes.append(f"{counted(titles, 'row')} above it left out")
        if several_lines:
            notes.append(f"quoted line breaks in {listed_rows(several_lines)}")
        self.description = f"{path}: {', '.join(notes)}; {counted(self.size, 'picture' if path.is_dir() else 'row')}."

    def _header(self, options: ReadOptions, expected: set[str]) -> Row:
        """The header's row number, which is 0 if the file has no such row, and the columns' names."""
        start = list(islice((row for row in self._source.rows() if filled(row[1])), SAMPLE))
        if not start:
            raise FewlabelError(f"{self.path} is empty.")
        if self._source.has_names:
            return start[0]
        if options.no_header:
            return 0, [f"column_{place + 1}" for place in range(max(len(cells) for _, cells in start))]
        if options.header_row:
            for number, cells in islice(self._source.rows(), options.header_row):
                if number == options.header_row and filled(cells):
                    return number, cells
            raise FewlabelError(f"Row {options.header_row} of {self.path} is empty. Check --header-row.")
        row, named = find_header(start, expected)
        if not named and looks_like_data(row, start):
            raise FewlabelError(
                f"{self.path}, row {row[0]}: this looks like data. Add a row that names the columns, or say where they "
                "are named with --header-row, or that they are not with --no-header."
            )
        return row

    def rows(self) -> Iterator[Row]:
        """The rows under the header that are not empty, each with one cell for each column."""
        width = len(self.columns)
        for number, cells in self._source.rows():
            if number <= self._header_row or not filled(cells):
                continue
            if filled(cells[width:]):
                raise FewlabelError(
                    f"{self.path}, row {number}: {len(cells)} cells are more than the header has. Put quotes around a "
                    "text that holds the separator, or say what the file is like with --sep or --header-row."
                )
            if max(map(len, cells)) > MAX_CELL:
                raise FewlabelError(f"{self.path}, row {number}: a cell is over the limit of {MAX_CELL:,} characters.")
            yield number, (cells + [""] * width)[:width]

    def names_pictures(self, column: int) -> bool:
        return are_pictures(cells[column] for _, cells in self.rows())

    def has_pictures(self, column: int) -> bool:
        """Whether any of the column's first cells leads to a file."""
        return any(os.path.isfile(located(cells[column], self.path.parent)) for _, cells in islice(self.rows(), 50))

    def take_as_pictures(self, column: int) -> None:
        """From now on, the examples in this column are the pictures that its cells name."""
        if not self.names_pictures(column):
            raise FewlabelError(
                f"The model reads pictures, but the column {self.columns[column]!r} of {self.path} has no paths of "
                "pictures. Give a folder, or name the column of paths with --text."
            )
        beside = Path() if self.path.is_dir() else self.path.parent
        self._pictures = usable_pictures((cells[column] for _, cells in self.rows()), beside, self.path)

    @property
    def noun(self) -> str:
        return "text" if self._pictures is None else "picture"

    def example(self, cell: str) -> Any:
        """A cell's text, or the path of its picture. A cell with neither gives None."""
        if self._pictures is None:
            return cell if tidy(cell) else None
        return self._pictures.get(cell)

    def where(self, line: int, example: str | Path) -> str:
        return str(example) if self.path.is_dir() else f"{self.path.name}, row {line}"

    def has(self, name: str | None) -> bool:
        return name is not None and self.place_of(name) is not None

    def place_of(self, name: str) -> int | None:
        return next((place for place, column in enumerate(self.columns) if key(column) == key(name)), None)

    def cells_of(self, name: str) -> dict[int, str]:
        """The filled cells of a column, if there is one, by the number of their row."""
        place = self.place_of(name)
        return {} if place is None else {line: cell for line, cells in self.rows() if (cell := cells[place].strip())}

    def one_of(self, places: list[int], what: str) -> int:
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
        return self.one_of(exact or [p for p, column in enumerate(self.columns) if key(column) == key(name)], what)

    def text_column(self, name: str | None = None) -> int:
        """The column `name`, or the one called "text", or else the one whose cells are clearly the longest.

        A column that names pictures which exist comes before the last of those.
        """
        if self.path.is_dir():
            return 0
        if name is not None or self.has("text"):
            return self._named(name or "text", "text")
        sample = [cells for _, cells in islice(self.rows(), 1000)]
        columns = dict(enumerate(zip(*sample, strict=True)))
        if found := [place for place, cells in columns.items() if are_pictures(cells) and self.has_pictures(place)]:
            named = [place for place in columns if key(self.columns[place]) in TEXT_NAMES]
            return self.one_of(sorted({*found, *named}), "text")
        letters = [sum(ch.isalpha() for cell in column for ch in cell[:2000]) for column in zip(*sample, strict=True)]
        long = [
            p for p, count in enumerate(letters) if count > max(letters) / 2 and key(self.columns[p]) not in LABEL_NAMES
        ]
        return self.one_of([p for p in long if key(self.columns[p]) in TEXT_NAMES] or long, "text")

    def label_column(self, text: int, name: str | None = None) -> int:
        """The column `name`, or the one called "label", or else the one that has a few values and many blanks."""
        if name is not None or self.has("label"):
            if (place := self._named(name or "label", "label")) == text:
                raise FewlabelError(f"The column {self.columns[text]!r} cannot hold both the texts and the labels.")
            return place
        others = [place for place in range(len(self.columns)) if place != text]
        others = [place for place in others if self.columns[place].strip()] or others
        if not others:
            raise FewlabelError(f"{self.path} has no column of labels. Add one, and fill it in for a few rows.")
        values = {place: Counter(key(cells[place]) for _, cells in self.rows()) for place in others}
        repeating = [p for p in others if 2 <= len(values[p].keys() - {""}) <= 0.7 * (self.size - values[p][""])]
        named = [p for p in others if key(self.columns[p]) in LABEL_NAMES]
        partial = [p for p in repeating if values[p][""] > self.size / 2]
        return self.one_of(sorted({*named, *partial}) or (others if len(others) == 1 else repeating), "label")


@dataclass
class Examples:
    """The rows of a table that have a text. A label of None marks an unlabelled one."""

    lines: list[int]
    texts: list[Any]  # or the paths of pictures
    labels: list[str | None]


def read_examples(table: Table, text: int, label: int | None) -> Examples:
    """Only a blank or a spreadsheet's error is unlabelled.

    Labels that differ in case or spaces become their commonest spelling.
    """
    found, blank, errors = Examples([], [], []), [], []
    for line, cells in table.rows():
        if not (example := table.example(cells[text])):
            blank += [] if tidy(cells[text]) else [line]  # a picture that cannot be read has been named
            continue
        name = "" if label is None else tidy(cells[label])
        if name and is_blank(name):
            errors.append(line)
            name = ""
        found.lines.append(line)
        found.texts.append(example)
        found.labels.append(name or None)
    if not found.texts:
        raise FewlabelError(f"The column {table.columns[text]!r} of {table.path} has no text.")
    if blank:
        warnings.warn(f"{table.path}: left out for having no {table.noun}: {listed_rows(blank)}.", stacklevel=2)
    if errors:
        warnings.warn(
            f"{table.path}: unlabelled, for having an error such as #N/A as a label: {listed_rows(errors)}.",
            stacklevel=2,
        )
    usual = usual_spellings(filter(None, found.labels))
    found.labels = [name and usual[name] for name in found.labels]

    given: dict[str, dict[int, str]] = defaultdict(dict)
    for line, words, chosen in zip(found.lines, found.texts, found.labels, strict=True):
        if chosen:
            given[plain(words)][line] = chosen
    for rows in (rows for rows in given.values() if len(set(rows.values())) > 1):
        names = " and ".join(map(repr, dict.fromkeys(rows.values())))
        warnings.warn(
            f"{table.path}: {listed_rows(list(rows))} have one {table.noun} but the labels {names}.", stacklevel=2
        )
    return found


def listed_rows(lines: list[int]) -> str:
    more = f" and {len(lines) - 10} more" if len(lines) > 10 else ""
    return f"{'rows' if len(lines) > 1 else 'row'} {', '.join(map(str, lines[:10]))}{more}"
