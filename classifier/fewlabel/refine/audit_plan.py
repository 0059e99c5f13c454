"""Which rows an audit should label next, and how many. A poor plan wastes labels, but cannot add to the risk."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fewlabel.refine.audit import Audit, Group
from fewlabel.refine.betting import log_capital, too_many

# These were chosen on hidden labels of training texts, with seeds from 100.
PRIOR_ERRORS = 2  # the model's own estimate of its errors weighs as much as so many that were found,
PRIOR_LABELS = 100  # and within one group, as much as so many labels
HORIZON = 20  # a plan looks so many first samples ahead


class Plan(NamedTuple):
    rows: list[int]  # to label next; none if more labels are not worth the work
    size: int  # of the group that they aim to confirm


class Option(NamedTuple):
    size: int  # of a group
    cost: int  # the further labels that it is expected to take


def first_sample(precision: float) -> int:
    """100 rows for a precision of 0.95: at just that precision, they would show five errors."""
    return math.ceil(5 / max(1 - precision, 1e-9) - 1e-6)


def _unlabelled(audit: Audit, size: int, wrong: np.ndarray) -> np.ndarray:
    draws = audit.draws(size)
    return draws[np.isnan(wrong[draws])]


def _passing_turn(audit: Audit, size: int, risk: float, wrong: np.ndarray, scale: float, luck: float) -> float:
    """How far the shuffled order must be labelled for a group to pass, if its errors come at their expected rate.

    `scale` multiplies the rate that the model expects, and `luck` lowers the result by so many standard errors.
    """
    draws, sample = audit.draws(size), wrong[audit.sample(size, wrong)]
    errors = sample.sum() + PRIOR_LABELS * scale * (1 - audit.safety[draws]).mean()
    rate = np.clip((errors - luck * math.sqrt(errors)) / (len(sample) + PRIOR_LABELS), 0, 1)
    expected = np.nan_to_num(wrong[draws[: len(sample) + HORIZON * first_sample(audit.precision)]], nan=rate)
    passes = log_capital(expected, size, too_many(size, audit.precision), audit.precision) >= -math.log(risk)
    return float(audit.turns[draws[passes.argmax()]]) if passes.any() else math.inf


def _options(audit: Audit, groups: list[Group], wrong: np.ndarray, luck: float) -> Iterator[Option]:
    """The groups within reach. Each must wait for all before it, back to one that starts with a share of the risk."""
    scale = (np.nansum(wrong) + PRIOR_ERRORS) / ((1 - audit.safety[~np.isnan(wrong)]).sum() + PRIOR_ERRORS)
    for place, start in enumerate(groups):
        if not audit.shares[start.size]:
            continue
        risk, turn = start.risk - audit.shares[start.size], 0.0
        for size, _, _ in groups[place:]:
            risk += audit.shares[size]
            turn = max(turn, _passing_turn(audit, size, risk, wrong, scale, luck))
            if turn == math.inf:
                break
            yield Option(size, int(np.count_nonzero(audit.turns[_unlabelled(audit, size, wrong)] <= turn)))


def plan(audit: Audit, wrong: np.ndarray, count: int | None = None) -> Plan:
    """The next draws of the group that promises the most rows for each label.

    Up to two first samples, any gain is worth its labels. After that, each label must gain more than one row. An audit
    that has confirmed nothing is given up only if some luck would not help it either. Without a `count`, the plan asks
    for what its group needs: at least half a first sample, and at most as many as there are labels.
    """
    groups, labelled = list(audit.groups(wrong)), int(np.count_nonzero(~np.isnan(wrong)))
    confirmed = max((group.size for group in groups if group.is_confirmed), default=0)
    first = first_sample(audit.precision)

    def worthwhile(luck: float) -> list[Option]:
        larger = [each for each in _options(audit, groups, wrong, luck) if each.size > confirmed]
        return [each for each in larger if 0 < each.cost <= max(each.size - confirmed, 2 * first - labelled)]

    options = worthwhile(luck=0) or ([] if confirmed else worthwhile(luck=1))
    if labelled and not (options or count):
        return Plan([], confirmed)
    start = Option(max(confirmed, max(audit.shares, key=audit.shares.__getitem__)), 0)
    best = max(options, key=lambda each: (each.size - confirmed) / max(each.cost, count or first), default=start)
    count = count or (min(max(best.cost, math.ceil(first / 2)), max(labelled, first)) if labelled else first)
    for size in (size for size in audit.shares if size >= best.size):  # a small group may run out of rows
        if len(rows := _unlabelled(audit, size, wrong)) >= count:
            break
    return Plan(sorted(rows[:count].tolist()), size)


def rehearsal(audit: Audit, truth: np.ndarray, most: float = math.inf) -> Iterator[np.ndarray]:
    """`wrong` after each sheet, if someone follows the plan for up to `most` labels. `truth` is true for an error."""
    wrong = np.full(len(truth), np.nan)
    while (left := most - np.count_nonzero(~np.isnan(wrong))) and (rows := plan(audit, wrong).rows):
        rows = rows if len(rows) <= left else plan(audit, wrong, int(left)).rows
        wrong = wrong.copy()
        wrong[rows] = truth[rows]
        yield wrong
