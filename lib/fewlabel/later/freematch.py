"""FreeMatch (Wang et al., 2023): FixMatch with a threshold that follows the network's own confidence."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.later.fixmatch import WeakToStrong
from fewlabel.settings import Amount, Share
from fewlabel.training.batch import Batch


def winners(probabilities: Tensor) -> Tensor:
    """(n, C): 1 for each example's likeliest class, and 0 for the others."""
    return torch.zeros_like(probabilities).scatter(1, probabilities.argmax(1, keepdim=True), 1)


def _per_win(probability: Tensor, wins: Tensor) -> Tensor:
    """SumNorm(p / h) of the paper. A class that never wins gets 0."""
    return normalize(probability * torch.where(wins > 1e-20, 1 / wins, 0), p=1, dim=0)


@dataclass(init=False, eq=False, kw_only=True)
class FreeMatch(WeakToStrong):
    """FreeMatch (Wang et al., 2023) sets FixMatch's threshold to the network's mean confidence.

    The threshold is lower for a class that gets little probability. A second term, for fairness among the classes,
    compares the class shares on the strong views with their moving average on the weak views.

    Parameters
    ----------
    eta
        How much of each moving average is kept in a step. The paper's 0.999 is for a million steps.
    fairness
        The weight of the second term, relative to the first. The default is 0.01.
    """

    eta: Share = 0.95
    fairness: Amount = 0.01

    safer = {"caution": 3.0}  # it also trains on unsure pseudo-labels, and an early wrong one would confirm itself
    averages = cast(Tensor | None, None)

    def mask(self, batch: Batch) -> Tensor:
        probabilities = batch.probabilities
        confidence, classes = probabilities.max(1)
        # Three rows, with a column for each class: the mean confidence, the mean probability, and the share of wins.
        now = torch.stack([confidence[:, None].expand_as(probabilities), probabilities, winners(probabilities)]).mean(1)
        before = torch.full_like(now, 1 / now.shape[1]) if self.averages is None else self.averages
        self.averages = now.lerp(before, self.eta)
        threshold, self.probability, self.wins = self.averages
        return confidence >= (threshold * self.probability / self.probability.max())[classes]

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        loss = super().unlabelled_loss(batch)
        counted, strong = batch.weights * self.kept, batch.logits.softmax(1)
        shares = _per_win(counted @ strong, counted @ winners(strong.detach()))
        fairness = (_per_win(self.probability, self.wins) * (shares + 1e-12).log()).sum() * counted.any()
        return loss + self.fairness * fairness
