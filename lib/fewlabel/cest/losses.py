"""Losses for labels that may be wrong (eq. 14 to 16, and UST's weights)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def phce(logits: Tensor, labels: Tensor, tau: float) -> Tensor:
    """Eq. 16: partially Huberised cross-entropy of each row, (n, C) to (n,).

    With p the label's probability it is -log p above p = 1 / tau and that curve's tangent below, so the slope
    in p, which is -1 / p for cross-entropy (eq. 14), is clipped at -tau (eq. 15).
    """
    surprise = cross_entropy(logits, labels, reduction="none")
    p = torch.exp(-surprise)
    return torch.where(p <= 1 / tau, -tau * p + math.log(tau) + 1, surprise)


def is_clipped(logits: Tensor, labels: Tensor, tau: float) -> Tensor:
    """The rows on which PHCE differs from cross-entropy."""
    return cross_entropy(logits.detach(), labels, reduction="none") >= math.log(tau)


def variance_weights(variance: Tensor) -> Tensor:
    """UST's weight of each pseudo-label, log(1 / variance), scaled to a mean of 1 to keep the size of the loss."""
    weights = -torch.log(variance + 1e-10)
    return weights / weights.mean()
