"""`fewlabel predict`."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from itertools import count, islice

from tqdm import tqdm

from fewlabel.commands.saved import model_and_table
from fewlabel.errors import FewlabelError
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.runtime.files import check_writable
from fewlabel.userfiles.names import tidy
from fewlabel.userfiles.spreadsheet import write_csv
from fewlabel.userfiles.table import MAX_ROWS, Table

ADDED = ("predicted_label", "confidence", "novelty")
BLOCK = 800  # rows in memory at a time


def _header(table: Table) -> list[str]:
    """The added columns always have their own names, so an earlier one of the same name is kept under a new one."""
    names = list(table.columns)
    for place, name in enumerate(names):
        if name in ADDED:
            names[place] = next(new for n in count(1) if (new := f"{name}_{n}") not in names)
            warnings.warn(f"The column {name!r} is kept as {names[place]!r}.", stacklevel=1)
    return [*names, *ADDED]


def _predicted(model: CESTClassifier, table: Table, text: int) -> Iterator[list[str]]:
    yield _header(table)
    rows = table.rows()
    with tqdm(total=table.size, desc="Predicting", unit="row", delay=1) as bar:
        while block := [cells for _, cells in islice(rows, BLOCK)]:
            if with_text := [cells for cells in block if tidy(cells[text])]:
                chances, novelty = model.predict_proba_and_novelty([cells[text] for cells in with_text])
                for cells, each, strange in zip(with_text, chances, novelty, strict=True):
                    cells += [str(model.classes_[each.argmax()]), f"{each.max():.4f}", f"{strange:.4f}"]
            yield from ((cells + [""] * len(ADDED))[: len(table.columns) + len(ADDED)] for cells in block)
            bar.update(len(block))


def run(options: Namespace) -> None:
    output = options.output
    if output.exists() and options.file.exists() and output.samefile(options.file):
        raise FewlabelError(f"{output} is the input file. Choose another name for the output.")
    if output.suffix.lower() != ".csv" or output.is_dir():
        raise FewlabelError(f"The output is a CSV file, so give it a name that ends in .csv; got {output}.")
    check_writable(output.parent)
    model, table, text = model_and_table(options, MAX_ROWS)
    write_csv(output, _predicted(model, table, text))
    print(f"Wrote {table.size:,} rows to {output}, predicted from the column {table.columns[text]!r}.")
