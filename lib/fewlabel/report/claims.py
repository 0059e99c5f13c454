"""The rule that turns a paired interval into a verdict on a paper's claim."""

from fewlabel.report.stats import Difference

MARGIN = 1.0  # points: what "no difference" means
HELD, NOT_HELD, OPEN = "held", "not held", "too few runs to tell"


def claimed_gain(effect: Difference, published: float | None) -> str:
    """Held if the interval lies above 0. Otherwise not held if it also rules out the published effect."""
    if effect.pairs < 2:
        return OPEN
    if effect.low > 0:
        return HELD
    return NOT_HELD if effect.high <= 0 or (published is not None and effect.high < published) else OPEN


def claimed_tie(effect: Difference) -> str:
    """Held only if the whole interval lies within the margin, and not held only if it all lies outside."""
    if effect.pairs < 2:
        return OPEN
    if effect.low >= -MARGIN and effect.high <= MARGIN:
        return HELD
    return NOT_HELD if effect.low > MARGIN or effect.high < -MARGIN else OPEN
