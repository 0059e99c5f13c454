"""What `predict`, `suggest` and `evaluate` start from: a saved model, and a table for it."""

import sys
from argparse import Namespace

from fewlabel.commands.options import reading
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.refine.routing import Routing
from fewlabel.userfiles.table import Table


def model_and_table(options: Namespace, limit: int) -> tuple[CESTClassifier, Table, int]:
    """Also the table's text column: `--text`, or the one that the model was fitted on, or else the likeliest."""
    model = CESTClassifier.load(options.model, **({"encoder": options.encoder} if options.encoder else {}))
    fitted_on, _ = model.columns_
    table = Table(options.file, (options.text, fitted_on), limit, reading(options))
    print(table.description, file=sys.stderr)
    return model, table, table.text_column(options.text or (fitted_on if table.has(fitted_on) else None))


def promise(model: CESTClassifier, routing: Routing, precision: float) -> str:
    """How sure it is that the accepted texts reach `precision`."""
    more = "More labels help: `fewlabel suggest` says which, and `fewlabel evaluate` tests the promise on others."
    if model.encoder_steps:
        return "A model with a tuned encoder promises no precision."
    if not routing.share:
        return f"No confidence is high enough to promise a precision of {precision:.1%}. {more}"
    tested = model.assessment().accuracy().tested
    return (
        f"A row needs a confidence of {routing.threshold:.3f} or more, and more if it or its batch looks strange. "
        f"The precision should lie from {routing.low:.1%} to {routing.high:.1%} "
        f"(90% interval, from {tested:,} held-out labels). {more}"
    )
