"""Which predictions may be used without a look, if a share `precision` of them is to be right.

One rule does it. Each text gets a cautious chance of being right, and the surest are accepted for as long as their mean
chance reaches the precision. That chance is the product of two: that the text is of a known class at all, and that the
likeliest class is then the right one, at the lowest sharpness that the held-out labels leave plausible.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy import special, stats
from scipy.optimize import isotonic_regression
from torch import Tensor

from fewlabel.refine.calibration import FACTORS, likeliest_factor

SURE = 0.95  # the logits' true factor is at least the cautious one with this probability
LEVELS = 200  # thresholds that are kept, each of which accepts one more such share of the pool
LEAST_LABELS = 15  # held out, for any promise
EDGES = np.array([-np.inf, 0, 0.5, 1, 1.5, 2, 3, np.inf])  # of the bins of strangeness, in standard deviations


class Routing(NamedTuple):
    """What a model accepts of texts like its pool's."""

    threshold: float = np.inf  # the least confidence; infinite if none is enough
    share: float = 0.0  # that it accepts
    low: float = np.nan  # the precision among those lies from here
    high: float = np.nan  # to here, with a probability of at least 90%


def labels_needed(precision: float) -> float:
    """After n labels, all of them right, the next may still be wrong with a chance of 1 / (n + 1)."""
    return max(math.ceil(precision / (1 - precision) - 1e-9), LEAST_LABELS) if precision < 1 else math.inf


class Precisions(NamedTuple):
    """The pool from its surest text down, in LEVELS steps."""

    thresholds: Tensor  # (levels,)
    shares: Tensor  # (levels,)
    expected: Tensor  # (factors, levels): the precision at each threshold, if that factor is the true one
    belief: Tensor  # (factors,)

    @classmethod
    def of(cls, logits: Tensor, belief: Tensor) -> "Precisions":
        confidence, order = (likeliest_factor(belief) * logits.double()).softmax(1).amax(1).sort(descending=True)
        counts = torch.arange(1, len(logits) + 1)
        expected = torch.stack([(factor * logits).softmax(1).amax(1)[order].cumsum(0) / counts for factor in FACTORS])
        kept = torch.linspace(0, len(logits) - 1, LEVELS).long().unique()
        return cls(confidence[kept], counts[kept] / len(logits), expected[:, kept], belief)

    def _factor_at(self, quantile: float) -> int:
        return min(int((self.belief.cumsum(0) < quantile).sum()), len(self.belief) - 1)

    def cautious(self, chances: np.ndarray) -> np.ndarray:
        """Each row's confidence (n,) at the cautious factor, from its probabilities (n, C) at the likeliest."""
        flattened = chances ** (float(FACTORS[self._factor_at(1 - SURE)]) / likeliest_factor(self.belief))
        return flattened.max(1) / flattened.sum(1)

    def routing(self, precision: float, labels: int) -> Routing:
        """The rule on the pool. The interval is as wide as Clopper and Pearson's for the labels that it would accept."""
        cautious, likely = (self.expected[self._factor_at(quantile)] for quantile in (1 - SURE, 0.5))
        if labels < labels_needed(precision) or not len(enough := (cautious >= precision).nonzero()):
            return Routing()
        level = int(enough.max())
        count = max(labels * float(self.shares[level]), 1)
        right = count * min(float(likely[level]), 1 - 1e-9)
        low, high = stats.beta.ppf(0.05, right, count - right + 1), stats.beta.ppf(0.95, right + 1, count - right)
        return Routing(float(self.thresholds[level]), float(self.shares[level]), float(low), float(high))


def known_chance(novelty: np.ndarray, labels: int) -> np.ndarray:
    """Each text's chance of being of a known class, from how many more of its batch are as strange than should be.

    Among known texts strangeness is about standard normal, give or take the error of so many `labels`. The batch's less
    strange half says how many known texts it has, as in Storey's estimate. Any excess in a stranger bin is novel.
    """
    strangeness = special.logit(np.nan_to_num(novelty, nan=1.0)) - 1 / math.sqrt(max(labels, 1))
    bins = np.digitize(strangeness, EDGES[1:-1])
    counts, usual = np.bincount(bins, minlength=len(EDGES) - 1), np.diff(stats.norm.cdf(EDGES))
    excess = isotonic_regression(counts / usual, weights=usual).x  # it cannot fall as texts get stranger
    known = np.minimum((excess[0] + 2) / np.maximum(excess, 1e-9), 1)  # as if one more text were in the first bin
    return known[bins] * (novelty < 1)


def select(cautious: np.ndarray, novelty: np.ndarray, precision: float, labels: int) -> np.ndarray:
    """The rule on a batch: a mask of the texts that are accepted."""
    chances = cautious * known_chance(novelty, labels)
    order = np.argsort(-chances, kind="stable")
    is_enough = chances[order].cumsum() >= precision * np.arange(1, len(order) + 1)
    left_out = chances[order][~is_enough].max(initial=0)  # copies of a text are accepted together, or not at all
    return chances > max(left_out, 0.5)
