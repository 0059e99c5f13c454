"""The rules that turn a paired interval, and its control, into a verdict on a paper's claim.

A control asks whether the experiment could have shown the claim. The controls' limits were fixed before the runs.
"""

import math
from typing import NamedTuple

from scipy import stats

from fewlabel.report.stats import Difference

MARGIN = 1.0  # points: what "no difference" means
AMPLE_ROOM = 4.0  # points: many times the width of our intervals, so that any sizeable gain could show
REAL_WEIGHT = 0.1  # the least mean weight at which a pool's known images still count as switched on
MOST_SEEDS = 1000
# A part of CEST has acted if, on average over the iterations, it reaches these.
CLIPPED = 0.01  # the share of pseudo-labels on which PHCE differs from cross-entropy
MOVED = 0.05  # the share of the draw's probability that BALD moves away from a uniform draw
OF_THE_LOSS = 0.05  # the contrastive term's share
HELD, NOT_HELD, OPEN, NOT_TESTED = "held", "not held", "too few runs to tell", "not tested"


class Control(NamedTuple):
    passed: bool
    finding: str


NOT_MEASURED = Control(False, "The stored runs did not measure whether this part acted")


def all_of(*controls: Control) -> Control:
    """If some fail, the finding is theirs alone."""
    failed = [each for each in controls if not each.passed]
    return Control(not failed, ". ".join(each.finding for each in failed or controls))


def pool_gains(gain: Difference, method: str) -> Control:
    """For any claim of CEST's: the set-up must show the effect that nobody doubts."""
    return Control(gain.low > 0, f"{method} gains {gain} on the few labels (needed: clear of 0)")


def acted(measured: float, needed: float, what: str) -> Control:
    """For a claim about a part. `what` says what was measured, with {} for the share."""
    if math.isnan(measured):
        return NOT_MEASURED
    return Control(measured >= needed, f"{what.format(f'{measured:.1%}')} (needed: {needed:.0%})")


def fewer_wrong_edges(saved: Difference) -> Control:
    """For the reliable sub-graph: it must have fewer wrong edges than the whole graph."""
    if not saved.pairs:
        return NOT_MEASURED
    return Control(saved.low > 0, f"The sub-graph's share of wrong edges is lower by {saved} points")


def room(gap: Difference, published: float) -> Control:
    """For a gain over a baseline: all labels must lead that baseline by the published effect, kept within 1 to 4."""
    needed = min(max(published, MARGIN), AMPLE_ROOM)
    return Control(gap.mean >= needed, f"All labels lead the baseline by {gap.mean:.1f} (needed: {needed:.1f})")


def unsteadiness(drops: Difference) -> Control:
    """For steadying the iterations: without the remedy they must lose a point along the way."""
    return Control(drops.mean >= MARGIN, f"Without it the iterations drop by {drops.mean:.1f} (needed: {MARGIN:.1f})")


def pure_pool_helps(gain: Difference) -> Control:
    """For a harm: a method that gains nothing from a pure pool does not use its pool as the paper's did."""
    return Control(gain.low > 0, f"A pure pool gains {gain} on none (needed: clear of 0)")


def harm_to_repair(harm: Difference, tie: bool) -> Control:
    """For the weights. To "equal a pure pool" means something only if the unweighted dirty pool misses the margin."""
    needed = MARGIN if tie else 0
    return Control(harm.low > needed, f"The harm is {harm} (needed: clear of {needed:g})")


def pool_stays_on(known_weight: float) -> Control:
    return Control(known_weight >= REAL_WEIGHT, f"Known images weigh {known_weight:.2f} (needed: {REAL_WEIGHT:.2f})")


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


def verdict(effect: Difference, published: float | None, control: Control, tie: bool = False) -> tuple[str, str]:
    """The verdict, and how to read it."""
    if not control.passed:
        return NOT_TESTED, "its control failed"
    found = claimed_tie(effect) if tie else claimed_gain(effect, published)
    if found == OPEN:
        seeds = seeds_to_settle(effect, published, tie)
        return found, f"about {seeds} seeds would settle it" if seeds else f"{MOST_SEEDS:,} seeds may not settle it"
    if tie:
        return found, f"{'within' if found == HELD else 'beyond'} {MARGIN:g} point"
    if effect.high < 0:
        return found, "the reverse"
    if published is None:
        return found, "the paper gives no size"
    if found == HELD:
        return found, "smaller than published" if effect.high < published else "as large as published"
    if effect.high >= min(published / 2, MARGIN):
        return found, "smaller than published, if there at all"
    return found, "no effect" if effect.low > -MARGIN else "no gain, and perhaps a loss"


def seeds_to_settle(effect: Difference, published: float | None, tie: bool = False) -> int | None:
    """The fewest seeds at which this mean and spread would give a verdict."""
    if effect.pairs < 2:
        return None
    deviation = (effect.high - effect.mean) * math.sqrt(effect.pairs) / stats.t.ppf(0.975, effect.pairs - 1)
    for seeds in range(effect.pairs + 1, MOST_SEEDS + 1):
        half = stats.t.ppf(0.975, seeds - 1) * deviation / math.sqrt(seeds)
        narrower = Difference(effect.mean, effect.mean - half, effect.mean + half, seeds)
        if (claimed_tie(narrower) if tie else claimed_gain(narrower, published)) != OPEN:
            return seeds
    return None
