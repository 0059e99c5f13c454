"""Shuffled batches of row numbers."""

from collections.abc import Iterator

import torch
from torch import Tensor


def batches(count: int, size: int, generator: torch.Generator | None = None) -> Iterator[Tensor]:
    """Batches without end, shuffled anew for each pass. A pass is cut evenly, so no batch is a small remainder."""
    while True:
        yield from torch.randperm(count, generator=generator).tensor_split(-(-count // size))
