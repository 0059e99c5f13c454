"""FlexMatch (Zhang et al., 2021): FixMatch with a lower threshold for each class that is not yet well learnt."""

import torch
from torch import Tensor

from fewlabel.later.fixmatch import FixMatch
from fewlabel.training.batch import Batch

UNUSED = -1


class FlexMatch(FixMatch):
    """FlexMatch (Zhang et al., 2021) lowers FixMatch's threshold for classes with few confident predictions.

    Parameters
    ----------
    confidence
        The threshold of the class that is learnt best. The default is 0.95.
    """

    safer = {"caution": 3.0}  # it also trains on unsure pseudo-labels, and an early wrong one would confirm itself

    def start(self) -> None:
        """Each image of the pool has the class of its latest confident prediction, or is still unused."""
        self.latest = self.data.labels.new_full((len(self.data.unlabelled),), UNUSED)

    def thresholds(self, classes: int) -> Tensor:
        """(C,). While most of the pool is unused, they are all low, which the paper calls the warm-up."""
        counts = torch.zeros(1 + classes, device=self.latest.device)  # of the unused images, and then of each class
        counts = counts.index_add(0, self.latest - UNUSED, torch.ones_like(self.latest, dtype=counts.dtype))
        learnt = counts[1:] / counts.max()
        return self.confidence * learnt / (2 - learnt)

    def mask(self, batch: Batch) -> Tensor:
        confidence, classes = batch.probabilities.max(1)
        kept = confidence >= self.thresholds(batch.probabilities.shape[1])[classes]
        self.latest[batch.rows] = classes.where(confidence >= self.confidence, self.latest[batch.rows])
        return kept
