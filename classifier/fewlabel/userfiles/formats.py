"""Each file format as a stream of numbered rows of text."""

import json
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

import chardet
import openpyxl
import pyarrow
import pyarrow.parquet

from fewlabel.errors import FewlabelError, check_choice, counted, first_line
from fewlabel.userfiles import delimited
from fewlabel.userfiles.header import Row, filled
from fewlabel.userfiles.options import NO_SEPARATOR, ReadOptions

MAX_BYTES = 4 * 2**30
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]  # that need no --encoding


class Source(NamedTuple):
    rows: Callable[[], Iterator[Row]]  # from the start, each time
    how: str  # in words
    has_names: bool = False  # the format names its columns, in a row 0
    quotes_span_lines: bool = False


def open_rows(path: Path, options: ReadOptions, expected: set[str]) -> Source:
    """`expected` are keys of names that the header may hold."""
    if not path.is_file():
        raise FewlabelError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise FewlabelError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB. Split it.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return Source(lambda: _parquet(path), "Parquet", has_names=True)
    if start == b"PK\x03\x04":
        sheet = _choose_sheet(path, options.sheet)
        return Source(lambda: _sheet_rows(path, sheet), f"sheet {sheet!r}")
    if start in (b"\xd0\xcf\x11\xe0", b"%PDF") or start[:2] == b"\x1f\x8b":
        raise FewlabelError(f"{path} is not CSV, TSV, XLSX, JSONL or Parquet. Save it as one of those.")

    encoding, suffix = text_encoding(path, options.encoding), path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return Source(lambda: _json_lines(path, encoding), f"{encoding}, JSON lines", has_names=True)
    if suffix == ".txt" and not options.sep and not delimited.is_a_table(path, encoding):
        return Source(lambda: _lines(path, encoding), f"{encoding}, one text a line", has_names=True)
    separator = options.separator or delimited.find_separator(path, encoding, expected)
    table = delimited.with_its_quoting(delimited.Delimited(path, encoding, separator))
    how = f"{encoding}, one column" if separator == NO_SEPARATOR else f"{encoding}, separator {separator!r}"
    return Source(table.rows, how if table.quoted else f"{how}, quotes read as text", quotes_span_lines=table.quoted)


def text_encoding(path: Path, stated: str | None = None) -> str:
    """The `stated` encoding, or chardet's choice for the first block that is not plain ASCII. All of it must fit."""
    with path.open("rb") as file:
        sample = b""
        while sample.isascii() and b"\0" not in sample and (block := file.read(2**16) + file.readline(2**16)):
            sample = block
    encoding = stated or chardet.detect(sample, include_encodings=ENCODINGS, compat_names=False)["encoding"] or "utf-8"
    encoding = "utf-8" if encoding == "ascii" else encoding
    try:
        with path.open(encoding=encoding) as text:
            while text.read(2**20):
                continue
    except UnicodeError as error:
        raise FewlabelError(
            f"{path} is not all in the encoding {encoding}. Save it as UTF-8, or name its encoding with --encoding."
        ) from error
    if encoding == "cp1252" and not stated:
        warnings.warn(
            f"{path} is not valid UTF-8, so it is read as Windows-1252. If it is in another encoding, its letters will "
            "be garbled: name that with --encoding, such as --encoding cp1251.",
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
            yield number, [_as_text(cell) for cell in cells]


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
