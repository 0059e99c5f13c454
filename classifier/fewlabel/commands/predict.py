"""`fewlabel predict`."""

import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from tqdm import tqdm

from fewlabel.commands.outputs import check_output, making_room
from fewlabel.commands.saved import model_and_table, promise
from fewlabel.errors import check_number
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.userfiles.names import tidy
from fewlabel.userfiles.spreadsheet import MAX_SHEET_ROWS, Cell, write_table
from fewlabel.userfiles.table import MAX_ROWS, Table

ADDED = ("predicted_label", "confidence", "novelty", "runner_up")
BLOCK = 800  # rows in memory at a time


def _predicted(
    model: CESTClassifier, table: Table, text: int, threshold: float | None, tally: Counter[bool]
) -> Iterator[list[Cell]]:
    """The header and then each row. `tally` counts the texts that are accepted, and those that are not."""
    added = ADDED if threshold is None else (*ADDED, "accepted")
    yield [*making_room(table.columns, added), *added]
    rows, knows_novelty = table.rows(), model.knows_novelty_
    with tqdm(total=table.size, desc="Predicting", unit="row", delay=1) as bar:
        while block := [cells for _, cells in islice(rows, BLOCK)]:
            texts = [cells[text] for cells in block if tidy(cells[text])]
            found = zip(*model.predict_proba_and_novelty(texts), strict=True) if texts else iter(())
            for cells in block:
                new: list[Cell] = ["", "", "", "", False]
                if tidy(cells[text]):
                    chances, novelty = next(found)
                    first, second = model.classes_[(-chances).argsort(kind="stable")[:2]]
                    is_accepted = threshold is not None and bool(chances.max() >= threshold)
                    new = [str(first), chances.max(), novelty if knows_novelty else "", str(second), is_accepted]
                    tally[is_accepted] += 1
                yield [*cells, *new[: len(added)]]
            bar.update(len(block))


def run(options: Namespace) -> None:
    check_output(options.output, options.file)
    if options.precision is not None:
        check_number("--precision", options.precision, 0, 1)
    model, table, text = model_and_table(
        options, MAX_SHEET_ROWS if options.output.suffix.lower() == ".xlsx" else MAX_ROWS
    )
    if not model.knows_novelty_:
        warnings.warn("With so few labels the model cannot tell what is novel, so novelty is left blank.", stacklevel=1)
    routing = None if options.precision is None else model.routing(options.precision)
    tally: Counter[bool] = Counter()
    write_table(options.output, _predicted(model, table, text, routing and routing.threshold, tally))
    print(f"Wrote {table.size:,} rows to {options.output}, predicted from the column {table.columns[text]!r}.")
    if routing:
        print(f"Accepted {tally[True]:,} of {tally.total():,} texts ({tally[True] / max(tally.total(), 1):.0%}).")
        print(promise(model, routing, options.precision))
