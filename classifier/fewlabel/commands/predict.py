"""`fewlabel predict`."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from fewlabel.commands.audit_sheet import Stamp, read_sheet
from fewlabel.commands.audit_steps import tell_commands, tell_outcome
from fewlabel.commands.inputs import model_and_table, predictions
from fewlabel.commands.outputs import PREDICTED, check_output, making_room
from fewlabel.errors import FewlabelError, counted
from fewlabel.refine.audit_plan import first_sample, plan
from fewlabel.userfiles.spreadsheet import MAX_SHEET_ROWS, Cell, write_table
from fewlabel.userfiles.table import MAX_ROWS, Table


def _rows(
    table: Table, text: int, classes: np.ndarray, found: np.recarray, accepted: np.ndarray | None
) -> Iterator[list[Cell]]:
    """The header and then each row."""
    added, place = PREDICTED if accepted is None else (*PREDICTED, "accepted"), 0
    yield [*making_room(table.columns, added), *added]
    for _, cells in table.rows():
        new: list[Cell] = ["", "", "", "", False]
        if table.example(cells[text]):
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
    if options.audit:
        sheet = read_sheet(options.audit, model, table, text, Stamp.of(model, table, text, options.precision))
    found = predictions(model, table, text)
    accepted = None if options.precision is None else np.zeros(len(found), bool)
    if options.audit:
        audit, wrong = model._audit(found, options.precision, *sheet)
        accepted = audit.accepted(wrong)
    write_table(options.output, _rows(table, text, model.classes_, found, accepted), options.force)
    source = "" if options.file.is_dir() else f", predicted from the column {table.columns[text]!r}"
    print(f"Wrote {table.size:,} rows to {options.output}{source}.")
    if accepted is None:
        return
    print(f"Accepted {accepted.sum():,} of {len(accepted):,} {table.noun}s ({accepted.mean():.0%}).")
    if options.audit:
        tell_outcome(wrong, accepted, options.precision, planned := plan(audit, wrong), table.noun)
        if planned.rows:
            tell_commands(options)
    else:
        first = counted(min(first_sample(options.precision), len(found)), "row")
        print(f"Only an audit accepts rows. This command draws {first} for you to label:")
        tell_commands(options)
