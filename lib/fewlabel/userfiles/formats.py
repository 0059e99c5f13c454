"""Each file format as a stream of numbered rows of text."""

import codecs
import csv
import json
import math
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from fewlabel.errors import FewlabelError, first_line
from fewlabel.userfiles.names import looks_like_name, names_a_column
from fewlabel.userfiles.spreadsheet import unguard

MAX_BYTES = 4 * 2**30
MAX_CELL = 1_000_000  # characters
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column, whose commas are just text

Row = tuple[int, list[str]]  # its number as an editor shows it, and its cells
Source = Callable[[], Iterator[Row]]


def open_rows(path: Path) -> tuple[Source, bool]:
    """A function that reads the rows from the start each time, and whether the format names its own columns."""
    if not path.is_file():
        raise FewlabelError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise FewlabelError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB. Split it.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return lambda: _parquet(path), True
    if start == b"PK\x03\x04":
        return lambda: _workbook(path), False
    if start in (b"\xd0\xcf\x11\xe0", b"%PDF") or start[:2] == b"\x1f\x8b":
        raise FewlabelError(f"{path} is not CSV, TSV, XLSX, JSONL or Parquet. Save it as one of those.")
    encoding = text_encoding(path)
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return lambda: _json_lines(path, encoding), True
    if path.suffix.lower() == ".txt":
        with path.open(encoding=encoding) as file:
            first = file.readline(1000).strip()
        if "\t" not in first and not names_a_column(re.split(f"[{SEPARATORS}]", first)):
            return lambda: _lines(path, encoding), True
    return _delimited(path, encoding), False


def text_encoding(path: Path) -> str:
    """UTF-16 by its mark or its zero bytes; otherwise UTF-8 if the whole file is that, and else Windows-1252."""
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        candidates = ["utf-16"]
    elif start.count(0) > len(start) / 4:
        candidates = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    else:
        candidates = ["utf-8-sig"] if start.startswith(codecs.BOM_UTF8) else ["utf-8", "cp1252"]
    for encoding in candidates:
        try:
            with path.open(encoding=encoding) as file:
                if not any(block.count("\0") > 1 + len(block) / 100 for block in iter(lambda: file.read(2**20), "")):
                    return encoding
        except UnicodeError:
            continue
    raise FewlabelError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def _delimited(path: Path, encoding: str) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL + 1))

    def read(separator: str, quoted: bool = True, strict: bool = True) -> Iterator[Row]:
        with path.open(encoding=encoding, newline="") as file:
            quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
            reader = csv.reader(file, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True)  # type: ignore[arg-type]
            line = 1
            try:
                for cells in reader:
                    if not (line == 1 and re.fullmatch("sep=.?", "".join(cells))):  # Excel's hint
                        yield line, [unguard(cell) for cell in cells]
                    line = reader.line_num + 1
            except csv.Error as error:
                fault = f"a cell is over the limit of {MAX_CELL:,} characters, or " * ("limit" in str(error))
                raise FewlabelError(
                    f'{path}, line {line}: {fault}a quote is not closed properly. Write a " inside quotes as "".'
                ) from error

    def fit(separator: str) -> tuple[float, int]:
        """How many of the first rows have the same number of cells. A header must have that many, or more."""
        try:
            rows = [cells for _, cells in islice(read(separator, strict=False), 300) if any(cells)]
        except FewlabelError:
            return 0, 0
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        headed = any(len(cells) > 1 and all(looks_like_name(cell) for cell in cells) for cells in rows[:20])
        if not widths or not (headed or len(rows[0]) > 1):
            return 0, 0
        width, count = widths.most_common(1)[0]
        named = any(len(cells) > 1 and names_a_column(cells) for cells in rows[:20])
        alone = len(rows[0]) == 1 and names_a_column(rows[0])
        return (count / len(rows) + named if named or (count > 0.6 * len(rows) and not alone) else 0), width

    fits = {separator: fit(separator) for separator in SEPARATORS}
    separator = max(fits, key=fits.__getitem__) if max(fits.values())[0] else NO_SEPARATOR
    quoted = True
    if separator in ("\t", NO_SEPARATOR):  # such files are often written with no quoting at all
        try:
            Counter(0 for _ in read(separator))
        except FewlabelError:
            quoted = False
    return lambda: read(separator, quoted)


def _lines(path: Path, encoding: str) -> Iterator[Row]:
    """A plain text file with no header: one text a line."""
    yield 0, ["text"]
    with path.open(encoding=encoding) as file:
        yield from ((number, [line.rstrip("\n")]) for number, line in enumerate(file, start=1))


def _as_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


def _json_lines(path: Path, encoding: str) -> Iterator[Row]:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        with path.open(encoding=encoding) as file:
            for number, line in enumerate(file, start=1):
                try:
                    if line.strip():
                        yield number, dict(json.loads(line).items())
                except (ValueError, AttributeError, RecursionError) as error:
                    raise FewlabelError(f"{path}, line {number}: each line must be one JSON object.") from error

    columns = list(dict.fromkeys(key for _, row in objects() for key in row))
    yield 0, columns
    for number, row in objects():
        yield number, [_as_text(row.get(column)) for column in columns]


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            names = file.schema_arrow.names
            kept = [place for place, name in enumerate(names) if not name.startswith("__index_level_")]
            yield 0, [names[place] for place in kept]
            batches = (
                zip(*(b.column(place).to_pylist() for place in kept), strict=True) for b in file.iter_batches(1024)
            )
            for number, cells in enumerate((row for batch in batches for row in batch), start=1):
                yield number, [_as_text(cell) for cell in cells]
    except (pyarrow.ArrowException, OSError) as error:
        raise FewlabelError(f"{path} is a damaged Parquet file ({first_line(error)}).") from error


def _workbook(path: Path) -> Iterator[Row]:
    """The one sheet that holds a table. A formula gives the value that was last saved for it."""
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise FewlabelError(f"{path} unpacks to more than the limit of {MAX_BYTES // 2**30} GB. Split it.")
            tables = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs state a wrong size
                start = [[_as_text(cell) for cell in row] for row in islice(sheet.values, 30)]
                if sheet.sheet_state == "visible" and any(map(any, start)):
                    tables[sheet] = any(map(names_a_column, start))
            sheets = [sheet for sheet, named in tables.items() if named] or list(tables)
            if len(sheets) > 1:
                names = ", ".join(sheet.title for sheet in sheets)
                raise FewlabelError(f"{path} has several sheets with data ({names}). Save the one you mean on its own.")
            for number, cells in enumerate(sheets[0].values if sheets else [], start=1):
                yield number, [_as_text(cell) for cell in cells]
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise FewlabelError(f"{path} is not a readable XLSX workbook ({first_line(error)}).") from error
