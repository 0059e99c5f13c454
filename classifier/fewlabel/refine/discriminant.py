"""A linear discriminant, fitted to the pool's guessed classes in closed form, round after round.

CEST's head needs a strong weight decay to learn from few labels, and so reads little but the class means. Thousands
of guesses allow more: to discount the directions in which texts vary within a class.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fewlabel.refine.shares import contrasts, sharpness, with_shares
from fewlabel.refine.spreading import Spreading

LABEL_WEIGHT = 5.0  # a labelled text counts as this many unlabelled ones
RIDGES = 5.0, 0.7  # in the first and the last round, as multiples of the mean variance of a coordinate
HELD, FREE = 7, 5  # rounds in which the class shares are held at their first estimate, and then follow the guesses
NEIGHBOURS, FLOW, MIXINGS = 5, 0.5, 5  # a text's scores are mixed with its neighbours', half and half, so many times
SMALL_POOL = 200  # at this many texts the ridge is doubled, since few texts give a noisy covariance
TEXTS_A_PAIR, WIDTH_A_CLASS = 0.2, 3  # the least, for each pair of classes and each class, to learn a covariance
PRIOR_TEXTS = 5  # for each class: what the first estimate of the shares is worth beside the guesses


class Affine(NamedTuple):
    weight: Tensor  # (inputs, outputs)
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Ridge:
    """Weighted ridge regression on the rows `x`, for any targets and any penalty at the cost of two products."""

    def __init__(self, x: Tensor, weights: Tensor) -> None:
        self.weights, self.mean = weights[:, None], weights @ x / weights.sum()
        scaled = (x - self.mean) * self.weights.sqrt()
        if len(x) < x.shape[1]:
            _, roots, axes = torch.linalg.svd(scaled, full_matrices=False)
            self.variances, self.axes = roots.square(), axes.T
        else:
            self.variances, self.axes = torch.linalg.eigh(scaled.T @ scaled)
        self.x = (x - self.mean) @ self.axes
        self.squares = self.x.square()

    def _solve(self, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
        gains = 1 / (self.variances + penalty)
        return gains, gains[:, None] * (self.x.T @ (self.weights * targets))

    def fit(self, targets: Tensor, penalty: float) -> Affine:
        """For targets (n, outputs) whose weighted mean is 0."""
        weight = self.axes @ self._solve(targets, penalty)[1]
        return Affine(weight, -self.mean @ weight)

    def left_out(self, targets: Tensor, penalty: float) -> Tensor:
        """What a fit to the other rows gives for each row, so that no guess confirms itself."""
        gains, weight = self._solve(targets, penalty)
        leverage = self.weights * (self.squares @ gains)[:, None]
        return (self.x @ weight - leverage * targets) / (1 - leverage).clamp(min=1e-3)


def gaussian_classes(scores: Tensor, members: Tensor) -> Affine:
    """Scores to log-likelihoods, up to a constant, if the classes are Gaussian and share a covariance.

    `members` (n, C) says how much each row counts toward each class.
    """
    scores, members = scores.double(), members.double()
    sizes = members.sum(0)
    means = members.T @ scores / sizes[:, None]
    total = (scores.T * members.sum(1)) @ scores
    within = total - (means.T * sizes) @ means + (1e-4 * total.diag().mean() + 1e-30) * torch.eye(len(total))
    weight = torch.linalg.solve(within / sizes.sum(), means.T)
    return Affine(weight.float(), -(means.T * weight).sum(0).float() / 2)


def round_classes(scores: Tensor, members: Tensor) -> Affine:
    """As `gaussian_classes`, if each class leads in its own score alone, and all scores vary alike.

    With many classes there are too few texts to learn more. A left-out score leans slightly away from its text's own
    guess, and a full covariance would learn to read the guess from that.
    """
    axes = contrasts(members.shape[1]).float()
    return Affine(sharpness(scores @ axes.T) * axes.T, torch.zeros(len(axes)))


class Found(NamedTuple):
    logits: Affine  # vectors to log-likelihoods, up to a constant
    shares: Tensor
    left_out: Tensor  # the log-likelihoods of each labelled text, from a fit to all the others


class Discriminant:
    """The costly part, a decomposition of the vectors, is done once and serves every fold of the labels."""

    def __init__(self, labelled: Tensor, weights: Tensor, pool: Tensor, placed: Tensor) -> None:
        """The labelled rows have `weights`. The pool's vectors as `placed` decide which texts are neighbours."""
        x, self.count = torch.cat([labelled, pool]), len(labelled)
        self.weights = torch.cat([LABEL_WEIGHT * weights, torch.ones(len(pool))])
        self.smooth = Spreading(placed, NEIGHBOURS, FLOW, MIXINGS)
        self.ridge = Ridge(x, self.weights)
        self.unit = float(self.ridge.variances.sum()) / x.shape[1] * (1 + SMALL_POOL / len(x)) + 1e-9

    def fit(self, known: Tensor, guesses: Tensor, shares: Tensor) -> Found:
        """`known` (n, C) is one-hot, or all 0 for a label that is held out. `guesses` (m, C) are where to start."""
        ridge, count, classes = self.ridge, self.count, len(shares)
        axes, prior = contrasts(classes).float(), PRIOR_TEXTS * classes * shares
        is_ample = len(self.weights) >= TEXTS_A_PAIR * classes**2 and len(ridge.mean) >= WIDTH_A_CLASS * classes
        reading = gaussian_classes if is_ample else round_classes

        def state(guesses: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            """How much each row counts toward each class, the regression's targets, and the class shares."""
            chances = torch.cat([known, guesses])
            members, sizes = chances * self.weights[:, None], guesses.sum(0) + prior
            return members, chances / members.sum(0) * members.sum() @ axes / classes, sizes / sizes.sum()

        first, last = RIDGES
        for turn in range(HELD + FREE):
            members, targets, found = state(guesses)
            scores = ridge.left_out(targets, self.unit * first * (last / first) ** (turn / (HELD + FREE - 1)))
            if turn >= HELD:  # before smoothing, which would favour a class of tight clusters
                guesses = (reading(scores, members)(scores[count:]) + found.log()).softmax(1)
                members, _, shares = state(guesses)
            scores[count:] = self.smooth(scores[count:])
            guesses = with_shares(reading(scores, members)(scores[count:]), shares)

        members, targets, shares = state(guesses)
        project, scores = ridge.fit(targets, self.unit * last), ridge.left_out(targets, self.unit * last)
        classify = reading(scores, members)
        return Found(Affine(project.weight @ classify.weight, classify(project.bias)), shares, classify(scores[:count]))
