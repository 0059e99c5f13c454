"""Steps 1 to 3: the teacher labels some of the pool, says how sure it is, and draws the student's set S."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import torch
from torch import Tensor

from fewlabel.cest import certainty
from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Draw, Selecting


class Guesses(NamedTuple):
    """What the teacher makes of some rows of the unlabelled pool."""

    rows: Tensor
    labels: Tensor  # the pseudo-labels
    probabilities: Tensor  # (n, C), with dropout off
    passes: Tensor  # (T, n, C), with dropout on


class Selection(NamedTuple):
    """The set S: rows of the unlabelled pool, each with its pseudo-label, reliability and loss weight."""

    rows: Tensor
    labels: Tensor
    reliability: Tensor
    weights: Tensor
    drawn_from: Guesses
    pool_weights: Tensor | None = None  # the second paper's, for every row of the pool. They also weigh the edges

    def take(self, places: Tensor) -> "Selection":
        rows, labels, reliability, weights, drawn_from, pool_weights = self
        return Selection(rows[places], labels[places], reliability[places], weights[places], drawn_from, pool_weights)


Sampler = Callable[[Guesses, int], Tensor]  # the guesses and the size of S, to the places of those that make up S


def draw(guesses: Guesses, size: int, settings: Draw) -> Tensor:
    """Step 3: the places, among the guesses, of those that make up S."""
    if settings.sampling == "threshold" and settings.threshold is not None:
        chances = certainty.confident(guesses.probabilities.amax(1), settings.threshold).float()
    elif settings.sampling == "uniform":
        chances = torch.ones(len(guesses.rows))
    else:
        chances = certainty.sampling_probabilities(certainty.bald(guesses.passes))
    if not settings.replacement or settings.sampling == "threshold":
        size = min(size, int(chances.count_nonzero()))
    if settings.by_class or settings.sampling == "bald_by_class":
        repeats = settings.repeats_small_class
        return certainty.sample_by_class(chances, guesses.labels, size, settings.replacement, repeats)
    return torch.multinomial(chances, size, settings.replacement)


def flip(labels: Tensor, classes: int, share: float) -> Tensor:
    """Move each label to another class, picked at random, with probability `share`, as for Figure 4."""
    others = (labels + torch.randint_like(labels, 1, classes)) % classes
    return torch.where(torch.rand(len(labels)) < share, others, labels)


def candidates(pool_size: int, among: Tensor, settings: Selecting) -> Tensor:
    """The rows that get a pseudo-label. If a draw from the whole pool has none `among` the open ones, those serve."""
    if settings.from_whole_pool:
        rows = torch.randperm(pool_size)[: settings.scored]
        if len(rows := rows[torch.isin(rows, among)]):
            return rows
    return among[torch.randperm(len(among))[: settings.scored]]


def annotate(
    teacher: TextModel,
    unlabelled: Inputs,
    settings: Selecting,
    sampler: Sampler | None = None,
    among: Tensor | None = None,
) -> Selection:
    """Pseudo-label some of the pool, or of its rows `among`; estimate the certainty of each label; and draw S."""
    # Step 1: pseudo-labels.
    among = torch.arange(len(unlabelled)) if among is None else among
    rows = candidates(len(unlabelled), among, settings)
    logits, _ = teacher.read(unlabelled[rows])
    labels, probabilities = logits.argmax(1), logits.softmax(1)

    # Step 2: how much the prediction changes from one pass with dropout to the next.
    passes = probabilities[None]  # for a method that would not read the costly passes
    if settings.passes:
        passes = certainty.mc_dropout(teacher, unlabelled[rows], settings.passes)

    # Step 3: the set S.
    guesses = Guesses(rows, labels, probabilities, passes)
    size = math.ceil(settings.selected_share * (len(rows) if settings.shrinks else settings.scored))
    drawn = sampler(guesses, size) if sampler else draw(guesses, size, cast(Draw, settings.draw))

    ones = torch.ones(len(rows))
    weights = certainty.variance_weights(passes, labels) if settings.variance_weights else ones
    reliability = ones if settings.equal_reliability else certainty.node_reliability(passes, labels)
    labels = flip(labels, teacher.head.classes, settings.label_noise)
    return Selection(rows, labels, reliability, weights, guesses).take(drawn)
