"""Audits of simulated batches whose true precision we set, by someone who never gives up. No model is fitted."""

import numpy as np
import torch

from fewlabel.refine.audit import Audit
from fewlabel.refine.audit_plan import first_sample, plan
from fewlabel.runs.classifier_data import ClassifierSpec
from fewlabel.sweep.run import Outcome, Run

ROWS, SHEETS = 10_000, 10  # of a batch; the most that one audit labels, each as long as the first
ERROR_RATES = (2, 1.2, 1.04, 0.8, 0.6, 0.4, 0.2)  # as multiples of the rate that the precision allows


def persistent(audit: Audit, truth: np.ndarray, sheets: int = SHEETS) -> dict[str, float]:
    """Label sheet after sheet, whatever the plan advises, until all is accepted. `truth` is true for an error."""
    wrong, first_pass, falls_short = np.full(len(truth), np.nan), 0, False
    for sheet in range(1, sheets + 1):
        rows = plan(audit, wrong, first_sample(audit.precision)).rows
        wrong[rows] = truth[rows]
        mask = audit.accepted(wrong)
        first_pass = first_pass or sheet * bool(mask.any())
        falls_short |= truth[mask].sum() > (1 - audit.precision) * mask.sum() + 1e-9
        if (mask | (wrong == 1)).all():
            break
    passed = {f"passed_by_{sheet}": 0 < first_pass <= sheet for sheet in (1, 2, 4, sheets)}
    return {name: float(score) for name, score in (passed | {"falls_short": falls_short}).items()}


def train(run: Run[ClassifierSpec], device: torch.device) -> Outcome:
    """The model is sure of every row, and the errors are spread evenly, so each group is as good as the whole batch."""
    case, random, history = run.spec.case, np.random.RandomState(run.seed), []
    safety = 1 - np.linspace(0, 0.8 * (1 - case.precision), ROWS)
    for rate in np.minimum(np.multiply(ERROR_RATES, 1 - case.precision), 1):
        truth = np.diff(np.ceil(rate * np.arange(ROWS + 1))) > 0
        seeds = random.randint(2**31, size=case.audits)
        audits = [persistent(Audit(safety, case.precision, seed), truth) for seed in seeds]
        means = {name: float(np.mean([each[name] for each in audits])) for name in audits[0]}
        history.append({"true_precision": float(100 * (1 - rate))} | means)
    return Outcome({"falls_short": max(row["falls_short"] for row in history)}, history, {"texts": ROWS})
