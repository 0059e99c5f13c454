"""A test that a group of rows holds few errors, which may be looked at after every label: it is *anytime-valid*.

The rows are drawn at random, and we bet against the hypothesis that the group holds `too_many` errors. The capital
starts at 1. If the hypothesis is true, no bet gains on average. So the chance that the capital ever reaches 1 / risk is
at most the risk (Ville's inequality), however long we go on.
"""

import math

import numpy as np

FIRST_RATIO = 0.25  # at first we bet that errors are so much rarer than the hypothesis says
PRIOR_ERRORS = 8  # that guess weighs as much as a sample in which the hypothesis expects so many errors
MOST_RATIO = 0.9


def too_many(size: int, precision: float) -> int:
    """The fewest errors with which `size` rows fall short of the precision."""
    return math.floor((1 - precision) * size + 1e-9) + 1


def log_capital(wrong: np.ndarray, size: int, errors: int, precision: float) -> np.ndarray:
    """After each draw from `size` rows, against their holding `errors` or more. `wrong` is 1 for a wrong draw, or 0.

    The hypothesis says that the next draw is wrong with some `chance`, and we say `ratio` times that. The capital is
    multiplied by our probability of what happens, over the hypothesis's. The ratio is learnt from the earlier draws.
    """
    drawn, found = np.arange(len(wrong)), wrong.cumsum() - wrong
    chance = np.clip((errors - found) / (size - drawn), 0, 1 - 1e-12)
    ratio = np.minimum((found + FIRST_RATIO * PRIOR_ERRORS) / ((1 - precision) * drawn + PRIOR_ERRORS), MOST_RATIO)
    return np.cumsum(wrong * np.log(ratio) + (1 - wrong) * np.log((1 - ratio * chance) / (1 - chance)))
