"""What a fitted model can teach its encoder: its surer guesses about the texts, and where each class lies."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.refine.shares import class_means
from fewlabel.refine.vector_model import VectorModel
from fewlabel.runtime.batching import in_blocks

SURER = 0.7  # the share of each class's guesses that may teach


class Lesson(NamedTuple):
    rows: Tensor  # in the order in which they teach
    guesses: Tensor  # for each of those, a row of `directions`
    centre: Tensor  # (width,)
    directions: Tensor  # (classes, width): unit vectors


def surer_rows(confidence: Tensor, guesses: Tensor) -> Tensor:
    """Class by class, or the easy classes would crowd the others out."""
    order = confidence.argsort(descending=True, stable=True)
    members = [order[guesses[order] == each] for each in guesses.unique()]
    return torch.cat([rows[: max(round(SURER * len(rows)), 1)] for rows in members])


@torch.no_grad()
def lesson(model: VectorModel, vectors: Tensor, count: int) -> Lesson:
    """`count` texts, drawn so that each guessed class is as likely as any other."""
    confidence, guesses = in_blocks(lambda block: tuple(model(block).log_softmax(1).max(1)), vectors)
    rows = surer_rows(confidence, guesses)
    classes = guesses[rows].unique(return_inverse=True)[1]
    means = class_means(normalize(vectors[rows, 0] - model.centre), classes)
    drawn = torch.multinomial(1 / classes.bincount()[classes], count, replacement=True)
    return Lesson(rows[drawn], classes[drawn], model.centre, normalize(means - means.mean(0)))
