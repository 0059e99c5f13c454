"""Shuffled batches for training, and blocks for scoring."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


def batches(count: int, size: int, generator: torch.Generator | None = None) -> Iterator[Tensor]:
    """Batches without end, shuffled anew for each pass. A pass is cut evenly, so no batch is a small remainder."""
    while True:
        yield from torch.randperm(count, generator=generator).tensor_split(-(-count // size))


def in_blocks(function: Callable[[Any], tuple[Tensor, ...]], inputs: Any) -> list[Tensor]:
    """Apply `function` to a tensor or to `Sequences`, a block at a time, and join its outputs on the CPU.

    Sequences of like length go together, which saves most of the padding.
    """
    if isinstance(inputs, Tensor):
        blocks, places = inputs.split(256), slice(None)
    else:
        order = torch.tensor([len(item) for item in inputs.items]).argsort(stable=True)
        blocks, places = tuple(inputs[rows] for rows in order.split(32)), order.argsort()  # type: ignore[assignment]
    return [torch.cat(parts).cpu()[places] for parts in zip(*map(function, blocks), strict=True)]
