"""What audits accept of a fitted `CESTClassifier`'s predictions, in batches that hold ever more novel texts.

The data set's own labels stand in for the person who labels an audit's sheets.
"""

import numpy as np
import torch
from scipy.stats import hypergeom

from fewlabel.data.splits import shuffled
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.audit import RISK, Audit, surest
from fewlabel.refine.audit_plan import rehearsal
from fewlabel.refine.betting import too_many
from fewlabel.runs.classifier_data import Case, Part, joined

NOVEL_SHARES = (0.0, 0.1, 0.2, 0.5)
BUDGET = 200  # labels


def _one_test(audit: Audit, right: np.ndarray) -> float:
    """The rows that one exact test of BUDGET labels accepts on average, if hindsight picks the group for it."""
    accepted = []
    for size in audit.shares:
        errors, drawn = np.count_nonzero(~right[audit.ranked[:size]]), min(size, BUDGET)
        found, least = np.arange(drawn + 1), too_many(size, audit.precision)
        passes = (hypergeom.cdf(found, size, least, drawn) <= RISK) & (errors < least)
        accepted.append((size - found) @ (passes * hypergeom.pmf(found, size, errors, drawn)))
    return max(accepted)


def _followed(audit: Audit, right: np.ndarray) -> dict[str, float]:
    """One audit, which is extended for as long as it asks for more."""
    sheets = list(rehearsal(audit, ~right))
    *_, within_budget = rehearsal(audit, ~right, BUDGET)
    masks = [audit.accepted(wrong) for wrong in sheets]
    return {
        "first_sheet": 100 * masks[0].mean(),
        "within_budget": 100 * audit.accepted(within_budget).mean(),
        "audited": 100 * masks[-1].mean(),
        "audit_labels": np.count_nonzero(~np.isnan(sheets[-1])),
        "accepts": masks[-1].any(),
        "falls_short": any(right[mask].sum() < audit.precision * mask.sum() - 1e-9 for mask in masks),
    }


def _scores(model: CESTClassifier, batch: Part, case: Case, random: np.random.RandomState) -> dict[str, float]:
    """The percentage that each rule accepts, and means over the audits. A novel text counts as a wrong prediction."""
    found = model._read(Encoded(torch.from_numpy(batch.x)) if batch.x.ndim == 3 else batch.x)[1]
    right, by_confidence = model.classes_[found.first] == batch.labels, np.argsort(-found.confidence, kind="stable")
    audits = [Audit(found.safety, case.precision, seed) for seed in random.randint(2**31, size=case.audits)]
    confident = by_confidence[: surest(found.confidence[by_confidence], case.precision)]
    counts = {
        "by_confidence": len(confident),
        "best": max(surest(right[order], case.precision) for order in (by_confidence, audits[0].ranked)),
        "one_test": _one_test(audits[0], right),
    }
    scores = {name: 100 * count / len(right) for name, count in counts.items()}
    if len(confident):
        scores["by_confidence_right"] = 100 * right[confident].mean()
    followed = [_followed(audit, right) for audit in audits]
    scores |= {name: float(np.mean([each[name] for each in followed])) for name in followed[0]}
    return {"texts": len(right)} | {name: float(score) for name, score in scores.items()}


def batches(model: CESTClassifier, test: Part, case: Case, seed: int) -> list[dict[str, float]]:
    """One row for each share of novel texts, which take the place of known ones. If there are none, only for 0."""
    test, random = test.take(shuffled(len(test.x), seed)), np.random.RandomState(seed)
    known, novel = test.take(test.labels >= 0), test.take(test.labels < 0)
    size, rows = min(len(known.x), 2 * len(novel.x) or len(known.x)), []
    for share in NOVEL_SHARES if len(novel.x) else NOVEL_SHARES[:1]:
        count = round(share * size)
        batch = joined(known.take(slice(size - count)), novel.take(slice(count)))
        rows.append({"batch_share": share} | _scores(model, batch, case, random))
    return rows
