"""`fewlabel suggest`."""

from argparse import Namespace

from fewlabel.commands.saved import model_and_table
from fewlabel.commands.terminal import shown
from fewlabel.errors import FewlabelError, check_number
from fewlabel.estimators.advice import survey, unnamed_groups, worth_labelling
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, read_examples


def run(options: Namespace) -> None:
    check_number("-n", options.count, 1, whole=True)
    model, table, text = model_and_table(options, MAX_ROWS_IN_MEMORY)
    fitted_on = model.columns_[1] or "label"
    name = options.label or (fitted_on if table.has(fitted_on) else None)
    examples = read_examples(table, text, None if name is None else table.label_column(text, name))
    done = {words for words, label in zip(examples.texts, examples.labels, strict=True) if label}
    open_rows = [row for row, words in enumerate(examples.texts) if words not in done]
    if not open_rows:
        raise FewlabelError(f"Every text of {table.path} has a label already. Give a file with unlabelled texts.")
    vectors, guesses, _ = survey(model.set_params(verbose=True), examples.texts)
    vectors, guesses = vectors[open_rows], guesses[open_rows]
    lines, texts = [examples.lines[row] for row in open_rows], [examples.texts[row] for row in open_rows]

    print("Most worth labelling next (row, the model's guess, text):")
    for row in worth_labelling(model, vectors, options.count):
        print(f"{lines[row]:7}  {shown(str(guesses[row]), 20):20}  {shown(texts[row])}")
    groups = unnamed_groups(model, vectors, texts)
    print("\nGroups that look like a class nobody has named:" if groups else "\nNo group looks like an unnamed class.")
    for group in groups:
        print(f"  {len(group.rows):,} texts about: {', '.join(group.words)}")
        for row in group.rows[:3]:
            print(f"{lines[row]:7}  {shown(texts[row])}")
