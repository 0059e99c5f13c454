"""An unlabelled example counts for less the further it lies from every labelled one (section 4.1)."""

from typing import Any

import torch
from torch import Tensor

from fewlabel.runtime.examples import as_numbers


def nearest_labelled_distance(unlabelled: Any, labelled: Any, block: int = 1024) -> Tensor:
    """d of section 4.1: the Euclidean distance (n,) from each row of `unlabelled` to the closest of `labelled`.

    Only `block` x m distances exist at a time. One matrix product finds the neighbour; the distance to it is then
    taken directly, since the product loses digits.
    """
    unlabelled, labelled = as_numbers(unlabelled), as_numbers(labelled).flatten(1).float()
    centre = labelled.mean(0)
    labelled = labelled - centre
    squares = labelled.square().sum(1)
    distances = labelled.new_empty(len(unlabelled))  # a list of small results would pin each block's freed memory
    for rows, found in zip(unlabelled.split(block), distances.split(block), strict=True):
        rows = rows.flatten(1).float() - centre
        nearest = torch.addmm(squares, rows, labelled.T, alpha=-2).argmin(1)
        found.copy_(rows.sub_(labelled[nearest]).norm(dim=1))
    return distances


def distance_weights(distances: Any, beta: float, divide_by_max: bool = True) -> Tensor:
    """Eq. 4: the weights w = exp(-beta d) of the `distances` d. A larger `beta` turns far examples down more.

    With `divide_by_max`, d is first divided by its maximum. The authors' code does so, though the paper does not.
    """
    distances = distances if isinstance(distances, Tensor) else as_numbers(distances)
    if divide_by_max:
        distances = distances / distances.max().clamp(min=1e-12)
    return torch.exp(-beta * distances)
