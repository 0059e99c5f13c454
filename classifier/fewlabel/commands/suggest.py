"""`fewlabel suggest`."""

from argparse import Namespace
from collections.abc import Iterator

from fewlabel.commands.inputs import model_and_table
from fewlabel.commands.outputs import GUESS, check_output, making_room, shown
from fewlabel.errors import FewlabelError, check_number, counted
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.picking import unnamed_groups
from fewlabel.spelling import plain
from fewlabel.userfiles.spreadsheet import Cell, write_table
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, Table, read_examples


def _sheet(table: Table, text: int, label: int | None, name: str, guesses: dict[int, str]) -> Iterator[list[Cell]]:
    """The rows with these numbers, in this order. The model's guess follows a blank label in the column `name`."""
    place = len(table.columns) if label is None else label
    header = making_room(table.columns, [GUESS])
    yield [*header[:place], name, GUESS, *header[place + 1 :]]
    rows = {line: cells for line, cells in table.rows() if line in guesses}
    for line, guess in guesses.items():
        yield [*rows[line][:place], "", guess, *rows[line][place + 1 :]]


def run(options: Namespace) -> None:
    check_number("-n", options.count, 1, whole=True)
    if options.output:
        check_output(options.output, [options.file], options.force)
    model, table, text = model_and_table(options, MAX_ROWS_IN_MEMORY)
    fitted_on = model.columns_[1] or "label"
    name = options.label or (fitted_on if table.has(fitted_on) else None)
    label = None if name is None else table.label_column(text, name)
    examples = read_examples(table, text, label)
    done = {plain(words) for words, given in zip(examples.texts, examples.labels, strict=True) if given}
    open_rows = [
        row for row, words in enumerate(examples.texts) if not (plain(words) in done or model.was_labelled(words))
    ]
    if not open_rows:
        raise FewlabelError(f"Every text of {table.path} has a label already. Give a file with unlabelled texts.")
    vectors = model.set_params(verbose=True).encode(examples.texts)[open_rows]  # all, as the fit has cached them
    lines, texts = [examples.lines[row] for row in open_rows], [examples.texts[row] for row in open_rows]

    chosen = model.suggest(Encoded(vectors), options.count)
    guessed = model.predict(Encoded(vectors[chosen]))
    guesses = {lines[row]: str(guess) for row, guess in zip(chosen, guessed, strict=True)}
    if options.output:
        write_table(options.output, _sheet(table, text, label, fitted_on, guesses), options.force)
        print(f"Wrote {counted(len(chosen), 'row')} to {options.output}.")
        print(f"Fill in its column {fitted_on!r}, and then give it to fit, after the files that you gave before.")
    else:
        print("The most useful rows to label next (row, predicted class, text):")
        for row in chosen:
            print(f"{lines[row]:7}  {shown(guesses[lines[row]], 20):20}  {shown(texts[row])}")

    if not model.knows_novelty_:
        print("\nWith so few labels the model cannot tell whether a class is missing.")
        return
    groups = unnamed_groups(model.model_, vectors, texts)
    print(
        "\nGroups of texts that may need a new class:" if groups else "\nNo group of texts seems to need a new class."
    )
    for group in groups:
        print(f"  {len(group.rows):,} texts about: {', '.join(group.words)}")
        for row in group.rows[:3]:
            print(f"{lines[row]:7}  {shown(texts[row])}")
