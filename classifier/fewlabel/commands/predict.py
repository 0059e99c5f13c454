"""`fewlabel predict`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fewlabel.commands.inputs import model_and_table, predictions, texts_by_line
from fewlabel.commands.outputs import PREDICTED, check_output, making_room
from fewlabel.errors import FewlabelError
from fewlabel.refine.audit import RISK
from fewlabel.spelling import plain, tidy
from fewlabel.userfiles.spreadsheet import MAX_SHEET_ROWS, Cell, write_table
from fewlabel.userfiles.table import MAX_ROWS, Examples, Table, read_examples


def _audited(sheet: Examples, rows: list[int], table: Table, text: int) -> dict[int, str]:
    """The label of each of these rows, which the sheet must hold beside that row's text."""
    given, labels, wanted = defaultdict(list), {}, set(rows)
    for words, name in zip(sheet.texts, sheet.labels, strict=True):
        given[plain(words)].append(name)
    for row, (line, words) in enumerate(texts_by_line(table, text)):
        if row in wanted:
            if not (given[plain(words)] and (name := given[plain(words)].pop(0))):
                raise FewlabelError(
                    f"The audit has no label for row {line} of {table.path}. Label every row of the sheet, with "
                    "'other' if no class fits, and delete none. Use the model, file and --precision that audit had."
                )
            labels[row] = name
    return labels


def _rows(
    table: Table, text: int, classes: np.ndarray, found: np.recarray, accepted: np.ndarray | None
) -> Iterator[list[Cell]]:
    """The header and then each row."""
    added, place = PREDICTED if accepted is None else (*PREDICTED, "accepted"), 0
    yield [*making_room(table.columns, added), *added]
    for _, cells in table.rows():
        new: list[Cell] = ["", "", "", "", False]
        if tidy(cells[text]):
            first, second, confidence, novelty, *_ = found[place].tolist()
            new = [str(classes[first]), confidence, "" if np.isnan(novelty) else novelty, str(classes[second])]
            new.append(accepted is not None and bool(accepted[place]))
            place += 1
        yield [*cells, *new[: len(added)]]


def run(options: Namespace) -> None:
    check_output(options.output, [options.file, options.audit], options.force)
    if options.audit and options.precision is None:
        raise FewlabelError("--audit needs the --precision that `audit` was given.")
    limit = MAX_SHEET_ROWS if options.output.suffix.lower() == ".xlsx" else MAX_ROWS
    model, table, text = model_and_table(options, limit)
    sheet = options.audit and Table(options.audit)
    examples = sheet and read_examples(sheet, words := sheet.text_column("text"), sheet.label_column(words, "label"))
    found, audit = predictions(model, table, text), None
    if examples:
        audit = _audited(examples, model.audit(found, options.precision, len(examples.texts)), table, text)
    accepted = None if options.precision is None else model.accepted(found, options.precision, audit)
    write_table(options.output, _rows(table, text, model.classes_, found, accepted), options.force)
    print(f"Wrote {table.size:,} rows to {options.output}, predicted from the column {table.columns[text]!r}.")
    if accepted is not None:
        print(f"Accepted {accepted.sum():,} of {len(accepted):,} texts ({accepted.mean():.0%}).")
        if accepted.any() and audit:
            print(f"The audit confirms a precision of {options.precision:.1%} for them, at {1 - RISK:.0%} confidence.")
        elif not audit:
            print("Only an audit guarantees the precision, and it may accept more rows. See `fewlabel audit --help`.")
