"""How common each class is in the pool, which neither paper asks.

Self-training on vectors centred on the pool drifts toward equal classes. On a 90:10 pool that is ruinous.
"""

from functools import lru_cache
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import one_hot

NEAR, FAR = 0.1, 0.7  # two beliefs about how far a share lies from its prior, as multiples of 1 / C
LEAST_SHARE = 0.1  # as such a multiple too: a class that has labels is never ruled out
SHIFTS = 10  # rounds of shifting the logits, which bring their mean within 0.001 of the shares
LEAST_VARIANCE = 0.02  # of the logits, over their squared lead. It keeps a handful of texts from looking certain


def class_means(vectors: Tensor, labels: Tensor) -> Tensor:
    members = one_hot(labels).to(vectors.dtype)
    return members.T @ vectors / members.sum(0)[:, None]


@lru_cache(maxsize=2)
def contrasts(classes: int) -> Tensor:
    """An orthonormal basis (C, C - 1) of the moves that keep a sum over the classes the same."""
    return torch.linalg.svd(torch.eye(classes).double() - 1 / classes).U[:, :-1]


def shift_to_shares(logits: Tensor, shares: Tensor) -> Tensor:
    """What to add to each class's logits (n, C), so that the mean of their softmax is near `shares`."""
    shift = shares.log()
    for _ in range(SHIFTS):
        shift = shift + (shares * len(logits) / ((logits + shift).softmax(1).sum(0) + 1e-8)).log()
    return shift


def with_shares(logits: Tensor, shares: Tensor) -> Tensor:
    """Probabilities (n, C) whose mean is near `shares`."""
    return (logits + shift_to_shares(logits, shares)).softmax(1)


def estimate_shares(labelled: Tensor, labels: Tensor, pool: Tensor, pool_mean: Tensor) -> Tensor:
    """The shares (C,) that mix the labelled class means into the pool's mean.

    That is a linear equation, with noise from the few labels. Labels that were drawn at random have the pool's shares,
    and labels that were picked by hand say nothing of them. So the equation is solved under Gaussian priors around the
    labels' shares and around equal ones, a narrow and a wide one each, and the answers are averaged by their evidence.
    """
    counts = labels.bincount().double()
    classes = len(counts)
    if len(pool) < 2 * classes or counts.max() < 2:
        return (counts / counts.sum()).float()
    x = (labelled - pool_mean).double()
    means, lengths = class_means(x, labels), x.square().sum(1, keepdim=True)
    scores = x @ means.T
    left_out = (scores * counts - lengths) / (counts - 1)  # no text is scored against itself
    within = (x - means[labels]).square().sum() / (len(x) - classes)
    left_out = left_out.where(counts > 1, lengths - within)  # a class's only text is taken to stray as far as others do
    scores = torch.where(one_hot(labels).bool(), left_out, scores)

    axes = contrasts(classes)
    by_class = class_means(scores, labels) @ axes
    residuals = scores @ axes - by_class[labels]
    in_pool = torch.atleast_2d(((pool - pool_mean).double() @ (means.T @ axes)).T.cov())
    spread = (residuals.T @ residuals + classes / 2 * in_pool) / len(x)  # the pool lends the labels some stability
    spread += (1e-9 * spread.trace() + 1e-30) * torch.eye(classes - 1)
    effect = axes.T @ by_class

    answers, evidence = [], []
    for prior, width in product((counts / counts.sum(), torch.ones_like(counts) / classes), (NEAR, FAR)):
        noise, gap = spread * ((prior.square() / counts).sum() + 1 / len(pool)), -prior @ by_class
        covariance = noise + (width / classes) ** 2 * effect.T @ effect
        solved = torch.linalg.solve(covariance, gap)
        answers.append(prior + (width / classes) ** 2 * axes @ (effect @ solved))
        evidence.append(-(gap @ solved + covariance.logdet()) / 2)
    shares = (torch.stack(evidence).softmax(0) @ torch.stack(answers)).clamp(min=LEAST_SHARE / classes)
    return (shares / shares.sum()).float()


def sharpness(logits: Tensor) -> Tensor:
    """The factor that turns a regularised head's timid logits (n, C) into log-likelihoods, so shares can be added.

    If each class's logits are Gaussian, with a lead of `a` for that class and variance `v`, the factor is a / v.
    """
    classes = logits.shape[1]
    centred = logits - logits.mean(1, keepdim=True)
    leads = one_hot(logits.argmax(1), classes) - 1 / classes
    lead = (centred * leads).sum() / leads.square().sum()
    variance = (centred - lead * leads).square().sum() / (len(logits) * (classes - 1))
    return lead / (variance + LEAST_VARIANCE * lead**2 + 1e-12)
