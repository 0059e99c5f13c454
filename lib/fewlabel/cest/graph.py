"""The similarity graph of a batch, its reliable sub-graph, and the contrastive term (eq. 10, 12 and 13).

A graph is two boolean matrices (n, n): entry (i, j) says that node i holds an edge to node j.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fewlabel.runtime.gpu import send


class Graph(NamedTuple):
    positive: Tensor
    negative: Tensor


def similarity_graph(labels: Tensor) -> Graph:
    """The graph G of eq. 10: two different texts share a positive edge if their pseudo-labels agree."""
    same = labels[:, None] == labels[None, :]
    return Graph(same & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device), ~same)


def edge_reliability(reliability: Tensor) -> Tensor:
    """Eq. 12: the mean of the two nodes' reliabilities, (n,) to (n, n)."""
    return (reliability[:, None] + reliability[None, :]) / 2


def reliable_subgraph(graph: Graph, reliability: Tensor, k: int) -> Graph:
    """The graph G' of eq. 13: each node keeps its k most reliable edges of each sign, or as many as it has."""
    score = edge_reliability(reliability)

    def most_reliable(edges: Tensor) -> Tensor:
        best = score.masked_fill(~edges, -torch.inf).topk(min(k, len(edges)), dim=1).indices
        return torch.zeros_like(edges).scatter(1, best, True) & edges

    return Graph(most_reliable(graph.positive), most_reliable(graph.negative))


def edge_costs(h: Tensor, margin: float, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """What each pair of texts would cost as a positive edge, and as a negative one: from (n, width) to (n, n) each.

    The squared distance is averaged over dimensions, which is the scale that the paper's lambda belongs to.
    If the texts have `weights`, which the paper's do not, an edge has their geometric mean.
    """
    squared = (h[:, None] - h[None, :]).square().mean(-1)
    distance = squared.clamp(min=1e-12).sqrt()  # the root has no gradient at 0
    pull, push = squared, (margin - distance).relu().square()
    if weights is None:
        return pull, push
    both = weights.outer(weights).sqrt()
    return both * pull, both * push


def contrastive(h: Tensor, graph: Graph, margin: float, weights: Tensor | None = None) -> Tensor:
    """Eq. 10 and 13: R pulls the ends of a positive edge together, and pushes those of a negative one `margin` apart.

    `h` is (n, width). R is averaged over the edges.
    """
    (pull, push), (positive, negative) = edge_costs(h, margin, weights), (send(edges, h.device) for edges in graph)
    total = (pull * positive).sum() + (push * negative).sum()
    return total / (positive.sum() + negative.sum()).clamp(min=1)


def authors_contrastive(
    h: Tensor, labels: Tensor, reliability: Tensor, margin: float, k: int | None, weights: Tensor | None = None
) -> Tensor:
    """R as the authors' code has it, on the reliable sub-graph or, with no `k`, on the full graph.

    On the full graph each pair counts once, and the sum is divided by n². On the sub-graph a text may be its own
    neighbour, and ties go to the first texts. The mean is over a text's edges of one sign, then over the two signs, and
    then over the texts.
    """
    same = labels[:, None] == labels[None, :]
    by_sign = zip(edge_costs(h, margin, weights), (same, ~same), strict=True)
    if k is None:
        return torch.stack([(costs * send(edges.triu(1), h.device)).mean() for costs, edges in by_sign]).sum()
    means = []
    for costs, edges in by_sign:
        order = edge_reliability(reliability).masked_fill(~edges, -torch.inf).argsort(descending=True, stable=True)
        kept = send(torch.zeros_like(edges).scatter(1, order[:, :k], True) & edges, h.device)
        means.append((costs * kept).sum(1) / kept.sum(1).clamp(min=1))
    return torch.stack(means).mean()
