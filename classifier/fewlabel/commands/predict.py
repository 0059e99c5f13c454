"""`fewlabel predict`."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import islice

import numpy as np
from tqdm import tqdm

from fewlabel.commands.inputs import model_and_table, promise
from fewlabel.commands.outputs import PREDICTED, check_output, check_replaceable, making_room
from fewlabel.errors import FewlabelError, check_number
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.spelling import tidy
from fewlabel.userfiles.spreadsheet import MAX_SHEET_ROWS, Cell, write_table
from fewlabel.userfiles.table import MAX_ROWS, Table

BLOCK = 800  # texts in memory at a time
FINDINGS = ["first", "second", "confidence", "novelty", "cautious"]  # all that is kept of each


def _findings(model: CESTClassifier, table: Table, text: int, routes: bool) -> np.recarray:
    """For each row that has a text. What is accepted depends on the whole batch, so none is written before the last."""
    texts, found = (cells[text] for _, cells in table.rows() if tidy(cells[text])), []
    with tqdm(total=table.size, desc="Predicting", unit="row", delay=1) as bar:
        while block := list(islice(texts, BLOCK)):
            chances, novelty = model.predict_proba_and_novelty(block)
            first, second = (-chances).argsort(1, kind="stable")[:, :2].T.astype(np.int32)
            cautious = model.precisions_.cautious(chances) if routes else np.zeros(len(block))
            columns = first, second, chances.max(1), novelty, cautious
            found.append(np.rec.fromarrays(columns, names=FINDINGS))  # type: ignore[call-overload]
            bar.update(len(block))
    if not found:
        raise FewlabelError(f"The column {table.columns[text]!r} of {table.path} has no text.")
    return np.concatenate(found).view(np.recarray)


def _rows(
    table: Table, text: int, classes: np.ndarray, found: np.recarray, accepted: np.ndarray | None
) -> Iterator[list[Cell]]:
    """The header and then each row."""
    added, place = PREDICTED if accepted is None else (*PREDICTED, "accepted"), 0
    yield [*making_room(table.columns, added), *added]
    for _, cells in table.rows():
        new: list[Cell] = ["", "", "", "", False]
        if tidy(cells[text]):
            first, second, confidence, novelty, _ = found[place].tolist()
            new = [str(classes[first]), confidence, "" if np.isnan(novelty) else novelty, str(classes[second])]
            new.append(accepted is not None and bool(accepted[place]))
            place += 1
        yield [*cells, *new[: len(added)]]


def run(options: Namespace) -> None:
    check_output(options.output, options.file)
    if options.precision is not None:
        check_number("--precision", options.precision, 0, 1)
    limit = MAX_SHEET_ROWS if options.output.suffix.lower() == ".xlsx" else MAX_ROWS
    model, table, text = model_and_table(options, limit)
    check_replaceable(options.output, PREDICTED[0], table, text, model.columns_[1])
    routing = None if options.precision is None else model.routing(options.precision)
    found, accepted = _findings(model, table, text, routing is not None), None
    if routing:
        accepted = model._accept(found.confidence, found.cautious, found.novelty, options.precision)
    write_table(options.output, _rows(table, text, model.classes_, found, accepted))
    print(f"Wrote {table.size:,} rows to {options.output}, predicted from the column {table.columns[text]!r}.")
    if routing and accepted is not None:
        print(f"Accepted {accepted.sum():,} of {len(accepted):,} texts ({accepted.mean():.0%}).")
        print(promise(model, routing, options.precision))
