"""OpenMatch (Saito, Kim and Saenko, 2021): FixMatch on those images alone that a detector takes for known ones.

Beside the C logits of the classes, the network gives two for each class: is the image of that class, or not?

We depart from the authors in how FixMatch gets its images. Once an epoch they choose the inliers from the unaltered
pool, fill a second batch with those, and keep every pseudo-label (a threshold of 0). We mask the outliers of the one
batch in each step, by their weak view, and keep FixMatch's threshold. `confidence=0` removes the threshold.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from fewlabel.novel.pseudo_label import pseudo_label_loss
from fewlabel.settings import Count, FirstEpoch, Share
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import logits_of, unrecorded
from fewlabel.training.method import Method
from fewlabel.training.views import weak_view

OUTPUTS_A_CLASS = 3
ENTROPY_WEIGHT, CONSISTENCY_WEIGHT = 0.1, 0.5  # the authors' lambda_em and lambda_oc
INSIDE, OUTSIDE = 0, 1


class OpenSetNetwork(nn.Module):
    """Reads a network's 3 C outputs as the classes' logits, and as a one-against-all detector for each class.

    Its `state_dict` is that of the network, so each loads into the other.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.training = network, network.training

    def state_dict(self, *given: Any, **named: Any) -> Any:
        return self.network.state_dict(*given, **named)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:  # type: ignore[override]
        own = {name: state.pop(name) for name in list(state) if name.startswith(prefix)}
        state |= {f"{prefix}network.{name.removeprefix(prefix)}": value for name, value in own.items()}

    def heads(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits (n, C), and the detectors' log-probabilities (n, 2, C) of INSIDE and OUTSIDE."""
        outputs = logits_of(self.network(images)).unflatten(1, (OUTPUTS_A_CLASS, -1))
        return outputs[:, 0], outputs[:, 1:].log_softmax(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.heads(images)[0]


def outlier_chance(logits: Tensor, detectors: Tensor) -> Tensor:
    """(n,): what the detector of the likeliest class says."""
    return detectors[:, OUTSIDE].gather(1, logits.argmax(1, keepdim=True))[:, 0].exp()


def one_against_all_loss(detectors: Tensor, labels: Tensor) -> Tensor:
    """A labelled image is inside its own class, and outside the other class that wants it most."""
    own = one_hot(labels, detectors.shape[2]).bool()
    inside = (detectors[:, INSIDE] * own).sum(1)
    return -(inside + detectors[:, OUTSIDE].masked_fill(own, 0).amin(1)).mean()


def open_entropy(detectors: Tensor, weights: Tensor) -> Tensor:
    """The detectors' mean entropy. Lowering it makes each of them decide."""
    return -(weights[:, None] * (detectors.exp() * detectors).sum(1)).mean()


def soft_consistency(first: Tensor, second: Tensor, weights: Tensor) -> Tensor:
    """The squared gap between the detectors' probabilities on two views, summed over the classes."""
    return (weights * (first.exp() - second.exp()).square().sum((1, 2))).mean()


@dataclass(init=False, eq=False, kw_only=True)
class OpenMatch(Method):
    """OpenMatch (Saito, Kim and Saenko, 2021) learns to detect novel classes, and keeps them away from FixMatch.

    The network must give three outputs for each class. The network that is returned gives the classes' logits alone.

    Parameters
    ----------
    confidence
        The least probability at which a pseudo-label counts. The default is 0.95.
    ramp_start
        The epoch at which FixMatch's term joins in, with the weight `a`. The detectors learn from the start.
    first_epoch
        The number that is given to the first epoch: 0 (the default) or 1.
    """

    confidence: Share = 0.95
    ramp_start: Count = 4
    first_epoch: FirstEpoch = 0

    outputs_a_class, has_strong_view = OUTPUTS_A_CLASS, True
    weak = staticmethod(weak_view)

    def start(self) -> None:
        self.model: OpenSetNetwork = OpenSetNetwork(self.model)

    def ramp(self, epoch: int) -> float:
        return 1.0  # the setting `a` weighs FixMatch's term alone

    def labelled_loss(self, batch: Batch) -> Tensor:
        logits, detectors = self.model.heads(batch.weak(batch.labelled))
        return cross_entropy(logits, batch.labels) + one_against_all_loss(detectors, batch.labels)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        (weak_logits, first), (_, second) = (self.model.heads(batch.weak(batch.unlabelled)) for _ in range(2))
        loss = ENTROPY_WEIGHT * open_entropy(torch.cat([first, second]), batch.weights.repeat(2))
        loss = loss + CONSISTENCY_WEIGHT * soft_consistency(first, second, batch.weights)
        if not self.a or self.first_epoch + self.epoch < self.ramp_start:
            return loss
        confidence, pseudo_labels = weak_logits.detach().softmax(1).max(1)
        kept = (outlier_chance(weak_logits, first) < 0.5) & (confidence >= self.confidence)
        self.note(kept=kept)
        strong_logits = unrecorded(self.model, batch.strong(batch.unlabelled))
        return loss + self.a * pseudo_label_loss(strong_logits, pseudo_labels, batch.weights * kept)
