"""`fewlabel fit`."""

import warnings
from argparse import Namespace
from collections import Counter

from fewlabel.commands.options import reading
from fewlabel.commands.terminal import shown
from fewlabel.errors import FewlabelError, check_number
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, Table, read_examples

MAX_CLASSES = 1000


def run(options: Namespace) -> None:
    check_number("--seed", options.seed, 0, 2**32 - 1, whole=True)
    check_number("--encoder-steps", options.encoder_steps, 0, whole=True)
    table = Table(options.file, (options.text, options.label), MAX_ROWS_IN_MEMORY, reading(options))
    print(table.description)
    text = table.text_column(options.text)
    label = table.label_column(text, options.label)
    examples = read_examples(table, text, label)
    texts, labels, columns = examples.texts, examples.labels, (table.columns[text], table.columns[label])
    print(f"Read {len(texts):,} texts from the column {columns[0]!r}, with labels from {columns[1]!r}.")
    if options.unlabelled:
        second = Table(options.unlabelled, (columns[0],), MAX_ROWS_IN_MEMORY, reading(options, second_file=True))
        print(second.description)
        place = second.text_column(columns[0] if second.has(columns[0]) else None)
        more = read_examples(second, place, None).texts
        print(f"Read {len(more):,} unlabelled texts from the column {second.columns[place]!r} of the second file.")
        if second.has(columns[1]):
            warnings.warn(f"The column {columns[1]!r} of {second.path} is not read.", stacklevel=1)
        texts, labels = texts + more, labels + [None] * len(more)

    counts = Counter(name for name in labels if name is not None)
    if len(counts) < 2:
        found = f"only one class, {next(iter(counts))!r}" if counts else "no labels"
        raise FewlabelError(f"The column {columns[1]!r} has {found}. Label a few texts of at least two classes.")
    if len(counts) == len(texts) > 10:
        raise FewlabelError(f"The column {columns[1]!r} differs in every row, so it holds no classes. Check --label.")
    if len(counts) > MAX_CLASSES:
        raise FewlabelError(f"The column {columns[1]!r} has over the limit of {MAX_CLASSES:,} classes. Check --label.")
    print(f"{counts.total():,} are labelled, and {len(texts) - counts.total():,} are not.")
    for name, count in sorted(counts.items()):
        print(f"  {count:6,}  {shown(name)}", flush=True)
    if single := sorted(name for name, count in counts.items() if count == 1):
        warnings.warn(f"Only one text has the label {', '.join(map(repr, single[:10]))}. Is it misspelt?", stacklevel=1)

    from fewlabel.estimators.advice import cross_validate  # late, so that a bad file is refused at once
    from fewlabel.estimators.cest import CESTClassifier
    from fewlabel.estimators.storage import check_target
    from fewlabel.runtime.devices import device_and_why

    check_target(options.output)
    print(device_and_why())
    model = CESTClassifier(
        options.encoder, encoder_steps=options.encoder_steps, verbose=True, random_state=options.seed
    )
    model.fit(texts, labels)
    model.columns_ = columns
    scores = cross_validate(model, texts, labels)
    if scores:
        print(f"Cross-validated accuracy, on {scores['CEST'].tested:,} labelled texts:")
        print(*(f"  {name:18}{accuracy}" for name, accuracy in scores.items()), sep="\n")
        if options.encoder_steps:
            print("These are for the frozen encoder. The tuned one has seen every label, so none can test it.")
    else:
        print("There are too few labels to cross-validate.")
    model.set_params(verbose=False).save(options.output)
    print(f"Saved the model in {options.output}")
