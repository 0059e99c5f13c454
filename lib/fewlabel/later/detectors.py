"""Other ways to tell how strange an unlabelled example is, which the paper's section 8 leaves open.

Each takes the pool's n examples and the labelled ones, as tensors or arrays, and gives (n,): higher is stranger.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.stats import rankdata
from torch import Tensor

from fewlabel.errors import FewlabelError
from fewlabel.novel.weights import nearest_labelled_distance
from fewlabel.runtime.examples import as_numbers


def _vectors(pool: Any, labelled: Any, least: int = 1) -> tuple[Tensor, Tensor]:
    first, second = (as_numbers(each).cpu() for each in (pool, labelled))
    if first.ndim < 2 or first.shape[1:] != second.shape[1:] or len(second) < least:
        raise FewlabelError(
            f"This detector needs a pool, and {least} or more labelled examples of the same shape; "
            f"got the shapes {tuple(first.shape)} and {tuple(second.shape)}."
        )
    return first.flatten(1).float(), second.flatten(1).float()


def isolation_forest(pool: Any, labelled: Any) -> Tensor:
    """How few random cuts part an example from the labelled ones (Liu, Ting and Zhou, 2008)."""
    from sklearn.ensemble import IsolationForest  # here, since scikit-learn would slow every import of the methods

    pool, labelled = _vectors(pool, labelled)
    return -torch.tensor(IsolationForest(n_estimators=200, random_state=0).fit(labelled).score_samples(pool))


def local_outlier_factor(pool: Any, labelled: Any, neighbours: int = 5) -> Tensor:
    """How much sparser the labelled examples are around it than around its neighbours (Breunig et al., 2000)."""
    from sklearn.neighbors import LocalOutlierFactor

    pool, labelled = _vectors(pool, labelled, least=2)
    fitted = LocalOutlierFactor(min(neighbours, len(labelled) - 1), novelty=True).fit(labelled.numpy())
    return -torch.tensor(fitted.score_samples(pool.numpy()))


def neighbour_graph(points: Tensor, neighbours: int, block: int = 512) -> sparse.csr_array:
    """The distance from each point to its nearest others, made symmetric. No n x n matrix is held."""
    neighbours, points = min(neighbours, len(points) - 1), points - points.mean(0)
    squares, found = points.square().sum(1), []
    for start in range(0, len(points), block):
        nearly = torch.addmm(squares, points[start : start + block], points.T, alpha=-2)
        nearly.diagonal(start).fill_(torch.inf)
        found.append(nearly.topk(neighbours, largest=False).indices)
    ends = torch.cat(found)
    lengths = torch.stack([(points - points[column]).norm(dim=1) for column in ends.T], dim=1) + 1e-9  # 0 is no edge
    starts = np.repeat(np.arange(len(points)), neighbours)
    graph = sparse.csr_array((lengths.flatten().numpy(), (starts, ends.flatten().numpy())), (len(points),) * 2)
    return graph.maximum(graph.T)


def graph_distance(pool: Any, labelled: Any, neighbours: int = 7) -> Tensor:
    """The shortest way to a labelled example along a nearest-neighbour graph; infinite if there is none."""
    pool, labelled = _vectors(pool, labelled)
    graph = neighbour_graph(torch.cat([labelled, pool]), neighbours)
    return torch.tensor(dijkstra(graph, indices=np.arange(len(labelled)), min_only=True)[len(labelled) :])


def random_walk(pool: Any, labelled: Any, neighbours: int = 7, steps: int = 100) -> Tensor:
    """Minus the chance that a walk of `steps` edges on that graph, from the example, meets a labelled one.

    One stray edge is enough for a short path between two clusters, but few walks will take it.
    """
    pool, labelled = _vectors(pool, labelled)
    edges = neighbour_graph(torch.cat([labelled, pool]), neighbours).sign().astype(float)
    met, degrees = np.zeros(edges.shape[0]), edges.sum(1)
    for _ in range(steps):
        met[: len(labelled)] = 1
        met = edges @ met / degrees
    return -torch.tensor(met[len(labelled) :])


def rank_weights(strangeness: Any, beta: float) -> Tensor:
    """Eq. 4 on ranks from 0 to 1, scaled to a mean of 1.

    Every detector then hands out the same weights, only to other examples, and none can win by turning the pool off.
    """
    weights = torch.exp(-beta * torch.tensor(rankdata(as_numbers(strangeness).cpu())) / len(strangeness))
    return (weights / weights.mean()).float()


DETECTORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "nearest": nearest_labelled_distance,
    "isolation_forest": isolation_forest,
    "local_outlier_factor": local_outlier_factor,
    "graph_distance": graph_distance,
    "random_walk": random_walk,
}
