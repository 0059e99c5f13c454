"""Opening a saved model and a table for it."""

import sys
from argparse import Namespace

from fewlabel.commands.options import reading
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.userfiles.table import Table


def model_and_table(options: Namespace, limit: int) -> tuple[CESTClassifier, Table, int]:
    """Also the table's text column: `--text`, or the one that the model was fitted on, or else the likeliest."""
    model = CESTClassifier.load(options.model)
    fitted_on, _ = model.columns_
    table = Table(options.file, (options.text, fitted_on), limit, reading(options))
    print(table.description, file=sys.stderr)
    return model, table, table.text_column(options.text or (fitted_on if table.has(fitted_on) else None))
