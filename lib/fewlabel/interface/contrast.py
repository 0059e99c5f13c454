"""CEST's contrastive term, for any features and labels, so that another method can add it to its loss."""

from typing import Any

from torch import Tensor

from fewlabel.cest.graph import contrastive, reliable_subgraph, similarity_graph
from fewlabel.errors import FewlabelError, check_number
from fewlabel.runtime.examples import as_numbers


def contrastive_loss(
    features: Any, labels: Any, reliability: Any = None, *, weights: Any = None, k: int = 2, margin: float = 1.0
) -> Tensor:
    """CEST's term R: it pulls examples of one class together, and pushes those of different classes apart.

    Parameters
    ----------
    features
        (n, width), such as `batch.features`. This and the next three may be tensors or arrays.
    labels
        Their classes or pseudo-labels, (n,).
    reliability
        How sure each label is, (n,). Each example then keeps only its `k` most reliable edges of each sign (eq. 13).
        By default every pair counts (eq. 10).
    weights
        A weight for each example, (n,), such as `batch.weights`. An edge has the geometric mean of its two.
    margin
        The distance to which different classes are pushed apart, as a root mean square over the width.
    """
    check_number("k", k, 1, whole=True)
    check_number("margin", margin, 0)
    h = features if isinstance(features, Tensor) else as_numbers(features)
    h = h if h.is_floating_point() else h.float()
    if h.ndim != 2:
        raise FewlabelError(f"features must have the shape (n, width); got {tuple(h.shape)}.")

    def one_each(name: str, given: Any) -> Tensor:
        values = given.detach() if isinstance(given, Tensor) else as_numbers(given)
        if values.shape != h.shape[:1]:
            raise FewlabelError(f"{name} must hold {len(h)} values, one an example; got {tuple(values.shape)}.")
        return values.to(h.device)

    graph = similarity_graph(one_each("labels", labels))
    if reliability is not None:
        graph = reliable_subgraph(graph, one_each("reliability", reliability).to(h.dtype), k)
    return contrastive(h, graph, margin, None if weights is None else one_each("weights", weights).to(h.dtype))
