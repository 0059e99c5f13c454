"""Making logits into probabilities with one temperature, of which a few labels give only a belief."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

FACTORS = torch.logspace(-3, 3, 49, base=2)  # on the logits: inverse temperatures from 1/8 to 8
PRIOR_SPREAD = 0.3  # of the factor's logarithm, before any label
SLIPS = {0.003: 0.6, 0.03: 0.25, 0.1: 0.1, 0.25: 0.05}  # shares of wrong labels, and how likely we think each


def slipped(chances: Tensor, slip: float, classes: int) -> Tensor:
    """The chance of being given a label whose class has `chances`, if a share `slip` of labels is any wrong one."""
    return (1 - slip) * chances + slip * (1 - chances) / (classes - 1)


def beliefs(logits: Tensor, labels: Tensor, weights: Tensor, spread: float = PRIOR_SPREAD) -> tuple[Tensor, float]:
    """From held-out logits (n, C): the probability of each of FACTORS, and the expected share of wrong labels.

    Without the latter, a few wrong labels would flatten every probability.
    """
    evidence = -((FACTORS.log()[:, None] / spread) ** 2) / 2 + torch.tensor(list(SLIPS.values())).log()
    for row, factor in enumerate(FACTORS if len(labels) else ()):
        chances = (-cross_entropy(factor * logits, labels, reduction="none")).exp()
        for column, slip in enumerate(SLIPS):
            evidence[row, column] += weights / weights.mean() @ slipped(chances, slip, logits.shape[1]).log()
    joint = (evidence - evidence.logsumexp((0, 1))).exp()
    return joint.sum(1), float(joint.sum(0) @ torch.tensor(list(SLIPS)))


def likeliest_factor(belief: Tensor) -> float:
    return float((belief @ FACTORS.log()).exp())


def matching_factor(logits: Tensor, confidence: float) -> float:
    """The factor on `logits` that brings their mean confidence nearest to this one."""
    factors = torch.logspace(-10, 3, 105, base=2)
    means = torch.stack([(factor * logits).softmax(1).amax(1).mean() for factor in factors])
    return float(factors[(means - confidence).abs().argmin()])


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """How far confidence lies from accuracy, on average over bins of equal width."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))
