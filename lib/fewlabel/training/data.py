"""What a run on images is made of: its data, its length, and the rows that each step reads."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from fewlabel.runtime.batching import batches
from fewlabel.runtime.examples import loaded
from fewlabel.settings import Amount, Count, Positive, Share, settings_part
from fewlabel.training.borrowed import evaluating

Steps = list[tuple[Tensor, Tensor]]  # each step's labelled rows and unlabelled rows


@settings_part
class Training:
    """The settings that belong to the run, and not to its method."""

    epochs: Positive = 25
    steps_per_epoch: Count = 16  # 0: one pass over the unlabelled data, as the authors have it
    labelled_batch: Positive = 50
    unlabelled_batch: Positive = 50
    optimizer: Literal["sgd", "rmsprop", "adam"] = "sgd"
    lr: Amount = 0.1
    gamma: Share = 0.95  # the rate in epoch t is lr * gamma ** t


class Data(NamedTuple):
    """Everything that a method may see, on the model's device. A `Dataset` stands here as `Examples`."""

    labelled: Tensor  #: the labelled examples
    labels: Tensor  #: their classes
    unlabelled: Tensor  #: the pool
    weights: Tensor  #: w of eq. 5 and 6, one for each unlabelled example; all 1 gives eq. 2 and 3


def drawn_rows(data: Data, settings: Training, generator: torch.Generator | None = None) -> Iterator[Steps]:
    """Each epoch's steps, on the CPU.

    The labelled rows have a random stream of their own, so they come in the same order whatever the pool.
    """
    own = torch.Generator().manual_seed(int(torch.randint(2**31, (), generator=generator)))
    steps = zip(
        batches(len(data.labelled), settings.labelled_batch, own),
        batches(len(data.unlabelled), settings.unlabelled_batch, generator),
        strict=False,
    )
    length = settings.steps_per_epoch or math.ceil(len(data.unlabelled) / settings.unlabelled_batch)
    for _ in range(settings.epochs):
        yield list(islice(steps, length))


@torch.no_grad()
def predict(model: nn.Module, inputs: Any) -> Tensor:
    """The logits of a tensor of any length, or of `Examples`, in evaluation mode."""
    blocks = inputs.split(2000 if inputs.device.type == "cuda" else 200)
    with evaluating(model):
        return torch.cat([model(loaded(block)) for block in blocks])
