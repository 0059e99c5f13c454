"""CSV, TSV and plain text, read by pandas."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from fewlabel.errors import FewlabelError
from fewlabel.userfiles.header import TITLE_ROWS, Row, filled, find_header
from fewlabel.userfiles.names import names_a_column
from fewlabel.userfiles.options import NO_SEPARATOR
from fewlabel.userfiles.spreadsheet import unguard

MAX_CELL = 1_000_000  # characters
SEPARATORS = ",;\t|"
SAMPLE = 200  # rows that the rules look at
SPARE = 10  # columns beyond those rows', for stray separators at the end of a later one
CHUNK = 500  # rows in memory at a time


@dataclass(frozen=True)
class Delimited:
    path: Path
    encoding: str
    separator: str
    quoted: bool = True

    def rows(self, count: int | None = None) -> Iterator[Row]:
        """The first `count` rows or all."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL + 1))  # pandas' strict parser is built on csv
        with self.path.open(encoding=self.encoding, newline="") as file:
            widest = max((line.count(self.separator) + 1 for line in islice(file, SAMPLE)), default=1)
            file.seek(0)
            options: dict[str, Any] = {
                "sep": self.separator,
                "quoting": csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            }
            options |= {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
            number = 0
            try:
                names, size = range(widest + SPARE), count or CHUNK
                for chunk in pd.read_csv(file, engine="python", names=names, nrows=count, chunksize=size, **options):
                    for values in chunk.to_numpy().tolist():
                        number += 1
                        cells = [unguard(value) for value in values if isinstance(value, str)]
                        if not (number == 1 and re.fullmatch("sep=.?", "".join(cells))):  # Excel's hint
                            yield number, cells
            except (pd.errors.ParserError, csv.Error) as error:
                raise self._fault(error) from error

    def _fault(self, error: Exception) -> FewlabelError:
        """pandas does not say where a quote went wrong, so the file is read again to find the line."""
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            return too_many_cells(self.path, int(found[1]), int(found[2]))
        with self.path.open(encoding=self.encoding, newline="") as file, suppress(csv.Error):
            reader, line = csv.reader(file, delimiter=self.separator, strict=True, skipinitialspace=True), 1
            for _ in reader:
                line = reader.line_num + 1
        too_long = f"a cell is over the limit of {MAX_CELL:,} characters, or " if "limit" in str(error) else ""
        return FewlabelError(
            f'{self.path}, line {line}: {too_long}a quote is not closed properly. Write a " inside quotes as "".'
        )


def too_many_cells(path: Path, row: int, cells: int) -> FewlabelError:
    return FewlabelError(
        f"{path}, row {row}: {cells} cells are more than the header has. Put quotes around a text that holds the "
        "separator, or say what the file is like with --sep or --header-row."
    )


def _start(file: Delimited) -> list[Row]:
    """The first rows that are not empty. If their quotes make no sense, those are read as text."""
    try:
        rows = list(file.rows(SAMPLE))
    except FewlabelError:
        rows = list(replace(file, quoted=False).rows(SAMPLE))
    return [row for row in rows if filled(row[1])]


def find_separator(path: Path, encoding: str, expected: set[str]) -> str:
    """The one that splits a header into known names, or else most rows into equally many cells."""
    merits = {}
    for separator in SEPARATORS:
        rows = _start(Delimited(path, encoding, separator))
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
        swallows = any(cell.count("\t") >= cell.count("\n") > 0 for _, cells in file.rows() for cell in cells)
    except FewlabelError:
        return replace(file, quoted=False)
    return replace(file, quoted=not swallows)


def is_a_table(path: Path, encoding: str) -> bool:
    """Whether a `.txt` file is one: if its first line names a column, or if each of its first lines has a tab."""
    with path.open(encoding=encoding) as file:
        lines = list(islice(filter(str.strip, file), TITLE_ROWS))
    if len(lines) < 2:
        return False
    return names_a_column(re.split(f"[{SEPARATORS}]", lines[0])) or all("\t" in line for line in lines)
