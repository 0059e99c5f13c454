"""The rules that turn a paired interval into a verdict on a paper's claim.

An effect that we find needs no further proof. A failure to find one counts only with a control, which shows that the
experiment could have seen it. These rules were revised after a pilot of five seeds. They and the numbers of seeds
were fixed before the runs that follow that pilot.
"""

import math
from typing import NamedTuple

from fewlabel.report.stats import Difference

MARGIN = 1.0  # points: what "no difference" means
REAL_WEIGHT = 0.1  # the least mean weight at which a pool's known images still count as switched on
# A part of CEST has acted if, on average over the iterations, it reaches these.
CLIPPED = 0.01  # the share of pseudo-labels on which PHCE differs from cross-entropy
MOVED = 0.05  # the share of the draw's probability that BALD moves away from a uniform draw
OF_THE_LOSS = 0.05  # the contrastive term's share
HELD, NOT_HELD, OPEN, NEEDS_A_GPU = "held", "not held", "open", "needs a GPU"


class Control(NamedTuple):
    passed: bool
    finding: str


NOT_MEASURED = Control(False, "The stored runs did not measure whether this part had any effect")
AUTHORS_SIZE = Control(True, "These runs have the authors' size and settings, and need no control")


def all_of(*controls: Control) -> Control:
    """If some fail, the finding is theirs alone."""
    failed = [each for each in controls if not each.passed]
    return Control(not failed, ". ".join(each.finding for each in failed or controls))


def above(effect: Difference, what: str, least: float = 0) -> Control:
    """The whole interval must lie above `least`. `what` says what was compared, with {} for the effect."""
    if not effect.pairs:
        return Control(False, what.format("an amount that was not measured"))
    return Control(effect.low > least, f"{what.format(effect)} (needed: above {least:g})")


def reaches(measured: float, needed: float, what: str) -> Control:
    """`what` says what was measured, with {} for the share."""
    if math.isnan(measured):
        return NOT_MEASURED
    return Control(measured >= needed, f"{what.format(f'{measured:.1%}')} (needed: {needed:.0%})")


def claimed_gain(effect: Difference, published: float | None, control: Control) -> tuple[str, str]:
    """The verdict on a claim that one method beats another, and its reason."""
    if effect.pairs < 2:
        return OPEN, "one seed gives no interval"
    if effect.low > 0:
        return HELD, "smaller than published" if published is not None and effect.high < published else ""
    if effect.high > 0 and (published is None or effect.high >= published):
        return OPEN, "the interval includes both zero and " + (
            "a gain" if published is None else "the published effect"
        )
    if not control.passed:
        return OPEN, "its control failed"
    return NOT_HELD, "we find the reverse" if effect.high < 0 else "the interval rules out the published effect"


def claimed_tie(effect: Difference, published: float | None, control: Control) -> tuple[str, str]:
    """The same for a claim of no difference. There it is the tie that needs a control, and a difference needs none."""
    if effect.pairs < 2:
        return OPEN, "one seed gives no interval"
    if not any(effect.low <= value <= effect.high for value in (0, published or 0)):
        return NOT_HELD, "the interval rules out both zero and the published difference"
    if effect.low < -MARGIN or effect.high > MARGIN:
        return OPEN, f"the interval allows a difference of more than {MARGIN:g} point"
    return (HELD, f"within {MARGIN:g} point") if control.passed else (OPEN, "its control failed")
