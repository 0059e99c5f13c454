"""Testing a fit on its own labels: which are held out together, and what was made of each."""

from typing import NamedTuple

import torch
from torch import Tensor

from fewlabel.refine.calibration import slipped

FOLDS = 5
LEAST_SLIP = 0.05  # the share of wrong labels that we allow for when we look for them


def doubt(own: Tensor, classes: int, slip: float = LEAST_SLIP) -> Tensor:
    """Bayes' rule: the probability that a label is wrong, if the model gives its class the chance `own`."""
    return 1 - (1 - slip) * own / slipped(own, slip, classes)


class HeldOut(NamedTuple):
    """For each labelled row, what a fit without it said."""

    labels: Tensor
    guesses: Tensor
    plain_guesses: Tensor  # of the labels alone
    confidence: Tensor
    doubt: Tensor  # the probability that its label is wrong; NaN if it was never held out
    tested: Tensor  # whether it counts toward the accuracy

    @classmethod
    def of(cls, logits: Tensor, plain: Tensor, labels: Tensor, tested: Tensor, slip: float) -> "HeldOut":
        chances = logits.softmax(1)
        doubts = doubt(chances.gather(1, labels[:, None])[:, 0], logits.shape[1], max(slip, LEAST_SLIP))
        return cls(labels, logits.argmax(1), plain.argmax(1), chances.amax(1), doubts, tested)


def folds(labelled: Tensor, labels: Tensor, given: Tensor) -> list[Tensor]:
    """A mask for each fold. Only `given` rows are held out, copies of a text share a fold, and no class loses its last.

    Each class's texts are dealt to the folds in turn.
    """
    same = labelled[:, 0].unique(dim=0, return_inverse=True)[1]
    fold_of, turn = torch.full((len(labels),), -1), 0
    for label in labels.unique():
        texts = same[labels == label].unique()
        texts = texts[torch.randperm(len(texts))]
        fold_of[texts] = (turn + torch.arange(len(texts))) % FOLDS
        turn += len(texts)
    masks = []
    for fold in range(FOLDS):
        held = (fold_of[same] == fold) & given
        emptied = labels[~held].bincount(minlength=int(labels.max()) + 1) == 0
        masks.append(held & ~torch.isin(same, same[emptied[labels]]))
    return [held for held in masks if held.any()]
