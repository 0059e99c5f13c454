"""CSV, TSV and plain text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from fewlabel.errors import FewlabelError
from fewlabel.spelling import key
from fewlabel.userfiles.header import LABEL_NAMES, TEXT_NAMES, TITLE_ROWS, Row, filled, find_header, names_a_column
from fewlabel.userfiles.spreadsheet import unguard

MAX_CELL = 1_000_000  # characters
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column, whose commas are just text
SAMPLE = 200  # rows that the rules look at


@dataclass(frozen=True)
class Delimited:
    path: Path
    encoding: str
    separator: str
    quoted: bool = True

    def cells(self) -> Iterator[list[str]]:
        """Each row, as it stands in the file."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL + 1))
        with self.path.open(encoding=self.encoding, newline="") as file:
            quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            reader = csv.reader(file, delimiter=self.separator, quoting=quoting, strict=True, skipinitialspace=True)
            line = 0
            try:
                for cells in reader:
                    line = reader.line_num
                    yield cells
            except csv.Error as error:
                too_long = f"a cell is over the limit of {MAX_CELL:,} characters, or " if "limit" in str(error) else ""
                raise FewlabelError(
                    f"{self.path}, line {line + 1}: {too_long}a quote is not closed properly. "
                    'Write a " inside quotes as "".'
                ) from error

    def rows(self) -> Iterator[Row]:
        for number, cells in enumerate(self.cells(), start=1):
            if not (number == 1 and re.fullmatch("sep=.?", "".join(cells))):  # Excel's hint
                yield number, list(map(unguard, cells))

    def count(self) -> int:
        """Of the rows that are not empty."""
        return sum(1 for cells in self.cells() if "".join(cells).strip())

    def start(self) -> list[Row]:
        """The first rows that are not empty. If their quotes make no sense, those are read as text."""
        with suppress(FewlabelError):
            return [row for row in islice(self.rows(), SAMPLE) if filled(row[1])]
        return [row for row in islice(replace(self, quoted=False).rows(), SAMPLE) if filled(row[1])]


def find_separator(path: Path, encoding: str, expected: set[str]) -> str:
    """The one that splits a header into known names, or else most rows into equally many cells."""
    merits = {}
    for separator in SEPARATORS:
        rows = Delimited(path, encoding, separator).start()
        if widths := Counter(len(cells) for _, cells in rows if len(cells) > 1):
            header, (width, count) = find_header(rows, expected), widths.most_common(1)[0]
            one_column = len(rows[0][1]) == 1 and names_a_column(rows[0][1])
            if (header.named and len(header.row[1]) > 1) or (count > 0.6 * len(rows) and not one_column):
                merits[separator] = header.named, count / len(rows), width
    return max(merits, key=merits.__getitem__, default=NO_SEPARATOR)


def with_its_quoting(file: Delimited) -> Delimited:
    """TSV and single columns are often written with no quoting, so that a quote in them is just a character.

    That is the case if the quotes do not pair up, or if a pair of them would swallow whole rows.
    """
    if file.separator not in ("\t", NO_SEPARATOR):
        return file
    try:
        long_cells = (cell for cells in file.cells() for cell in cells if "\n" in cell)
        return replace(file, quoted=not any(cell.count("\t") >= cell.count("\n") for cell in long_cells))
    except FewlabelError:
        return replace(file, quoted=False)


def is_a_table(path: Path, encoding: str) -> bool:
    """Whether a `.txt` file is one. Prose has commas too, so the first line must be a header that its rows bear out."""
    for separator in SEPARATORS:
        rows = [cells for _, cells in Delimited(path, encoding, separator).start()[:TITLE_ROWS]]
        if len(rows) < 2:
            continue
        names, is_even = set(map(key, rows[0])), len({len(cells) for cells in rows}) == 1
        is_header = names_a_column(rows[0]) and all(len(cell.split()) <= 3 for cell in rows[0])
        if is_header and (is_even or len(rows[0]) == 1 or (names & {*TEXT_NAMES} and names & {*LABEL_NAMES})):
            return True
        if separator == "\t" and all(len(cells) > 1 for cells in rows):
            return True
    return False
