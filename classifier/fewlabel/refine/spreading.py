"""Label spreading (Zhou et al., 2004): values flow along a graph that links each vector with its nearest neighbours."""

import torch
from torch import Tensor

# These were chosen on hidden labels of training texts and pictures, with seeds from 100.
NEIGHBOURS, FLOW, ROUNDS = 10, 0.8, 15
CLASS_OVER_NEIGHBOURS = 5  # in a small pool there are fewer neighbours, so that a class is this many times larger


class Spreading:
    """In each round, a row mixes its first values with its neighbours' latest, which get the share `flow`.

    The rows of `x` must be equally long. A link counts for less between rows that have many links.
    """

    def __init__(self, x: Tensor, neighbours: int, flow: float, rounds: int) -> None:
        self.flow, self.rounds = flow, rounds
        nearest = (x @ x.T).fill_diagonal_(-torch.inf).topk(neighbours).indices.ravel()
        rows = torch.arange(len(x)).repeat_interleave(neighbours)
        ends = torch.stack([torch.cat([rows, nearest]), torch.cat([nearest, rows])])
        weights = ends[0].bincount(minlength=len(x))[ends].prod(0).rsqrt()
        self.graph = torch.sparse_coo_tensor(ends, weights, (len(x), len(x)), check_invariants=False).coalesce()

    def __call__(self, values: Tensor) -> Tensor:
        spread = values
        for _ in range(self.rounds):
            spread = values.lerp(self.graph @ spread, self.flow)
        return spread


def label_spreading(directions: Tensor, classes: int) -> Spreading:
    """Wide enough for a few labels to reach most of their classes."""
    neighbours = min(NEIGHBOURS, len(directions) // classes // CLASS_OVER_NEIGHBOURS + 1)
    return Spreading(directions, neighbours, FLOW, ROUNDS)
