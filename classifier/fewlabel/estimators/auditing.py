"""An audit of one model's predictions for one batch, in terms of rows and their labels."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from fewlabel.errors import FewlabelError, check_number, counted
from fewlabel.estimators.labels import as_classes
from fewlabel.refine.audit import Audit
from fewlabel.refine.audit_plan import Plan
from fewlabel.runtime.files import bytes_digest
from fewlabel.spelling import is_blank, key

OTHER = "other"  # the label for a text of no class
NAMED = 10  # labels in a warning


def seed_of(model: nn.Module) -> int:
    """Each model has its own shuffle. A model that was fitted on an audit's labels must not be tested on those rows."""
    weights = b"".join(tensor.float().numpy().tobytes() for _, tensor in sorted(model.state_dict().items()))
    return int(bytes_digest(weights), 16) % 2**32


def warn_of_unknown_labels(labels: Iterable[Any], classes: np.ndarray) -> None:
    """A misspelt class would count against the model without anyone knowing."""
    names = {key(name): name for name in classes.tolist()}
    unknown = Counter(label for label in labels if key(label) not in (*names, OTHER, "-1"))
    listed = []
    for label, count in unknown.most_common(NAMED):
        hint = "".join(f"; did you mean {names[near]!r}?" for near in get_close_matches(key(label), names, n=1))
        listed.append(f"{label!r} ({counted(count, 'row')}{hint})")
    if listed:
        more = f", and {len(unknown) - NAMED:,} more" if len(unknown) > NAMED else ""
        warnings.warn(
            f"These labels match no class, so their rows count as wrong predictions: {', '.join(listed)}{more}.",
            stacklevel=3,
        )


def errors_among(labels: Mapping[int, Any], predictions: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each row: 1 if its label differs from its prediction, 0 if they agree, and NaN if it has none."""
    for row, label in labels.items():
        check_number("A row of the audit", row, 0, len(predictions) - 1, whole=True)
        if pd.isna(label) or is_blank(str(label)):
            raise FewlabelError(f"The audit has no label for row {row}. If no class fits, give {OTHER!r}.")
    rows, wrong = list(labels), np.full(len(predictions), np.nan)
    wrong[rows] = as_classes(labels.values(), classes) != predictions[rows]
    return wrong


def check_sampled(audit: Audit, wrong: np.ndarray) -> None:
    if len(audit.strays(wrong)):
        raise FewlabelError(
            "An audit needs a label for each row that audit gave, and for no other. Some of these labels are for "
            "other rows, or some are missing. Use the same model, and the same rows in the same order."
        )


def tally(wrong: np.ndarray) -> str:
    return f"The audit found {int(np.nansum(wrong)):,} of {np.count_nonzero(~np.isnan(wrong)):,} predictions wrong."


def advice(plan: Plan, wrong: np.ndarray, accepted: np.ndarray) -> str:
    if plan.rows:
        more = counted(len(plan.rows), "more row")
        return f"Label {more} to try for about {plan.size:,} accepted rows. The labels so far still count."
    if accepted.sum() + np.nansum(wrong) == len(wrong):
        return "No row is left to accept."
    return "More labels would probably take more work than they save."
