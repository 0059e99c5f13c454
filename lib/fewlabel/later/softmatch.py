"""SoftMatch (Chen et al., 2023): FixMatch in which a less confident pseudo-label counts less, and none is dropped."""

from dataclasses import dataclass
from typing import Any, cast

from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.later.fixmatch import WeakToStrong
from fewlabel.settings import Share
from fewlabel.training.batch import Batch

DEVIATIONS = 2  # the bell is this many times narrower than the confidences' own spread


@dataclass(init=False, eq=False, kw_only=True)
class SoftMatch(WeakToStrong):
    """SoftMatch (Chen et al., 2023) replaces FixMatch's threshold by half a bell curve.

    A pseudo-label counts fully if its confidence is above the mean, and less the further it is below. Confidence is
    measured after the probabilities have been scaled toward equal class shares.

    Parameters
    ----------
    eta
        How much of each moving average is kept in a step. The paper's 0.999 is for a million steps.
    """

    eta: Share = 0.95

    safer = {"caution": 3.0}  # it also trains on unsure pseudo-labels, and an early wrong one would confirm itself
    # Three moving averages: of the classes' shares, and of the confidence's mean and variance.
    shares = mean = variance = cast(Any, None)

    def mask(self, batch: Batch) -> Tensor:
        probabilities, eta = batch.probabilities, self.eta
        if self.shares is None:
            self.shares, self.mean, self.variance = probabilities.mean(0), 1 / probabilities.shape[1], 1.0
        self.shares = eta * self.shares + (1 - eta) * probabilities.mean(0)
        confidence = normalize(probabilities / (self.shares + 1e-6), p=1, dim=1).amax(1)
        self.mean = eta * self.mean + (1 - eta) * confidence.mean()
        self.variance = eta * self.variance + (1 - eta) * confidence.var(correction=min(len(confidence) - 1, 1))
        shortfall = (self.mean - confidence).clamp(min=0)
        return (-((DEVIATIONS * shortfall) ** 2) / (2 * self.variance + 1e-12)).exp()
