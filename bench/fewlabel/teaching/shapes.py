"""Two-class problems in the plane for the notebooks on the basics, with two small models and a training loop."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from fewlabel.runs.plane import Place, Points, clusters
from fewlabel.runtime.cpu import threads
from fewlabel.teaching.drawing import REACH, Classifier, accuracy, draw

POOL, TEST = 300, 1000  # points
PLACES = {"above": (0.6, 2.25), "between": (0.0, 0.0), "behind": (3.0, 0.0)}  # of a novel class, by the stripes


class Problem(NamedTuple):
    """A method may see `labelled` and `pool`. The `test` points only score it."""

    labelled: Points
    pool: Tensor
    test: Points

    def accuracy(self, classify: Classifier) -> float:
        return accuracy(classify, self.test)

    def draw(self, axis: Axes, classify: Classifier, heading: str) -> None:
        draw(axis, classify, self.labelled, self.pool, f"{heading}: {self.accuracy(classify):.0f}%")


def _on_moons(count: int, first: float, last: float, generator: torch.Generator) -> Points:
    """Points of alternating classes, from the part of each moon between the shares `first` and `last` of its length."""
    labels = torch.arange(count) % 2
    angle = math.pi * (first + (last - first) * torch.rand(count, generator=generator))
    upper = 2 * torch.stack([-angle.cos() - 0.5, angle.sin() - 0.25], dim=1)
    xy = upper * (1 - 2 * labels[:, None])  # the lower moon is the upper one, turned by half a circle
    return Points(xy + 0.12 * torch.randn(count, 2, generator=generator), labels)


def moons(seed: int, unlabelled: int = POOL) -> Problem:
    """Two interlocking half circles, with one labelled point in the middle part of each."""
    generator = torch.Generator().manual_seed(seed)
    labelled, test = _on_moons(2, 0.3, 0.6, generator), _on_moons(TEST, 0, 1, generator)
    return Problem(labelled, _on_moons(POOL, 0, 1, generator).xy[:unlabelled], test)


def stripes(seed: int, height: float = 0.6, labels_per_class: int = 1) -> Problem:
    """Two upright stripes. The left one's labels lie about `height` above its middle, and the right one's as far below.

    The labels alone therefore suggest a tilted boundary, which leaves the pool something to put right.
    """
    centres, spread = [(-1.2, 0.0), (1.2, 0.0)], (0.35, 1.2)
    labelled = clusters([(-1.2, height), (1.2, -height)], labels_per_class, (0.15, 0.15), 4 * seed)
    pool, test = clusters(centres, POOL // 2, spread, 4 * seed + 1), clusters(centres, TEST // 2, spread, 4 * seed + 2)
    return Problem(labelled, pool.xy, test)


def novel_class(seed: int, count: int, place: Place = PLACES["above"]) -> Tensor:
    """A round cluster of a third class, to add to the pool of `stripes`."""
    return clusters([place], count, (0.35, 0.35), 4 * seed + 3).xy


def line() -> nn.Module:
    """Logistic regression, whose boundary is a straight line. It starts with no preference for either class."""
    model = nn.Linear(2, 2)
    nn.init.zeros_(model.weight)
    nn.init.zeros_(model.bias)
    return model


class Curve(nn.Module):
    """Logistic regression on a grid of bell-shaped bumps, whose boundary can bend."""

    def __init__(self) -> None:
        super().__init__()
        self.grid = torch.linspace(-REACH, REACH, 15)
        self.heights = nn.Parameter(torch.zeros(15 * 15, 2))

    def forward(self, xy: Tensor) -> Tensor:
        across, up = torch.exp(-((xy[:, :, None] - self.grid) / 0.4).square() / 2).unbind(1)
        return (across[:, :, None] * up[:, None, :]).flatten(1) @ self.heights


def fit(model: nn.Module, loss: Callable[[], Tensor], steps: int, lr: float) -> nn.Module:
    """Lower `loss` by gradient descent with momentum, and return the model."""
    optimiser = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    with threads(1):
        for _ in range(steps):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
    return model
