"""SoftMatch (Chen et al., 2023): FixMatch in which a less confident pseudo-label counts less, and none is dropped."""

from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.novel.fixmatch import FixMatch
from fewlabel.novel.loop import Batch

DEVIATIONS = 2  # the bell is this many times narrower than the confidences' own spread


class SoftMatch(FixMatch):
    """SoftMatch (Chen et al., 2023) replaces FixMatch's threshold by half a bell curve.

    A pseudo-label counts fully if its confidence is above the mean, and less the further it is below. Confidence is
    measured after the probabilities have been scaled toward equal class shares.

    Parameters
    ----------
    eta
        How much of each moving average is kept in a step. The paper's 0.999 is for a million steps.
    """

    like = "softmatch"
    shares: Tensor | None = None  # this and the next two are moving averages
    mean: Tensor | float
    variance: Tensor | float

    def mask(self, batch: Batch) -> Tensor:
        probabilities, eta = batch.probabilities, self.settings.eta
        if self.shares is None:
            self.shares, self.mean, self.variance = probabilities.mean(0), 1 / probabilities.shape[1], 1.0
        self.shares = eta * self.shares + (1 - eta) * probabilities.mean(0)
        confidence = normalize(probabilities / (self.shares + 1e-6), p=1, dim=1).amax(1)
        self.mean = eta * self.mean + (1 - eta) * confidence.mean()
        self.variance = eta * self.variance + (1 - eta) * confidence.var(correction=min(len(confidence) - 1, 1))
        shortfall = (self.mean - confidence).clamp(min=0)
        return (-((DEVIATIONS * shortfall) ** 2) / (2 * self.variance + 1e-12)).exp()
