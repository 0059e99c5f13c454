"""A precision with a guarantee, from a labelled random sample of the very rows that would be accepted.

It is Learn-then-Test (Angelopoulos et al., 2021), with a fixed sequence of exact tests. The rows are ranked, and the
sample is drawn, before anyone labels it.
"""

import math

import numpy as np
from scipy.stats import hypergeom

from fewlabel.refine.routing import Reference, excess_of, select

RISK = 0.1  # the most that the chance may be of accepting rows that fall short of the precision
LEAST_SHARE = 0.4  # of a batch is audited, even if the model would accept less
LEFT_OUT, MARGIN = 1.5, 0.5  # a multiple of the novel share, with so many standard errors: the audit checks the rest
ERRORS, FIRST_ERRORS = 5, 4  # that rows of just that precision would show: in the whole sample, and in the first test
STEPS = 10


def rows_needed(precision: float) -> int:
    """100 for a precision of 0.95. With fewer, one wrong row may sink the audit."""
    return math.ceil(ERRORS / max(1 - precision, 1e-6) - 1e-6)


def draw(reference: Reference, batch: np.recarray, precision: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that may be accepted, from the safest down, and a sample of them, which is the same each time."""
    left_out = LEFT_OUT * reference.novel_share(excess_of(batch), MARGIN)
    size = max(select(batch, precision, left_out).sum(), int(LEAST_SHARE * len(batch)), count)
    ranked, shuffled = reference.ranked(batch)[:size], np.random.RandomState(count).permutation(len(batch))
    return ranked, np.sort(shuffled[np.isin(shuffled, ranked)][:count])


def certified(is_sampled: np.ndarray, is_wrong: np.ndarray, precision: float) -> int:
    """How many of the ranked rows, from the first, reach `precision`. Only a sampled row is known to be wrong.

    Ever more rows are tested, up to the first failure. A test is passed if, had those rows one error too many for the
    precision, their sample would seldom have shown so few.
    """
    first, passed = min(FIRST_ERRORS / max((1 - precision) * is_sampled.sum(), 1e-6), 1), 0
    for size in np.ceil(np.linspace(first, 1, STEPS) * len(is_sampled)).astype(int):
        too_many = math.floor((1 - precision) * size + 1e-9) + 1
        if hypergeom.cdf(is_wrong[:size].sum(), size, too_many, is_sampled[:size].sum()) > RISK:
            break
        passed = int(size)
    return passed
