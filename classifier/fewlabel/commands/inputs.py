"""What the commands after `fit` start from: a saved model, and a table for it."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from tqdm import tqdm

from fewlabel.commands.options import reading
from fewlabel.errors import FewlabelError, check_number
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.userfiles.table import Table

BLOCK = 800  # texts in memory at a time


def model_and_table(options: Namespace, limit: int, labelled: bool = False) -> tuple[CESTClassifier, Table, int]:
    """Also the table's text column: `--text`, or the one that the model was fitted on, or else the likeliest."""
    check_number("--precision", vars(options).get("precision") or 0, 0, 1)
    model = CESTClassifier.load(options.model, **({"encoder": options.encoder} if options.encoder else {}))
    fitted_on, _ = model.columns_
    table = Table(options.file, (options.text, fitted_on), limit, reading(options), labelled)
    print(table.description, file=sys.stderr)
    text = table.text_column(options.text or (fitted_on if table.has(fitted_on) else None))
    if model._reads_pictures:
        table.take_as_pictures(text)
    elif options.file.is_dir():
        raise FewlabelError(f"{options.file} is a folder of pictures, but this model reads texts. Give a table.")
    return model, table, text


def texts_by_line(table: Table, text: int) -> Iterator[tuple[int, Any]]:
    """The texts, or the paths of the pictures."""
    return ((line, example) for line, cells in table.rows() if (example := table.example(cells[text])))


def predictions(model: CESTClassifier, table: Table, text: int) -> np.recarray:
    """For each row that has a text. What is accepted depends on the whole batch, so none is written before the last."""
    texts, found = (words for _, words in texts_by_line(table, text)), []
    with tqdm(total=table.size, desc="Predicting", unit="row", delay=1) as bar:
        while block := list(islice(texts, BLOCK if table.noun == "text" else BLOCK // 6)):
            found.append(model._read(block)[1])
            bar.update(len(block))
    if not found:
        raise FewlabelError(f"The column {table.columns[text]!r} of {table.path} has no text.")
    return np.concatenate(found).view(np.recarray)
