"""Rows that a model chose to have labelled. They are no random sample, so they may train a model but not test one."""

from fewlabel.commands.outputs import AUDITED, GUESS, PREDICTED, STAMP
from fewlabel.errors import FewlabelError
from fewlabel.spelling import key
from fewlabel.userfiles.table import Examples, Table

CHOSEN_BY = {
    "rows that `fewlabel audit` drew from the safest ones": (AUDITED, STAMP),
    "rows that `fewlabel suggest` picked for being hard": (GUESS,),
}
INSTEAD = "Label a random sample of all your rows, and evaluate on that."


def marked_lines(table: Table, columns: tuple[str, ...]) -> set[int]:
    """The rows of a sheet that has these columns, perhaps pasted among other rows. If they were cleared, all rows."""
    lines = {line for name in columns for line in table.cells_of(name)}
    return {line for line, _ in table.rows()} if not lines and any(map(table.has, columns)) else lines


def leave_out_chosen(table: Table, examples: Examples) -> list[str]:
    """Take the labels off the chosen rows, in place, and return a note for each kind. Refuse a file of no others."""
    notes = []
    for what, columns in CHOSEN_BY.items():
        lines = marked_lines(table, columns)
        if rows := [row for row, line in enumerate(examples.lines) if line in lines and examples.labels[row]]:
            notes.append(f"Left out, as they are no random sample: {len(rows):,} {what}.")
            for row in rows:
                examples.labels[row] = None
            if not any(examples.labels):
                raise FewlabelError(f"{table.path} is no test set, because it holds {what}. {INSTEAD}")

    marks = table.cells_of("accepted") if table.has(PREDICTED[0]) else {}
    labelled = {key(marks.get(line, "")) for line, name in zip(examples.lines, examples.labels, strict=True) if name}
    if labelled == {"true"} or (labelled == {"false"} and "true" in map(key, marks.values())):
        which = "accepted" if labelled == {"true"} else "did not accept"
        raise FewlabelError(
            f"{table.path} is no test set, because its labels are only on rows that `fewlabel predict` {which}. "
            f"{INSTEAD} If these rows are such a sample, delete the column 'accepted'."
        )
    return notes
