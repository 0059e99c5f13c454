"""Paper 2's idea for texts: how far a vector lies from the known classes, and the weight that follows from that.

The paper measures to the nearest labelled example. The nearest class centre is less noisy. And since a novel class is
a cluster, a text is judged half by itself and half by the clusters of the pool that it lies in.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

CLUSTERS = 64


def spherical_k_means(directions: Tensor, count: int) -> Tensor:
    """Up to `count` unit vectors that the rows of `directions` gather around."""
    centres = directions[torch.randperm(len(directions))[:count]]
    for _ in range(8):
        members = one_hot((directions @ centres.T).argmax(1), len(centres)).float()
        centres = normalize((members.T @ directions)[members.sum(0) > 0])
    return centres


class Novelty(nn.Module):
    """Vectors to their strangeness: 0 for a typical labelled text, in standard deviations of the labelled texts."""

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
        clusters = spherical_k_means(normalize(everything - mean), min(CLUSTERS, len(everything) // 10 + 1))
        fitted = cls(mean, normalize(sums), clusters, torch.zeros(2))

        similarity = directions @ fitted.centres.T  # a labelled text is measured against its class without it
        similarity[torch.arange(len(labels)), labels] = torch.cosine_similarity(directions, sums[labels] - directions)
        familiar = fitted._familiarity(directions, similarity)
        fitted.usual = torch.stack([familiar.mean(), familiar.std().clamp(min=0.02)])
        return fitted

    def _familiarity(self, directions: Tensor, similarity: Tensor) -> Tensor:
        around = (20 * directions @ self.clusters.T).softmax(1) @ (self.clusters @ self.centres.T).amax(1)
        return (similarity.amax(1) + around) / 2

    def forward(self, vectors: Tensor) -> Tensor:
        directions = normalize(vectors - self.mean)
        return (self.usual[0] - self._familiarity(directions, directions @ self.centres.T)) / self.usual[1]


def novelty_weights(strangeness: Tensor) -> Tensor:
    """Near 1 within the labelled texts' own range, and falling to 0 beyond it."""
    return torch.sigmoid(4 * (1.2 - strangeness)).clamp(min=1e-4)
