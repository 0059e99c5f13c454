"""Scoring and drawing a classifier of points in the plane."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from torch import Tensor

from fewlabel.report.style import BLACK, CLASS_COLOURS, GREY, RED
from fewlabel.runs.plane import Points

Classifier = Callable[[Tensor], Tensor]  # points (n, 2) to a score for each class (n, C), of which the highest wins
REACH = 3.5  # the pictures span -REACH to REACH


@torch.no_grad()
def accuracy(classify: Classifier, test: Points) -> float:
    """In percent."""
    return 100 * (classify(test.xy).argmax(1) == test.labels).double().mean().item()


def draw_points(axis: Axes, labelled: Points, unlabelled: Tensor, heading: str) -> None:
    """Unlabelled points are small and grey. Labelled ones are large, in the colour of their class."""
    axis.scatter(unlabelled[:, 0], unlabelled[:, 1], s=5, color=GREY, linewidths=0)
    colours = np.array(CLASS_COLOURS)[labelled.labels]
    axis.scatter(labelled.xy[:, 0], labelled.xy[:, 1], s=45, c=colours, edgecolors=BLACK, zorder=3)
    axis.set(title=heading, xticks=[], yticks=[], xlim=(-REACH, REACH), ylim=(-REACH, REACH), aspect="equal")
    axis.spines[:].set_visible(False)


@torch.no_grad()
def draw(axis: Axes, classify: Classifier, labelled: Points, unlabelled: Tensor, heading: str) -> None:
    """The points, on a background in the colour of the class that `classify` predicts there."""
    steps = torch.linspace(-REACH, REACH, 120)
    regions = classify(torch.cartesian_prod(steps, steps)).argmax(1).reshape(120, 120).T
    colours = ListedColormap(CLASS_COLOURS[: int(labelled.labels.max()) + 1])
    square = (-REACH, REACH, -REACH, REACH)
    axis.imshow(
        regions, colours, vmin=0, vmax=colours.N - 1, alpha=0.22, origin="lower", extent=square, interpolation="nearest"
    )
    draw_points(axis, labelled, unlabelled, heading)


def draw_novel(axis: Axes, novel: Tensor, weights: Tensor | float = 1.0) -> None:
    """Points of a novel class are red crosses, whose size follows their weight."""
    axis.scatter(novel[:, 0], novel[:, 1], s=1 + 14 * weights, marker="x", linewidths=0.6, color=RED)
