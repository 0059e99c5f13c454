"""Which rows of a batch reach a precision, by a labelled random sample that may be extended as often as one likes.

Before any row is labelled, the rows are ranked from the safest down, and shuffled once. A *group* is the safest so many
rows. Its sample is its rows in the shuffled order, up to the first that has no label. So what a group's test sees after
n draws is fixed from the start, and no choice of what to label next, or of when to stop, can bias it.

The groups are tested from the smallest up, as in Learn-then-Test (Angelopoulos et al., 2021). Two of them start with a
share of the risk, and a group that passes hands its share on to the next. So each share is staked on just one group
that falls short, the first that it meets, and the chance that any such group passes is at most RISK.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fewlabel.refine.betting import log_capital, too_many

RISK = 0.1  # the most that the chance may be of ever accepting rows that fall short of the precision

# These were chosen on hidden labels of training texts, with seeds from 100. RISK holds for any values.
GROWTH, GROUPS = 1.08, 50  # each group is so much larger than the last, and the largest is the whole batch
STARTS = {0.62: 0.9, 0.25: 0.1}  # a group's size, over what the model expects to reach the precision: its share of RISK
LEAST_EXPECTED = 0.25  # of the batch, however unsure the model is


def surest(chances: np.ndarray, precision: float) -> int:
    """The most rows, from the first, whose mean chance of being right reaches `precision`."""
    is_enough = chances.cumsum() >= precision * np.arange(1, len(chances) + 1) - 1e-9
    return int(np.flatnonzero(is_enough).max(initial=-1)) + 1


class Group(NamedTuple):
    size: int
    risk: float  # that its test may take: its own share, and what was handed on to it
    is_confirmed: bool


class Audit:
    """`safety` is roughly the chance that each row's prediction is right. A row with 0 is never sampled or accepted.

    The methods take `wrong`. It has 1 for each row whose label differs from its prediction, 0 where the two agree, and
    NaN where there is no label.
    """

    def __init__(self, safety: np.ndarray, precision: float, seed: int) -> None:
        self.safety, self.precision = safety, precision
        self.ranked = np.argsort(-safety, kind="stable")[: np.count_nonzero(safety)]
        self.turns = np.random.RandomState(seed).permutation(len(safety))  # each row's place in the shuffled order
        self._shuffled = np.argsort(self.turns[self.ranked])  # places in `ranked`

        sizes = np.unique(np.ceil(len(self.ranked) / GROWTH ** np.arange(GROUPS)).astype(int))
        expected = max(surest(safety[self.ranked], precision), LEAST_EXPECTED * len(self.ranked))
        self.shares = dict.fromkeys(sizes.tolist(), 0.0)  # the risk that each group starts with, by its size
        for start, share in STARTS.items():
            self.shares[int(sizes[np.abs(sizes - start * expected).argmin()])] += share * RISK

    def draws(self, size: int) -> np.ndarray:
        """A group's rows, in the shuffled order."""
        return self.ranked[self._shuffled[self._shuffled < size]]

    def sample(self, size: int, wrong: np.ndarray) -> np.ndarray:
        """The draws before the first that has no label."""
        draws = self.draws(size)
        return draws[: np.append(np.isnan(wrong[draws]), True).argmax()]

    def strays(self, wrong: np.ndarray) -> np.ndarray:
        """The labelled rows that are in no group's sample, and so test nothing."""
        sampled = np.concatenate([self.sample(size, wrong) for size in self.shares])
        return np.setdiff1d(np.flatnonzero(~np.isnan(wrong)), sampled)

    def _rules_out(self, errors: int, size: int, risk: float, wrong: np.ndarray) -> bool:
        """Whether the labels show that a group holds fewer errors than these: for certain, or at this risk."""
        if errors > np.count_nonzero(wrong[self.ranked[:size]] != 0):
            return True
        if not risk:
            return False
        capital = log_capital(wrong[self.sample(size, wrong)], size, errors, self.precision)
        return bool(capital.max(initial=0) >= -math.log(risk))

    def groups(self, wrong: np.ndarray) -> Iterator[Group]:
        """From the smallest up.

        The errors that were found are never accepted, so a group is confirmed if the rest of it reaches the precision.
        It hands on its risk only if the whole does, because which groups fall short must not depend on the sample.
        """
        risk = 0.0
        for size, share in self.shares.items():
            risk, found = risk + share, int(np.count_nonzero(wrong[self.ranked[:size]] == 1))
            yield Group(size, risk, self._rules_out(found + too_many(size - found, self.precision), size, risk, wrong))
            if risk and not self._rules_out(too_many(size, self.precision), size, risk, wrong):
                risk = 0.0

    def accepted(self, wrong: np.ndarray) -> np.ndarray:
        """A mask of the largest group that is confirmed, but for its known errors."""
        size = max((group.size for group in self.groups(wrong) if group.is_confirmed), default=0)
        mask = np.zeros(len(wrong), bool)
        mask[self.ranked[:size]] = True
        return mask & (wrong != 1)
