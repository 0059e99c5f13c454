"""Unequal classes, which the paper does not have: `train_cest` sets each teacher's offsets from the labelled texts.

The head's weight decay leaves its offsets too weak for a rare class. Self-training then feeds on that error, and
drifts toward equal classes or toward one class alone.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fewlabel.cest.model import Labelled, TextModel

HALF_TRUSTED = 7  # labels of the rarest class. With few, the head separates its own labels far better than other texts
MOST_LEAD = 4  # of a text's own class, in logits once they are scaled
ROUNDS = 100


def scale_of(logits: Tensor, labels: Tensor) -> Tensor:
    """The factor that turns timid logits (n, C) into log-likelihoods: for Gaussian ones, the lead over the variance."""
    members, classes = one_hot(labels).to(logits.dtype), logits.shape[1]
    centred = logits - logits.mean(1, keepdim=True)
    means = members.T @ centred / members.sum(0)[:, None]
    variance = (centred - means[labels]).square().sum() / (len(labels) * (classes - 1))
    lead = ((means.diagonal() - means.mean(0)).sum() / (classes - 1)).clamp(min=1e-6)
    trust = members.sum(0).min() / (members.sum(0).min() + HALF_TRUSTED)
    return (trust * lead / variance).minimum(MOST_LEAD / lead)


def likeliest_offsets(logits: Tensor, labels: Tensor) -> Tensor:
    """(C,): added to the logits, they give each class its share of the labels as its mean probability."""
    offsets, wanted = torch.zeros_like(logits[0]), labels.bincount().log()
    for _ in range(ROUNDS):
        offsets += wanted - (logits + offsets).log_softmax(1).logsumexp(0)
    return offsets - offsets.mean()


@torch.no_grad()
def set_offsets(model: TextModel, labelled: Labelled) -> None:
    logits, bias = model.read(labelled.inputs)[0], model.head.classifier[1].get_parameter("bias")
    scale = scale_of(logits, labelled.labels)
    bias.add_((likeliest_offsets(scale * logits, labelled.labels) / scale).to(bias.device))
