"""What a fitted `CESTClassifier` accepts of batches that hold ever more novel texts, with an audit and without."""

from contextlib import suppress

import numpy as np
import torch

from fewlabel.data.splits import shuffled
from fewlabel.errors import FewlabelError
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.routing import surest
from fewlabel.runs.classifier_data import Part, joined

NOVEL_SHARES = (0.0, 0.1, 0.2, 0.5)


def _scores(model: CESTClassifier, batch: Part, precision: float) -> dict[str, float]:
    """For each rule, the percentage that it accepts, and how much of that is right. A novel text counts as wrong."""
    x = Encoded(torch.from_numpy(batch.x)) if batch.x.ndim == 3 else batch.x
    chances = model.predict_proba(x)
    right = model.classes_[chances.argmax(1)] == batch.labels
    masks = {"accepted": model.accepted(x, precision), "by_confidence": surest(chances.max(1), precision)}
    masks["audited"], rows = np.zeros(len(right), bool), []
    with suppress(FewlabelError):  # of a batch too small for an audit
        rows = model.audit(x, precision)
        masks["audited"] = model.accepted(x, precision, {row: batch.labels[row] for row in rows})
    scores = {name: 100 * mask.mean() for name, mask in masks.items()}
    scores |= {f"{name}_right": 100 * right[mask].mean() for name, mask in masks.items() if mask.any()}
    return {"texts": len(right), "audit_labels": len(rows)} | {name: float(score) for name, score in scores.items()}


def batches(model: CESTClassifier, test: Part, precision: float, seed: int) -> list[dict[str, float]]:
    """One row for each share of novel texts, which take the place of known ones. If there are none, only for 0."""
    test = test.take(shuffled(len(test.x), seed))
    known, novel = test.take(test.labels >= 0), test.take(test.labels < 0)
    size, rows = min(len(known.x), 2 * len(novel.x) or len(known.x)), []
    for share in NOVEL_SHARES if len(novel.x) else NOVEL_SHARES[:1]:
        count = round(share * size)
        batch = joined(known.take(slice(size - count)), novel.take(slice(count)))
        rows.append({"batch_share": share} | _scores(model, batch, precision))
    return rows
