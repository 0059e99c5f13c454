"""Label spreading (Zhou et al., 2004): values flow along a graph that links each vector with its nearest neighbours."""

import torch
from torch import Tensor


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
