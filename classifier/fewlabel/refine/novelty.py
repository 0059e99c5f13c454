"""Paper 2's idea for texts and pictures: how far a vector lies from the known classes, and which ones to set aside.

The paper measures straight to the nearest labelled example. But a novel class may lie close by, and still be cut off
from the known one by a gap in the pool. So the labels spread from neighbour to neighbour, and we see where they arrive.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from fewlabel.refine.held_out import folds
from fewlabel.refine.shares import class_means
from fewlabel.refine.spreading import label_spreading

# These were chosen on hidden labels of training texts and pictures, with seeds from 100.
ALLOWANCE = 1.5  # a class with n labels spreads 1 + ALLOWANCE / n times as much as one with very many
LEAST_ARRIVING = 0.04  # is added before a logarithm. If the labels spread evenly, about 1 arrives everywhere
REACH_WEIGHT = 0.4  # of that logarithm, beside a cosine
CLUSTERS = 64  # at the most,
CLUSTER_SIZE = 10  # and no smaller than this on average
ROUNDS = 8  # of k-means. Rough clusters serve as well as settled ones
CLUSTER_FOCUS = 15  # a text belongs to clusters by the softmax of this times its cosines
LEAST_DEVIATION = 0.04  # keeps two or three labels that happen to agree from making every other text look strange
LEAST_LABELS, ENOUGH_LABELS = 4, 200  # that are held out, to see how familiar a text of a known class is
SUSPECT_AT = 0, 2  # as a pool is stranger than the labels by so many standard errors,
NOVEL_AT = 4, 1.6  # the strangeness at which a text is set aside falls from the first of these to the second


def spherical_k_means(directions: Tensor, count: int) -> Tensor:
    """Up to `count` unit vectors that the rows of `directions` gather around.

    scikit-learn's k-means is not spherical.
    """
    centres = directions[torch.randperm(len(directions))[:count]]
    for _ in range(ROUNDS):
        members = one_hot((directions @ centres.T).argmax(1), len(centres)).float()
        centres = normalize((members.T @ directions)[members.sum(0) > 0])
    return centres


def _membership(directions: Tensor, clusters: Tensor) -> Tensor:
    return (CLUSTER_FOCUS * directions @ clusters.T).softmax(1)


class Novelty(nn.Module):
    """Vectors to their strangeness: 0 for a typical held-out labelled text, in their standard deviations.

    A text's *familiarity* has two parts. Its cosine to the nearest class's centre is low if the fit never saw its like.
    The *reach* of the clusters that it lies in is low if little of any label spreads there.
    """

    mean: Tensor
    centres: Tensor
    clusters: Tensor
    reach: Tensor
    usual: Tensor  # the mean familiarity of held-out labelled texts, and its standard deviation

    def __init__(self, mean: Tensor, centres: Tensor, clusters: Tensor, reach: Tensor) -> None:
        super().__init__()
        for name, value in (("mean", mean), ("centres", centres), ("clusters", clusters), ("reach", reach)):
            self.register_buffer(name, value)
        self.register_buffer("usual", torch.tensor([0, torch.inf], dtype=mean.dtype))

    @classmethod
    def fit(cls, labelled: Tensor, labels: Tensor, pool: Tensor) -> "Novelty":
        everything, count = torch.cat([labelled, pool]), len(labels)
        guesses = torch.cdist(pool, class_means(labelled, labels)).argmin(1)
        mean = class_means(everything, torch.cat([labels, guesses])).mean(0)  # the pool's may lie in a common class
        directions, known = normalize(everything - mean), one_hot(labels).float()
        clusters = spherical_k_means(directions, min(CLUSTERS, len(everything) // CLUSTER_SIZE + 1))
        members = _membership(directions[count:], clusters)
        spread = label_spreading(directions, known.shape[1])

        def without(held: Tensor) -> Novelty:
            sources = torch.cat([known * ~held[:, None], torch.zeros(len(pool), known.shape[1])])
            allowance = 1 + ALLOWANCE / sources.sum(0)  # fewer labels cover their class less evenly
            arriving = spread(allowance * sources / sources.mean(0))
            arriving[:count][held] = 0  # like a new text, a held-out one has no part in the centres
            reach = members.T @ (arriving[count:].amax(1) + LEAST_ARRIVING).log() / (members.sum(0) + 1)
            return cls(mean, normalize(arriving.T @ directions), clusters, REACH_WEIGHT * reach)

        fitted, familiar = without(torch.zeros(count, dtype=torch.bool)), torch.zeros(0)
        for held in folds(labelled[:, None], labels, torch.ones(count, dtype=torch.bool)):
            if len(familiar) < ENOUGH_LABELS:
                familiar = torch.cat([familiar, without(held).familiarity(labelled[held])])
        if len(familiar) >= LEAST_LABELS:
            fitted.usual = torch.stack([familiar.mean(), familiar.std().clamp(min=LEAST_DEVIATION)])
        return fitted

    @property
    def can_tell(self) -> bool:
        """If not, too few labels show how far a known class strays, and every text's strangeness is 0."""
        return bool(self.usual.isfinite().all())

    def familiarity(self, vectors: Tensor) -> Tensor:
        directions = normalize(vectors - self.mean)
        return (directions @ self.centres.T).amax(1) + _membership(directions, self.clusters) @ self.reach

    def forward(self, vectors: Tensor) -> Tensor:
        return (self.usual[0] - self.familiarity(vectors)) / self.usual[1]


def looks_novel(strangeness: Tensor, labelled: int) -> Tensor:
    """Which texts of a pool to set aside, if there are so many labels.

    In a clean pool the strange texts are the hard ones of known classes, which teach the most. So the bar is high,
    unless the whole pool is clearly stranger than the labelled texts.
    """
    error = math.sqrt(1 / np.clip(labelled, 1, ENOUGH_LABELS) + 1 / max(len(strangeness), 1))
    return strangeness > np.interp(float(strangeness.mean()) / error, SUSPECT_AT, NOVEL_AT)
