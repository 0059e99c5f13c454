"""`fewlabel suggest`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fewlabel.commands.inputs import model_and_table
from fewlabel.commands.outputs import GUESS, check_output, making_room, shown
from fewlabel.commands.pages import galleries_of, page_beside, write_page
from fewlabel.errors import FewlabelError, check_number, counted
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.picking import Group, strange_groups, unnamed_groups
from fewlabel.spelling import plain
from fewlabel.userfiles.pictures import path_for
from fewlabel.userfiles.spreadsheet import Cell, write_table
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, Table, read_examples
from fewlabel.userfiles.written import check_replaceable


def _sheet(
    table: Table, text: int, label: int | None, name: str, guesses: dict[int, str], sheet: Path
) -> Iterator[list[Cell]]:
    """The rows with these numbers, in this order. The model's guess follows a blank label in the column `name`."""
    place = len(table.columns) if label is None else label
    header = making_room(table.columns, [GUESS])
    yield [*header[:place], name, GUESS, *header[place + 1 :]]
    rows = {line: cells for line, cells in table.rows() if line in guesses}
    for line, guess in guesses.items():
        if table.noun == "picture":
            rows[line][text] = path_for(table.example(rows[line][text]), sheet)
        yield [*rows[line][:place], "", guess, *rows[line][place + 1 :]]


def run(options: Namespace) -> None:
    check_number("-n", options.count, 1, whole=True)
    if options.output:
        check_output(options.output, [options.file], options.force)
    model, table, text = model_and_table(options, MAX_ROWS_IN_MEMORY)
    if options.output and table.noun == "picture":
        check_replaceable(page_beside(options.output), options.force)
    fitted_on = model.columns_[1] or "label"
    name = options.label or (fitted_on if table.has(fitted_on) else None)
    label = None if name is None else table.label_column(text, name)
    examples = read_examples(table, text, label)
    done = {plain(words) for words, given in zip(examples.texts, examples.labels, strict=True) if given}
    open_rows = [
        row for row, words in enumerate(examples.texts) if not (plain(words) in done or model.was_labelled(words))
    ]
    if not open_rows:
        raise FewlabelError(f"Every {table.noun} of {table.path} has a label already. Give unlabelled {table.noun}s.")
    vectors = model.set_params(verbose=True).encode(examples.texts)[open_rows]  # all, as the fit has cached them
    lines, texts = [examples.lines[row] for row in open_rows], [examples.texts[row] for row in open_rows]

    chosen = model.suggest(Encoded(vectors), options.count)
    guessed = model.predict(Encoded(vectors[chosen]))
    guesses = {lines[row]: str(guess) for row, guess in zip(chosen, guessed, strict=True)}
    if options.output:
        write_table(options.output, _sheet(table, text, label, fitted_on, guesses, options.output), options.force)
        print(f"Wrote {counted(len(chosen), 'row')} to {options.output}.")
        print(f"Fill in its column {fitted_on!r}, and then give it to fit, after the files that you gave before.")
    else:
        print(f"The most useful rows to label next (row, predicted class, {table.noun}):")
        for row in chosen:
            print(f"{lines[row]:7}  {shown(guesses[lines[row]], 20):20}  {shown(str(texts[row]))}")

    if not model.knows_novelty_:
        groups = None
    elif table.noun == "text":
        groups = unnamed_groups(model.model_, vectors, texts)
    else:
        groups = [Group(rows, []) for rows in strange_groups(model.model_, vectors)]
    if options.output and table.noun == "picture":
        numbered = [(f"Row {number}", texts[row]) for number, row in enumerate(chosen, 2)]
        galleries = None if groups is None else galleries_of([group.rows for group in groups], texts)
        page = page_beside(options.output)
        write_page("sheet.html", page, options.force, sheet=options.output, pictures=numbered, groups=galleries)
        print(f"{page} shows those pictures.")
    _tell_groups(groups, table.noun, texts, lines)


def _tell_groups(groups: list[Group] | None, noun: str, texts: list[Any], lines: list[int]) -> None:
    if groups is None:
        return print("\nWith so few labels the model cannot tell whether a class is missing.")
    if not groups:
        return print(f"\nNo group of {noun}s seems to need a new class.")
    print(f"\nGroups of {noun}s that may need a new class:")
    for group in groups:
        about = f" about: {', '.join(group.words)}" if group.words else ""
        print(f"  {len(group.rows):,} {noun}s{about}")
        for row in group.rows[:3]:
            print(f"{lines[row]:7}  {shown(str(texts[row]))}")
