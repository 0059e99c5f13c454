"""Shuffled batches for training, and blocks for scoring."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from fewlabel.runtime.examples import Examples
from fewlabel.runtime.gpu import Resident


def batches(count: int, size: int, generator: torch.Generator | None = None) -> Iterator[Tensor]:
    """Batches without end, shuffled anew for each pass. A pass is cut evenly, so no batch is a small remainder."""
    while True:
        yield from torch.randperm(count, generator=generator).tensor_split(-(-count // size))


def in_blocks(
    function: Callable[[Any], tuple[Tensor, ...]], inputs: Any, large: bool = False, texts: int = 32
) -> list[Tensor]:
    """Apply `function` to vectors, `Examples` or `Sequences`, a block at a time, and join its outputs on the CPU.

    Sequences of like length go together, `texts` at a time, which saves most of the padding. A GPU wants `large`
    blocks.
    """
    blocks: list[Any]
    inputs = inputs.vectors if isinstance(inputs, Resident) else inputs
    if isinstance(inputs, Tensor):
        order, blocks = None, list(inputs.split(16_384 if large else 256))
    elif isinstance(inputs, Examples):
        order, blocks = None, inputs.split(128 if large else texts)
    else:
        order = torch.tensor([len(item) for item in inputs.items]).argsort(stable=True)
        blocks = [inputs[rows] for rows in order.split(128 if large else texts)]
    outputs = [torch.cat(parts).cpu() for parts in zip(*map(function, blocks), strict=True)]
    return outputs if order is None else [each[order.argsort()] for each in outputs]
