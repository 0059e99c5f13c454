"""Points in the plane, for the toys and the synthetic experiments."""

from typing import NamedTuple

import torch
from torch import Tensor

Place = tuple[float, float]


class Points(NamedTuple):
    xy: Tensor
    labels: Tensor


def clusters(centres: list[Place], each: int, spread: Place, seed: int) -> Points:
    """`each` Gaussian points around every centre, whose place in the list is their label."""
    labels = torch.arange(len(centres)).repeat_interleave(each)
    noise = torch.randn(len(labels), 2, generator=torch.Generator().manual_seed(seed))
    return Points(torch.tensor(centres)[labels] + noise * torch.tensor(spread), labels)
