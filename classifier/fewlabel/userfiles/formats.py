"""Each file format as a stream of numbered rows of text."""

import json
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import chardet
import openpyxl
import pyarrow
import pyarrow.parquet
from openpyxl.utils.escape import unescape

from fewlabel.errors import FewlabelError, check_choice, check_number, counted, first_line
from fewlabel.userfiles import delimited
from fewlabel.userfiles.delimited import NO_SEPARATOR
from fewlabel.userfiles.header import Row, filled

MAX_BYTES = 4 * 2**30
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
WINDOWS = [
    "cp1252",
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1254",
    "cp1255",
    "cp1256",
    "cp874",
    "cp932",
    "gb18030",
    "cp949",
    "big5hkscs",
]
FEW_BYTES = 5  # outside ASCII: too few for chardet to be sure of a Windows encoding
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "none": NO_SEPARATOR}


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say about a file, in place of the rules in `docs/your-own-data.md`."""

    encoding: str | None = None
    sep: str | None = None  # one character, "tab" or "none"
    sheet: str | None = None
    header_row: int | None = None  # counted from 1, as a spreadsheet does
    no_header: bool = False

    def __post_init__(self) -> None:
        if self.header_row is not None:
            check_number("--header-row", self.header_row, 1, whole=True)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise FewlabelError(f"--sep must be one character, 'tab' or 'none'; got {self.sep!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise FewlabelError(f"--encoding {self.encoding} is not known. Try utf-8, cp1252 or cp1251.") from error

    @property
    def separator(self) -> str | None:
        return SEPARATOR_NAMES.get(self.sep or "", self.sep)


class Source(NamedTuple):
    rows: Callable[[], Iterator[Row]]  # from the start, each time
    how: str  # in words
    has_names: bool = False  # the format names its columns, in a row 0
    quotes_span_lines: bool = False
    size: Callable[[], int] = lambda: 0  # quickly: the rows that are not empty, if the format allows that


def open_rows(path: Path, options: ReadOptions, expected: set[str]) -> Source:
    """`expected` are keys of names that the header may hold."""
    if not path.is_file():
        raise FewlabelError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise FewlabelError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB. Split it.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return Source(lambda: _parquet(path), "Parquet", has_names=True, size=lambda: _parquet_rows(path))
    if start == b"PK\x03\x04":
        sheet = _choose_sheet(path, options.sheet)
        return Source(lambda: _sheet_rows(path, sheet), f"sheet {sheet!r}")
    if start in (b"\xd0\xcf\x11\xe0", b"%PDF") or start[:2] == b"\x1f\x8b":
        raise FewlabelError(f"{path} is not CSV, TSV, XLSX, JSONL or Parquet. Save it as one of those.")

    encoding, suffix = text_encoding(path, options.encoding), path.suffix.lower()
    lines = delimited.Delimited(path, encoding, NO_SEPARATOR, quoted=False).count
    if suffix in (".jsonl", ".ndjson", ".json"):
        return Source(lambda: _json_lines(path, encoding), f"{encoding}, JSON lines", has_names=True)
    if suffix == ".txt" and not options.sep and not delimited.is_a_table(path, encoding):
        return Source(lambda: _lines(path, encoding), f"{encoding}, one text a line", has_names=True, size=lines)
    separator = options.separator or delimited.find_separator(path, encoding, expected)
    table = delimited.with_its_quoting(delimited.Delimited(path, encoding, separator))
    how = f"{encoding}, one column" if separator == NO_SEPARATOR else f"{encoding}, separator {separator!r}"
    how += "" if table.quoted else ", quotes read as text"
    return Source(table.rows, how, quotes_span_lines=table.quoted, size=table.count)


def text_encoding(path: Path, stated: str | None = None) -> str:
    """The `stated` encoding, or chardet's choice. All of the file must fit it.

    chardet gets only the lines that are not plain ASCII: among many English ones, it takes Cyrillic for Windows-1252.
    """
    with path.open("rb") as file:
        lines = list(islice((line for line in file if not line.isascii() or 0 in line), 1000))
    sample, in_utf_8 = b"".join(lines), sum("\ufffd" not in line.decode(errors="replace") for line in lines)
    found = chardet.detect(sample, include_encodings=["ascii", *UNICODE, *WINDOWS], compat_names=False)["encoding"]
    is_windows = found in WINDOWS and 2 * in_utf_8 < len(lines)  # or else it is UTF-8 with stray bytes
    encoding = stated or (found if found and (found in UNICODE or is_windows) else "utf-8")
    try:
        with path.open(encoding=encoding) as text:
            while text.read(2**20):
                continue
    except UnicodeError as error:
        raise FewlabelError(
            f"{path} is not all in the encoding {encoding}. Save it as UTF-8, or name its encoding with --encoding."
        ) from error
    if encoding in WINDOWS and not stated and sum(byte > 127 for byte in sample) < FEW_BYTES:
        example = sample.decode(encoding, "replace").splitlines()[0][:60]
        warnings.warn(
            f"{path} has too few accented letters to be sure of its encoding. It is read as {encoding}, which gives "
            f"{example!r}. If that is garbled, name the encoding, such as with --encoding cp1250.",
            stacklevel=2,
        )
    return encoding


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


def _parquet_rows(path: Path) -> int:
    return pyarrow.parquet.read_metadata(path).num_rows


def _parquet(path: Path) -> Iterator[Row]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            names = file.schema_arrow.names
            kept = [place for place, name in enumerate(names) if not name.startswith("__index_level_")]
            yield 0, [names[place] for place in kept]
            number = 0
            for batch in file.iter_batches(1024):
                for cells in zip(*(batch.column(place).to_pylist() for place in kept), strict=True):
                    number += 1
                    yield number, [_as_text(cell) for cell in cells]
    except (pyarrow.ArrowException, OSError) as error:
        raise FewlabelError(f"{path} is a damaged Parquet file ({first_line(error)}).") from error


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    """pandas would hold a whole sheet in memory. A formula gives the value that was last saved for it."""
    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise FewlabelError(f"{path} unpacks to more than the limit of {MAX_BYTES // 2**30} GB. Split it.")
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise FewlabelError(f"{path} is not a readable XLSX workbook ({first_line(error)}).") from error


def _sheet_rows(path: Path, name: str) -> Iterator[Row]:
    with _workbook(path) as book:
        book[name].reset_dimensions()  # some programs state a wrong size
        for number, cells in enumerate(book[name].values, start=1):
            yield number, [_as_text(unescape(cell) if isinstance(cell, str) else cell) for cell in cells]


def _choose_sheet(path: Path, stated: str | None) -> str:
    """The `stated` sheet, or the visible one that has over twice as many rows as the others together."""
    with _workbook(path) as book:
        names = [sheet.title for sheet in book.worksheets if stated or sheet.sheet_state == "visible"]
    if stated:
        check_choice("--sheet", stated, names)
    if stated or len(names) == 1:
        return stated or names[0]
    sizes = {name: sum(1 for _, cells in _sheet_rows(path, name) if filled(cells)) for name in names}
    largest = max(sizes, key=sizes.__getitem__, default="")
    others = ", ".join(f"{name!r} ({counted(size, 'row')})" for name, size in sizes.items() if size and name != largest)
    if others and 3 * sizes[largest] <= 2 * sum(sizes.values()):
        raise FewlabelError(f"{path} has several sheets with data: {largest!r}, {others}. Choose one with --sheet.")
    if others:
        warnings.warn(
            f"{path}: the sheet {largest!r} is read, and not {others}. --sheet chooses another.", stacklevel=2
        )
    return largest
