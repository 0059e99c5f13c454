"""The sheet that `audit` writes for a person to label. It is checked, when it comes back, before any slow work."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from fewlabel.commands.inputs import texts_by_line
from fewlabel.commands.outputs import AUDITED, STAMP
from fewlabel.errors import FewlabelError
from fewlabel.estimators.auditing import OTHER, seed_of, warn_of_unknown_labels
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.runtime.files import file_digest
from fewlabel.spelling import key, plain
from fewlabel.userfiles.pictures import path_for
from fewlabel.userfiles.spreadsheet import Cell
from fewlabel.userfiles.table import Table, listed_rows, read_examples

COLUMNS = {"text": "text", "picture": "path"}
THOUSANDS = re.compile(r"[,.'](?=\d{3}\b)")  # a spreadsheet may show row 1102 as 1,102


class Stamp(NamedTuple):
    """What a sheet was drawn for. Each of its rows carries this, and the number of its rows."""

    model: str
    file: str
    precision: str

    @classmethod
    def of(cls, model: CESTClassifier, table: Table, text: int, precision: float) -> "Stamp":
        texts = hashlib.sha256()
        for _, words in texts_by_line(table, text):
            content = file_digest(words) if table.noun == "picture" else plain(words)
            texts.update(f"{content}\n".encode(errors="replace"))
        return cls(f"{seed_of(model.model_):08x}", texts.hexdigest()[:8], f"{precision:.9f}".rstrip("0").rstrip("."))

    def cell(self, rows: int) -> str:
        return f"m{self.model}-f{self.file}-p{self.precision}-n{rows}"


class Filled(NamedTuple):
    labels: dict[int, str]  # by each row's place among the file's texts
    is_stamped: bool  # and so known to be the whole sample, for this model and file


def sheet_rows(
    table: Table, text: int, stamp: Stamp, labels: Mapping[int, str], new: Collection[int], sheet: Path
) -> Iterator[list[Cell]]:
    """The header, the rows that have `labels`, and then the `new` ones."""
    wanted = {*labels, *new}
    rows = {row: found for row, found in enumerate(texts_by_line(table, text)) if row in wanted}
    yield [AUDITED, COLUMNS[table.noun], "label", STAMP]
    for row in (*sorted(labels), *sorted(new)):
        line, words = rows[row]
        cell = path_for(words, sheet) if table.noun == "picture" else words
        yield [str(line), cell, labels.get(row, ""), stamp.cell(len(rows))]


def _rows_written(sheet: Table, stamp: Stamp, file: Path) -> int:
    """By the sheet's stamps, which must match this one; 0 if it has none."""
    written = 0
    for line, cell in sheet.cells_of(STAMP).items():
        if not (parts := re.fullmatch(r"m(\w+)-f(\w+)-p([\d.]+)-n(\d+)", plain(cell))):
            raise FewlabelError(f"{sheet.path}, row {line}: {STAMP!r} was edited. Copy that cell from another row.")
        found, written = Stamp(*parts.groups()[:3]), max(written, int(parts[4]))
        if found.model != stamp.model:
            why = "another model. Give that model"
        elif found.file != stamp.file:
            why = f"other texts or pictures than those of {file}, or for them in another order. Give the file as it was"
        elif found.precision != stamp.precision:
            why = f"--precision {found.precision}. Give that precision"
        else:
            continue
        raise FewlabelError(f"{sheet.path} was drawn for {why}, or start a new audit.")
    return written


def read_sheet(path: Path, model: CESTClassifier, table: Table, text: int, stamp: Stamp) -> Filled:
    """A label is for the text in its own row. The row's number only tells copies of a text apart."""
    sheet = Table(path, (AUDITED,))
    written, words = _rows_written(sheet, stamp, table.path), sheet.text_column(COLUMNS[table.noun])
    if table.noun == "picture":
        sheet.take_as_pictures(words)
    examples, numbers = read_examples(sheet, words, sheet.label_column(words, "label")), sheet.cells_of(AUDITED)
    if blank := [line for line, name in zip(examples.lines, examples.labels, strict=True) if not name]:
        raise FewlabelError(
            f"{path} has no label for {listed_rows(blank)}. Label every row, with {OTHER!r} if no class fits."
        )
    wanted, copies = set(map(plain, examples.texts)), defaultdict[str, dict[str, int]](dict)
    for row, (line, each) in enumerate(texts_by_line(table, text)):
        if (each := plain(each)) in wanted:
            copies[each][str(line)] = row

    labels: dict[int, str] = {}
    for line, each, name in zip(examples.lines, examples.texts, map(str, examples.labels), strict=True):
        rows, number = copies[plain(each)], THOUSANDS.sub("", key(numbers.get(line, "")))
        if not rows:
            raise FewlabelError(
                f"{path}, row {line}: this {table.noun} is not in {table.path}. Restore it as audit wrote it."
            )
        if len(rows) > 1 and number not in rows:
            raise FewlabelError(
                f"{path}, row {line}: this {table.noun} is in several rows of {table.path}, and {AUDITED!r} names "
                "none of them. Restore that cell as audit wrote it."
            )
        if labels.setdefault(rows.get(number, min(rows.values())), name) != name:
            raise FewlabelError(f"{path}, row {line}: this row is in the sheet twice, with two labels. Keep one.")
    if len(labels) < written:
        raise FewlabelError(
            f"{path} has {len(labels):,} of the {written:,} rows that audit wrote. Put the others back and label them, "
            "because a sample with rows left out is not random."
        )
    warn_of_unknown_labels(labels.values(), model.classes_)
    return Filled(labels, bool(written))
