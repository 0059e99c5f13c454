"""How sure the teacher is of each pseudo-label, and which texts the student gets (eq. 4 to 7, and 11)."""

import torch
from torch import Tensor

from fewlabel.cest.model import Inputs, TextModel


def mc_dropout(model: TextModel, inputs: Inputs, passes: int) -> Tensor:
    """Class probabilities (T, n, C) from T passes with dropout on. Their mean over T is eq. 4."""
    return model.read_often(inputs, passes).softmax(-1)


def entropy(probabilities: Tensor) -> Tensor:
    """Entropy in nats over the last axis, with 0 log 0 = 0."""
    return -torch.xlogy(probabilities, probabilities).sum(-1)


def bald(passes: Tensor) -> Tensor:
    """Eq. 5 and 6: the entropy of the mean less the mean entropy, (T, n, C) to (n,). High where passes disagree."""
    return (entropy(passes.mean(0)) - entropy(passes).mean(0)).clamp(min=0)


def sampling_probabilities(information_gain: Tensor) -> Tensor:
    """Eq. 7: each text's chance of being drawn, in proportion to 1 - B.

    B can reach log C, so from three classes up 1 - B can be negative. Such a text gets a tiny floor: it is drawn
    only when the others run out, and if every text is such a one, the draw is uniform.
    """
    certainty = (1 - information_gain).clamp(min=1e-9)
    return certainty / certainty.sum()


def label_variance(passes: Tensor, labels: Tensor) -> Tensor:
    """The variance over the T passes of the probability of each text's pseudo-label, (n,)."""
    return passes[:, torch.arange(len(labels)), labels].var(0, correction=0)


def node_reliability(passes: Tensor, labels: Tensor) -> Tensor:
    """Eq. 11: gamma = 1 - that variance, (n,). In float64, where a variance of 1e-9 still breaks a tie."""
    return 1 - label_variance(passes.double(), labels)


def confident(confidence: Tensor, threshold: float) -> Tensor:
    """The rows that reach `threshold`, as a mask. If none does, the surest."""
    return confidence >= confidence.max().clamp(max=threshold)


def sample_by_class(
    chances: Tensor, labels: Tensor, size: int, replacement: bool = False, repeats: bool = True
) -> Tensor:
    """UST's draw: equally many rows of each pseudo-class. A class with too few `repeats` them, or else gives fewer."""
    classes = labels[chances > 0].unique()
    share, drawn = max(size // len(classes), 1), []
    for label in classes:
        own = chances * (labels == label)
        has = int(own.count_nonzero())
        wanted = share if repeats else min(share, has)
        drawn.append(torch.multinomial(own, wanted, replacement or has < wanted))
    return torch.cat(drawn)


def variance_weights(passes: Tensor, labels: Tensor) -> Tensor:
    """UST's weight of each pseudo-label, log(1 / variance), scaled to a mean of 1 to keep the size of the loss."""
    weights = -torch.log(label_variance(passes, labels) + 1e-10)
    return weights / weights.mean()
