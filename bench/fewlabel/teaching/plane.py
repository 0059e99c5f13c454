"""Points in the plane, and a classifier's regions over them."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from torch import Tensor

from fewlabel.report.style import BLACK, CLASS_COLOURS
from fewlabel.runs.plane import Points

REACH = 3.5  # the pictures span -REACH to REACH


def draw(axis: Axes, classify: Callable[[Tensor], Tensor], labelled: Points, unlabelled: Tensor, heading: str) -> None:
    """The regions of `classify`, which maps points to logits, under the unlabelled and the labelled points."""
    steps = torch.linspace(-REACH, REACH, 120)
    regions = classify(torch.cartesian_prod(steps, steps)).argmax(1).reshape(120, 120).T
    colours = ListedColormap(CLASS_COLOURS[: int(labelled.labels.max()) + 1])
    axis.imshow(
        regions, cmap=colours, vmin=0, vmax=colours.N - 1, alpha=0.22, origin="lower", extent=(-REACH, REACH) * 2
    )
    axis.scatter(unlabelled[:, 0], unlabelled[:, 1], s=4, color="#888888", linewidths=0)
    axis.scatter(
        labelled.xy[:, 0],
        labelled.xy[:, 1],
        s=45,
        c=np.array(CLASS_COLOURS)[labelled.labels],
        edgecolors=BLACK,
        zorder=3,
    )
    axis.set(title=heading, xticks=[], yticks=[], xlim=(-REACH, REACH), ylim=(-REACH, REACH))
    axis.spines[:].set_visible(False)
