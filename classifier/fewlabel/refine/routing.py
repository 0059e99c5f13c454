"""Which predictions may be used without a look, if a share `precision` of them is to be right and nobody audits them.

Labels of the known classes cannot show how many texts belong to none. They can only give a sign of such texts: the pool
lies farther from the classes than the labelled texts do, or a batch lies farther than the pool. Then nothing is
accepted. Otherwise the surest texts are, but for the farthest, among which other classes could hide.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fewlabel.refine.shares import class_means

LEAST_LABELS = 15  # held out, for any promise
LEVELS = 200  # quantiles that are kept of the fit's texts
POOL_SIGN, BATCH_SIGN = 2, 2.5  # the standard errors at which an excess of surprise is a sign of other classes
MOST_TEXTS = 500  # that count toward a standard error, or the slightest drift of a large file would be a sign
PRIOR_TEXTS = 20  # a batch is judged as if so many usual texts were added to it
CUT, LEAST_CUT = 1.5, 0.02  # the share of the farthest texts that is left out: for each unit of excess, and at least


class Routing(NamedTuple):
    """What a model accepts of texts like its pool's."""

    threshold: float = np.inf  # the least confidence; infinite if none is enough
    share: float = 0.0  # that it accepts, roughly


def labels_needed(precision: float) -> float:
    """After n labels, all of them right, the next may still be wrong with a chance of 1 / (n + 1)."""
    return max(math.ceil(precision / (1 - precision) - 1e-9), LEAST_LABELS) if precision < 1 else math.inf


def surprise(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Minus the log of the share of the sorted `usual` above each value. Usual values have a mean and variance of 1."""
    below = (usual.searchsorted(values, "left") + usual.searchsorted(values, "right")) / 2
    return -np.log(1 - (below + 0.5) / (len(usual) + 1))


def surest(chances: np.ndarray, precision: float) -> np.ndarray:
    """A mask of the most texts whose mean chance of being right reaches `precision`. Copies share their fate."""
    ordered = -np.sort(-chances)
    is_enough = ordered.cumsum() >= precision * np.arange(1, len(chances) + 1)
    return chances > ordered[~is_enough].max(initial=0.5)


def _error(*counts: float) -> float:
    return math.sqrt(sum(1 / min(count, MOST_TEXTS) for count in counts))


def _distance(vectors: Tensor, means: Tensor, noise: Tensor) -> np.ndarray:
    """Squared, from each unit vector to the nearest class. Unlike `novelty`, it owes nothing to the pool."""
    return (torch.cdist(normalize(vectors.double()), means).square() - noise).amin(1).numpy()


class Reference(NamedTuple):
    """What the fit's texts are like.

    A batch has each text's `confidence`, `cautious` confidence and `distance`, which is infinite if it is unreadable.
    """

    means: Tensor  # (C, width), of each class's labelled unit vectors
    noise: Tensor  # (C,): what the error of each mean adds to a squared distance from it
    usual: Tensor  # (3, LEVELS): the quantiles of confidence, of cautious confidence and of distance
    caution: Tensor  # the factor from the model's logits to the flattest that the held-out labels leave plausible
    excess: Tensor  # of the fit's mean surprise over that of its labelled texts; NaN if it is unknown
    counts: Tensor  # of those labelled texts, and of all

    @classmethod
    def of(
        cls, labelled: Tensor, labels: Tensor, is_sample: Tensor, pool: Tensor, logits: Tensor, caution: float
    ) -> "Reference":
        """From vectors (n, width), and the logits of texts that the model had no label for."""
        units, sizes = normalize(labelled.double()), labels.bincount()
        means, own = class_means(units, labels), one_hot(labels).bool()
        squares = torch.cdist(units, means).square()
        variance = squares[own].sum() / max(len(labels) - len(sizes), 1)

        # A labelled text is measured as any other would be: against a mean of its class that it has no part in.
        left_out = squares * (sizes / (sizes - 1)).square() - variance / (sizes - 1)
        theirs = left_out.where(own, squares - variance / sizes).amin(1)[is_sample & (sizes[labels] > 1)].numpy()
        distances = np.concatenate([theirs, _distance(pool, means, variance / sizes)])
        confidences = [(factor * logits.double()).softmax(1).amax(1).numpy() for factor in (1, caution)]
        levels = (np.arange(LEVELS) + 0.5) / LEVELS
        usual = np.stack([np.quantile(each if len(each) else 0, levels) for each in (*confidences, distances)])
        excess = 1 - surprise(theirs, usual[2]).mean() if len(theirs) else np.nan
        counts = max(len(theirs), 1), max(len(distances), 1)
        return cls(means, variance / sizes, *map(torch.tensor, (usual, caution, float(excess), counts)))

    def measure(self, vectors: Tensor, logits: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each text's cautious confidence, and its distance."""
        return (self.caution * logits).softmax(1).amax(1).numpy(), _distance(vectors, self.means, self.noise)

    def ranked(self, batch: np.recarray) -> np.ndarray:
        """The readable rows, from the safest down: by the sum of the surprises at their distance and their doubt."""
        confidence, _, distance = self.usual.numpy()
        odd = surprise(batch.distance, distance) + surprise(-batch.confidence, -confidence[::-1])
        order = np.lexsort((-batch.confidence, odd))
        return order[np.isfinite(batch.distance[order])]

    def _excess_of(self, batch: np.recarray) -> float:
        """Of a batch's mean surprise over the fit's."""
        surprises = surprise(batch.distance[np.isfinite(batch.distance)], self.usual[2].numpy())
        return float((surprises - 1).sum() / (len(surprises) + PRIOR_TEXTS))

    def pool_has_sign(self) -> bool:
        return bool(self.excess > POOL_SIGN * _error(float(self.counts[0])))

    def batch_has_sign(self, batch: np.recarray) -> bool:
        return self._excess_of(batch) > BATCH_SIGN * _error(len(batch), float(self.counts[1]))

    def cut(self, batch_excess: float = 0) -> float:
        """The share of usual texts that is left out. It grows with the excess over the labels, and with its error."""
        return max(LEAST_CUT, CUT * (float(self.excess) + batch_excess + _error(float(self.counts[0])) / 2))

    def select(self, batch: np.recarray, precision: float) -> np.ndarray:
        """A mask of the texts that are accepted if there is no sign."""
        farther = np.exp(-surprise(batch.distance, self.usual[2].numpy()))
        return surest(batch.cautious, precision) & (farther > self.cut(self._excess_of(batch)))

    def routing(self, precision: float) -> Routing:
        confidence, cautious, _ = self.usual.numpy()
        sure = surest(cautious, precision)
        return Routing(float(confidence[sure].min(initial=np.inf)), float(sure.mean() * max(1 - self.cut(), 0)))
