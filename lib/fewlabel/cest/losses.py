"""Step 4's objective: a loss for labels that may be wrong (eq. 14 to 16), plus the contrastive term."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.graph import authors_contrastive, contrastive, reliable_subgraph, similarity_graph
from fewlabel.cest.selection import Selection
from fewlabel.cest.settings import Student
from fewlabel.runtime.gpu import send

Loss = Callable[[Tensor, Tensor], Tensor]  # logits (n, C) and pseudo-labels (n,), to each text's loss (n,)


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


def student_losses(
    logits: Tensor, h: Tensor, batch: Selection, student: Student, loss: Loss | None = None
) -> dict[str, Tensor]:
    """Step 4's objective on one batch of S, as "loss": the mean loss of the pseudo-labels, plus lambda times R."""
    labels, terms = send(batch.labels, logits.device), {}
    if loss:
        each = loss(logits, labels)
    elif student.phce and student.phce.phce_trains:
        each = phce(logits, labels, student.phce.tau)
        terms["clipped_share"] = is_clipped(logits, labels, student.phce.tau).float().mean()
    else:
        each = cross_entropy(logits, labels, reduction="none")
    weights = None if batch.pool_weights is None else send(batch.pool_weights[batch.rows], logits.device)
    each = each if weights is None else weights * each
    terms["loss"] = terms["pseudo_label_loss"] = (send(batch.weights, logits.device) * each).mean()

    if contrast := student.contrast:
        k = contrast.k if contrast.graph == "reliable" else None
        if contrast.authors_graph:
            term = authors_contrastive(h, batch.labels, batch.reliability, contrast.margin, k, weights)
        else:
            graph = similarity_graph(batch.labels)
            graph = reliable_subgraph(graph, batch.reliability, k) if k else graph
            term = contrastive(h, graph, contrast.margin, weights)
        terms["contrastive_loss"], terms["loss"] = term, terms["loss"] + contrast.lam * term
    return terms
