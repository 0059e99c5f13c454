"""Shuffled batches for training, and blocks for scoring."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fewlabel.runtime.gpu import Resident, send
from fewlabel.runtime.sequences import Sequences


def batches(
    count: int, size: int, generator: torch.Generator | None = None, even: bool | None = True
) -> Iterator[Tensor]:
    """Batches without end, shuffled anew for each pass. If a pass is cut `even`, no batch is a small remainder."""
    while True:
        order = torch.randperm(count, generator=generator)
        yield from order.tensor_split(-(-count // size)) if even else order.split(size)


def in_blocks(
    function: Callable[[Any], tuple[Tensor, ...]], inputs: Any, size: int = 256, by_length: bool = True
) -> list[Tensor]:
    """Apply `function` to vectors, `Examples` or `Sequences`, `size` at a time, and join its outputs on their device.

    If sequences go together `by_length`, they need little padding.
    """
    inputs = inputs.vectors if isinstance(inputs, Resident) else inputs
    if not isinstance(inputs, Sequences):
        return [torch.cat(parts) for parts in zip(*map(function, inputs.split(size)), strict=True)]
    order = inputs.lengths.argsort(stable=True) if by_length else torch.arange(len(inputs))
    outputs = zip(*(function(inputs[rows]) for rows in order.split(size)), strict=True)
    return [torch.cat(parts)[send(order.argsort(), parts[0].device)] for parts in outputs]
