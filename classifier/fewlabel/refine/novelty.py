"""Paper 2's idea for texts: how far a vector lies from the known classes, and the weight that follows from that.

The paper measures to the nearest labelled example. The nearest class centre is less noisy. And since a novel class is
a cluster, a text is judged half by itself and half by the clusters of the pool that it lies in.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

CLUSTERS = 64  # at the most,
CLUSTER_SIZE = 10  # and no smaller than this on average
ROUNDS = 8  # of k-means. Rough clusters serve as well as settled ones
CLUSTER_FOCUS = 20  # a text belongs to clusters by the softmax of this times its cosines
LEAST_DEVIATION = 0.02  # keeps two or three labels that happen to agree from making every other text look strange
LEAST_LABELS = 4  # in classes that have two or more
SUSPECT_AT, SUSPICION_SLOPE = 2, 2  # standard errors by which a pool is stranger than the labels; and per error
NOVEL_AT, WEIGHT_SLOPE = 1.2, 4  # the strangeness at which a text has lost half of what it can; and per deviation


def spherical_k_means(directions: Tensor, count: int) -> Tensor:
    """Up to `count` unit vectors that the rows of `directions` gather around.

    scikit-learn's k-means is not spherical.
    """
    centres = directions[torch.randperm(len(directions))[:count]]
    for _ in range(ROUNDS):
        members = one_hot((directions @ centres.T).argmax(1), len(centres)).float()
        centres = normalize((members.T @ directions)[members.sum(0) > 0])
    return centres


def _allowance(sums: Tensor, counts: Tensor) -> Tensor:
    """A factor on the cosines to each class's centre. With few labels that is noisy, and its own texts seem far off.

    If two texts of a class have a cosine of r, the mean of n has sqrt(n r / (1 + (n - 1) r)) to the true centre.
    """
    pairs = (counts * (counts - 1)).sum().clamp(min=1)
    r = ((sums.square().sum() - counts.sum()) / pairs).clamp(LEAST_DEVIATION, 1)
    closeness = (counts * r / (1 + (counts - 1) * r)).sqrt()
    return closeness.max() / closeness


class Novelty(nn.Module):
    """Vectors to their strangeness: 0 for a typical held-out labelled text, in their standard deviations."""

    mean: Tensor
    centres: Tensor
    clusters: Tensor
    usual: Tensor

    def __init__(self, mean: Tensor, centres: Tensor, clusters: Tensor, usual: Tensor) -> None:
        super().__init__()
        for name, value in (("mean", mean), ("centres", centres), ("clusters", clusters), ("usual", usual)):
            self.register_buffer(name, value)

    @classmethod
    def fit(cls, labelled: Tensor, labels: Tensor, pool: Tensor) -> "Novelty":
        everything = torch.cat([labelled, pool])
        mean = everything.mean(0)
        directions = normalize(labelled - mean)
        sums = one_hot(labels).float().T @ directions
        clusters = spherical_k_means(normalize(everything - mean), min(CLUSTERS, len(everything) // CLUSTER_SIZE + 1))
        fitted = cls(
            mean, normalize(sums) * _allowance(sums, labels.bincount())[:, None], clusters, torch.tensor([0, torch.inf])
        )

        # A labelled text is measured as any other would be: against a centre of its class that it has no part in.
        without, own = normalize(sums[labels] - directions), one_hot(labels).bool()
        itself = (directions @ fitted.centres.T).where(~own, (directions * without).sum(1, keepdim=True))
        best, nearest = (clusters @ fitted.centres.T).topk(2)
        other_classes = torch.where(nearest[:, 0] == labels[:, None], best[:, 1], best[:, 0])
        familiar = fitted._familiarity(directions, itself, torch.maximum(other_classes, without @ clusters.T))
        familiar = familiar[labels.bincount()[labels] > 1]  # a class's only text has no such centre
        if len(familiar) >= LEAST_LABELS:
            fitted.usual = torch.stack([familiar.mean(), familiar.std().clamp(min=LEAST_DEVIATION)])
        return fitted

    @property
    def can_tell(self) -> bool:
        """If not, too few labels show how far a known class strays, and every text's strangeness is 0."""
        return bool(self.usual.isfinite().all())

    def _familiarity(self, directions: Tensor, to_classes: Tensor, of_clusters: Tensor) -> Tensor:
        """From each text's cosines to the class centres, and each cluster's cosine to its nearest one."""
        around = ((CLUSTER_FOCUS * directions @ self.clusters.T).softmax(1) * of_clusters).sum(1)
        return (to_classes.amax(1) + around) / 2

    def forward(self, vectors: Tensor) -> Tensor:
        directions = normalize(vectors - self.mean)
        familiar = self._familiarity(directions, directions @ self.centres.T, (self.clusters @ self.centres.T).amax(1))
        return (self.usual[0] - familiar) / self.usual[1]


def suspicion(strangeness: Tensor, labelled: int) -> float:
    """From 0 to 1: how clearly a pool is stranger than the labelled texts. It is 0.5 at two standard errors.

    In a clean pool the strange texts are the hard ones of known classes, which teach the most.
    """
    if not len(strangeness):
        return 0.0
    errors = strangeness.mean() / math.sqrt(1 / labelled + 1 / len(strangeness))
    return float(torch.sigmoid(SUSPICION_SLOPE * (errors - SUSPECT_AT)))


def novelty_weights(strangeness: Tensor, suspected: float) -> Tensor:
    """Near 1 within the labelled texts' own range, and falling to 1 - `suspected` beyond it."""
    return (1 - suspected * torch.sigmoid(WEIGHT_SLOPE * (strangeness - NOVEL_AT))).clamp(min=1e-4)
