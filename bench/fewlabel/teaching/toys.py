"""Both papers on points in the plane, drawn with the regions of the classifier that they train."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from torch import Tensor

from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Centre, Head, TextModel
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.cest.training import Labelled
from fewlabel.novel.training import predict
from fewlabel.report.style import BLACK, CLASS_COLOURS, RED
from fewlabel.runs.plane import PlaneRun, Points, clusters
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded

REACH = 3.5  # the pictures span -REACH to REACH
CENTRES = [(-1.5, -0.9), (1.5, -0.9), (0.0, 1.5)]
SPREAD = (0.7, 0.7)
SMALL: dict[str, Any] = {"hidden": 16, "teacher_steps": 40, "iterations": 6, "passes": 5, "student_epochs": 2}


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


class CestToy:
    """CEST's real loop on three clusters: `CestToy("cest", tau=3)`. Further arguments are settings.

    Fixed random features stand in for the frozen encoder.
    """

    def __init__(
        self, method: str, labels_per_class: int = 2, seed: int = 0, roughness: float = 0.6, **changes: Any
    ) -> None:
        self.labelled = clusters(CENTRES, labels_per_class, SPREAD, 3 * seed)
        self.pool, self.test = (clusters(CENTRES, 100, SPREAD, 3 * seed + part) for part in (1, 2))
        settings = Settings(**(SMALL | changes | METHODS[method]))
        with seeded(seed), threads(1):
            self._directions, self._phases = torch.randn(2, 64) * roughness, torch.rand(64) * 2 * math.pi
            self._centre = Centre(self._features(self.pool.xy).mean(0))
            self.model = TextModel(Head(64, len(CENTRES), settings))
            known = Labelled(self.encode(self.labelled.xy), self.labelled.labels)
            self.history = self_train(
                self.model, known, self.encode(self.pool.xy), settings, observe=lambda *_: {"accuracy": self.accuracy}
            )

    def _features(self, xy: Tensor) -> Tensor:
        return torch.cos(xy @ self._directions + self._phases)

    def encode(self, xy: Tensor) -> Tensor:
        return self._centre(self._features(xy))

    @property
    def accuracy(self) -> float:
        """In percent, on points that training never saw."""
        logits, _ = self.model.read(self.encode(self.test.xy))
        return 100 * (logits.argmax(1) == self.test.labels).float().mean().item()

    def draw(self, axis: Axes, heading: str) -> None:
        heading = f"{heading}: {self.accuracy:.0f}%"
        draw(axis, lambda xy: self.model.read(self.encode(xy))[0], self.labelled, self.pool.xy, heading)


class NovelToy(PlaneRun):
    """Paper 2's real loops on two known classes and a novel one."""

    def draw(self, axis: Axes, heading: str) -> None:
        """Novel points are red crosses, whose size follows their weight."""
        draw(axis, lambda xy: predict(self.model, xy), self.labelled, self.known.xy, f"{heading}: {self.accuracy:.1f}%")
        sizes = 1 + 14 * self.weights[len(self.known.xy) :]
        axis.scatter(self.novel[:, 0], self.novel[:, 1], s=sizes, marker="x", linewidths=0.6, color=RED)
