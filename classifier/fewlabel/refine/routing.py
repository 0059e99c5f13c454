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
from torch import Tensor

from fewlabel.refine.calibration import FACTORS, likeliest_factor

SURE = 0.85  # the logits' true factor is at least the cautious one with this probability
LEVELS = 200  # thresholds that are kept, each of which accepts one more such share of the pool
LEAST_LABELS = 15  # held out, for any promise
SHIFTS = np.array([0, 1.25, 3])  # how odd texts are on average: of known classes, of near ones, and of far ones
PRIOR_TEXTS = 20  # a batch is judged as if so many texts of known classes were added to it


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
    strangeness: Tensor = torch.tensor(0.0)  # the mean of the pool's known texts

    @classmethod
    def of(cls, logits: Tensor, belief: Tensor, strangeness: float = 0) -> "Precisions":
        confidence, order = (likeliest_factor(belief) * logits.double()).softmax(1).amax(1).sort(descending=True)
        counts = torch.arange(1, len(logits) + 1)
        expected = torch.stack([(factor * logits).softmax(1).amax(1)[order].cumsum(0) / counts for factor in FACTORS])
        kept = torch.linspace(0, len(logits) - 1, LEVELS).long().unique()
        return cls(confidence[kept], counts[kept] / len(logits), expected[:, kept], belief, torch.tensor(strangeness))

    def _factor_at(self, quantile: float) -> int:
        return min(int((self.belief.cumsum(0) < quantile).sum()), len(self.belief) - 1)

    def cautious(self, chances: np.ndarray) -> np.ndarray:
        """Each row's confidence (n,) at the cautious factor, from its probabilities (n, C) at the likeliest."""
        flattened = chances ** (float(FACTORS[self._factor_at(1 - SURE)]) / likeliest_factor(self.belief))
        return flattened.max(1) / flattened.sum(1)

    def routing(self, precision: float, labels: int) -> Routing:
        """The rule on the pool. The interval is Clopper and Pearson's for the labels that it would accept."""
        cautious, likely = (self.expected[self._factor_at(quantile)] for quantile in (1 - SURE, 0.5))
        if labels < labels_needed(precision) or not len(enough := (cautious >= precision).nonzero()):
            return Routing()
        level = int(enough.max())
        count = max(labels * float(self.shares[level]), 1)
        right = count * min(float(likely[level]), 1 - 1e-9)
        low, high = stats.beta.ppf(0.05, right, count - right + 1), stats.beta.ppf(0.95, right + 1, count - right)
        return Routing(float(self.thresholds[level]), float(self.shares[level]), float(low), float(high))

    def oddness(self, confidence: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """How unsure and how strange each text is, in one score that is about standard normal for known classes."""
        surer = np.interp(-confidence, -self.thresholds.numpy(), self.shares.numpy())  # that share of the pool
        unsure = stats.norm.ppf(surer.clip(0.005, 0.995)) - 0.12  # a model is a little surer of its own pool
        return (unsure + special.logit(novelty) - float(self.strangeness)) / 1.8

    def select(self, confidence: np.ndarray, cautious: np.ndarray, novelty: np.ndarray, precision: float) -> np.ndarray:
        """The rule on a batch: a mask of the texts that are accepted."""
        can_tell, chances = novelty < 1, np.zeros(len(novelty))  # not where it is unknown, or the text unreadable
        chances[can_tell] = cautious[can_tell] * known_chance(self.oddness(confidence, novelty)[can_tell])
        order = np.argsort(-chances, kind="stable")
        is_enough = chances[order].cumsum() >= precision * np.arange(1, len(order) + 1)
        left_out = chances[order][~is_enough].max(initial=0)  # copies of a text are accepted together, or not at all
        return chances > max(left_out, 0.5)


def known_chance(oddness: np.ndarray) -> np.ndarray:
    """Each text's chance of being of a known class. The batch is a mixture of normal curves, whose shares EM finds."""
    values, place, counts = np.unique(oddness.clip(-4, 6).round(2), return_inverse=True, return_counts=True)
    densities, shares = stats.norm.pdf(values[:, None] - SHIFTS), np.array([0.8, 0.1, 0.1])
    for _ in range(200):
        chances = shares * densities / (densities @ shares)[:, None]
        shares = (counts @ chances + [PRIOR_TEXTS, 0.1, 0.1]) / (len(oddness) + PRIOR_TEXTS + 0.2)
    return chances[place, 0]
