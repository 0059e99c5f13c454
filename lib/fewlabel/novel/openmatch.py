"""OpenMatch (Saito, Kim and Saenko, 2021): FixMatch on those images alone that a detector takes for known ones.

Beside the C logits of the classes, the network gives two for each class: is the image of that class, or not?
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from fewlabel.novel.fixmatch import fixmatch_loss, strong_view, weak_view
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer, epochs
from fewlabel.runtime.resume import resumable

OUTPUTS_A_CLASS = 3
ENTROPY_WEIGHT, CONSISTENCY_WEIGHT = 0.1, 0.5  # the authors' lambda_em and lambda_oc
INSIDE, OUTSIDE = 0, 1


class OpenSetNetwork(nn.Module):
    """Reads a network's 3 C outputs as the classes' logits, and as a one-against-all detector for each class."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def heads(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits (n, C), and the detectors' log-probabilities (n, 2, C) of INSIDE and OUTSIDE."""
        outputs = self.network(images).unflatten(1, (OUTPUTS_A_CLASS, -1))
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


def open_entropy(detectors: Tensor) -> Tensor:
    """The detectors' mean entropy. Lowering it makes each of them decide."""
    return -(detectors.exp() * detectors).sum(1).mean()


def soft_consistency(first: Tensor, second: Tensor) -> Tensor:
    """The squared gap between the detectors' probabilities on two views, summed over the classes."""
    return (first.exp() - second.exp()).square().sum((1, 2)).mean()


def openmatch(
    model: nn.Module, data: Data, settings: Settings, observe: Observer | None = None
) -> tuple[nn.Module, History]:
    """Train `model`, which has 3 C outputs, in place. FixMatch's term joins in at epoch `ramp_start`."""
    network, training, own = OpenSetNetwork(model), settings.training, settings.openmatch
    trainer = Trainer(network.train(), training, observe)
    for epoch, steps in resumable(enumerate(epochs(data, training), own.first_epoch), network, trainer):
        a = training.a if epoch >= own.ramp_start else 0.0
        for labelled_rows, unlabelled_rows in steps:
            labels, unlabelled = data.labels[labelled_rows], data.unlabelled[unlabelled_rows]
            logits, detectors = network.heads(weak_view(data.labelled[labelled_rows]))
            supervised = cross_entropy(logits, labels) + one_against_all_loss(detectors, labels)

            (weak_logits, first), (_, second) = (network.heads(weak_view(unlabelled)) for _ in range(2))
            unsupervised = ENTROPY_WEIGHT * open_entropy(torch.cat([first, second]))
            unsupervised = unsupervised + CONSISTENCY_WEIGHT * soft_consistency(first, second)
            if a:
                weights = data.weights[unlabelled_rows] * (outlier_chance(weak_logits, first) < 0.5)
                strong_logits = network(strong_view(unlabelled))
                unsupervised = unsupervised + a * fixmatch_loss(weak_logits, strong_logits, weights, own.confidence)
            trainer.step(supervised, unsupervised, 1.0)
        trainer.end_epoch(a, network)
    return network.eval(), trainer.history
