"""Guards against a pool that does harm: it holds other kinds of text, costs held-out labels, or tilts the shares."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.refine.shares import class_means

LEAST_KINDRED = 0.15  # a pool is foreign if a smaller share of it is like the labelled texts
LEAST_KINDRED_UNTESTED = 0.5  # in its place if each class has one label, so that none can be held out
# What we expect a pool to add to the accuracy. It helps where classes are clusters, and those are easy to tell apart:
SKILLS, GAINS, GAIN_SPREAD = (0.2, 0.6), (-0.02, 0.03), 0.02  # so it rises with the skill, from 0 at chance to 1
USUAL_SKILL, PRIOR_LABELS = 0.7, 8  # what we take that skill to be before any label, and how many labels that is worth
NEIGHBOURS, LEAST_RANK = 5, 0.3  # for `density_rank`. With five labels, that also gives up one sound pool in fifteen
FEW_LABELS = 10  # with fewer in all, held-out labels cannot show that the shares have drifted
CLEAR_LOSS = 2.5  # standard errors, at which a loss is believed whatever we expected


def is_foreign(labelled: Tensor, labels: Tensor, pool: Tensor) -> bool:
    """Whether nearly all of the pool lies beyond every class, on the line from the labelled texts' mean to its own.

    Of texts that are like a class, half would lie on the near side of that class's mean. Vectors are (rows, width).
    """
    mean = pool[::2].mean(0)  # the other half is measured
    labelled, pool = labelled - mean, pool[1::2] - mean
    lines = normalize(labelled.sum(0) - labelled)  # a text is measured along a line that it has no part in
    farthest = class_means((labelled * lines).sum(1, keepdim=True), labels).min()
    nearer = int((pool @ normalize(labelled.sum(0), dim=0) >= farthest).sum())
    return 2 * (nearer + 1) / (len(pool) + 1) < (
        LEAST_KINDRED if labels.bincount().max() > 1 else LEAST_KINDRED_UNTESTED
    )


def density_rank(labelled: Tensor, pool: Tensor) -> float:
    """The share of the pool's texts whose neighbours are more distant than a labelled text's are, on average.

    It is about 0.5 if the labelled texts are like the pool's. Unlike `is_foreign`, it sees a pool of kindred classes.
    """
    labelled, pool = (normalize(each - pool.mean(0)) for each in (labelled, pool))
    own = (pool @ pool.T).fill_diagonal_(-1).topk(NEIGHBOURS).values.mean(1)
    theirs = (labelled @ pool.T).topk(NEIGHBOURS).values.mean(1)
    return float((own <= theirs[:, None]).float().mean())


def shares_near_the_labels(ours: Tensor, plain: Tensor, labels: Tensor) -> Tensor:
    """The shares of our guesses, kept between those of the labels and those that the labels alone would guess."""
    classes = int(labels.max()) + 1
    ours, plain, labels = (each.bincount(minlength=classes) / len(each) for each in (ours, plain, labels))
    kept = ours.clamp(torch.minimum(plain, labels), torch.maximum(plain, labels)).clamp(min=0.01)
    return kept / kept.sum()


def costs_accuracy(ours_right: Tensor, plain_right: Tensor, weights: Tensor, classes: int) -> bool:
    """From which held-out labels each side got right. A small loss on few labels does not outweigh an expected gain."""
    count = len(weights)
    if not count:
        return False
    gains = weights / weights.sum() * (ours_right.float() - plain_right.float())
    gain, variance = gains.sum(), gains.square().sum() + 2 / count**2  # as if two more had gone either way
    skill = (max(float(each.float().mean()) for each in (ours_right, plain_right)) * classes - 1) / (classes - 1)
    expected = np.interp((count * skill + PRIOR_LABELS * USUAL_SKILL) / (count + PRIOR_LABELS), SKILLS, GAINS)
    is_likely = gain / variance + expected / GAIN_SPREAD**2 < 0
    return bool(is_likely or gain < -CLEAR_LOSS * variance.sqrt())
