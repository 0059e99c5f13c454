"""The rules that turn a paired interval into a verdict on a paper's claim.

A significant effect counts by itself. A missing effect counts against a claim only if a control passes, that is, a
check that the experiment could have found the effect. These rules were revised after a pilot of five seeds. The rules
and the numbers of seeds were fixed before any later run.
"""

import math
from typing import NamedTuple

from fewlabel.report.stats import Difference

MARGIN = 1.0  # a difference of fewer points than this counts as "no difference"
REAL_WEIGHT = 0.1  # below this mean weight, the pool's images of known classes hardly take part in training
# A part of CEST counts as having had an effect on training if its mean over the iterations reaches these shares.
CLIPPED = 0.01  # the share of pseudo-labels on which PHCE differs from cross-entropy
MOVED = 0.05  # the share of the sampling probability that BALD moves, compared with uniform sampling
OF_THE_LOSS = 0.05  # the contrastive term's share of the loss
HELD, NOT_HELD, OPEN, NEEDS_A_GPU = "held", "not held", "open", "needs a GPU"


class Control(NamedTuple):
    passed: bool
    finding: str


NOT_MEASURED = Control(
    False, "The part being tested should affect training, but the stored runs did not record whether it does"
)
AUTHORS_SIZE = Control(True, "These runs have the authors' size and settings, and need no control")


def all_of(*controls: Control) -> Control:
    """Passes if every control does. If some fail, the finding names only those."""
    failed = [each for each in controls if not each.passed]
    return Control(not failed, ". ".join(each.finding for each in failed or controls))


def above(effect: Difference, what: str, least: float = 0) -> Control:
    """The whole interval must lie above `least`. `what` says which difference is expected."""
    if not effect.pairs:
        return Control(False, f"{what}, but the difference was not measured")
    return Control(effect.low > least, f"{what}: the difference is {effect}, and its interval must lie above {least:g}")


def reaches(measured: float, needed: float, what: str) -> Control:
    """`what` says what was measured, with {} for the share."""
    if math.isnan(measured):
        return NOT_MEASURED
    return Control(measured >= needed, f"{what.format(f'{measured:.1%}')}, and at least {needed:.0%} is required")


def claimed_gain(effect: Difference, published: float | None, control: Control) -> tuple[str, str]:
    """The verdict on a claim that one method beats another, and its reason."""
    if effect.pairs < 2:
        return OPEN, "one seed gives no interval"
    if effect.low > 0:
        return HELD, "our effect is smaller than published" if published is not None and effect.high < published else ""
    if effect.high > 0 and (published is None or effect.high >= published):
        also_fits = "a gain" if published is None else "the published effect"
        return OPEN, f"our interval includes both zero and {also_fits}"
    if not control.passed:
        return OPEN, "a control failed"
    return NOT_HELD, "we find the opposite effect" if effect.high < 0 else "our interval excludes the published effect"


def claimed_tie(effect: Difference, published: float | None, control: Control) -> tuple[str, str]:
    """The verdict on a claim of no difference. Here a tie needs a control, and a significant difference does not."""
    if effect.pairs < 2:
        return OPEN, "one seed gives no interval"
    if not any(effect.low <= value <= effect.high for value in (0, published or 0)):
        return NOT_HELD, "our interval excludes both zero and the published difference"
    if effect.low < -MARGIN or effect.high > MARGIN:
        return OPEN, f"our interval allows a difference of more than {MARGIN:g} point"
    return (HELD, f"the difference is within {MARGIN:g} point") if control.passed else (OPEN, "a control failed")
