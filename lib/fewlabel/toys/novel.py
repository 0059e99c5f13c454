"""Paper 2 in the plane: two known classes, and a novel one that reaches across the gap between them."""

from typing import Any

import torch
from matplotlib.axes import Axes

from fewlabel.novel.mean_teacher import mean_teacher
from fewlabel.novel.networks import perceptron
from fewlabel.novel.pseudo_label import pseudo_label
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, predict
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.report.style import RED
from fewlabel.runtime.devices import seeded, threads
from fewlabel.toys.plane import clusters, draw

CENTRES = [(-1.0, -0.6), (1.0, -0.6)]
SPREAD = (0.45, 0.9)
NOVEL_CENTRE, NOVEL_SPREAD = (0.6, 2.2), (1.0, 0.3)
SMALL: dict[str, Any] = {"epochs": 10, "steps_per_epoch": 12, "ramp_start": 2, "ramp_end": 6, "lr": 0.3, "eta": 0.9}


class Toy:
    """One run of the real method: `Toy("pseudo_label", "with_weights", beta=5)`. Further arguments are settings."""

    def __init__(
        self, algorithm: str, scenario: str, novel_share: float = 0.5, beta: float = 5, seed: int = 0, **changes: Any
    ) -> None:
        self.labelled = clusters(CENTRES, 3, SPREAD, 4 * seed)
        self.known, self.test = (clusters(CENTRES, 150, SPREAD, 4 * seed + part) for part in (1, 2))
        count = 0 if scenario in ("exclude", "include_pure") else round(300 * novel_share / (1 - novel_share))
        self.novel = clusters([NOVEL_CENTRE], count, NOVEL_SPREAD, 4 * seed + 3).xy
        self.pool = torch.cat([self.known.xy, self.novel])
        self.weights = torch.ones(len(self.pool))
        if scenario.startswith("with_weights"):
            self.weights = distance_weights(nearest_labelled_distance(self.pool, self.labelled.xy), beta)
        method = pseudo_label if algorithm == "pseudo_label" or scenario == "exclude" else mean_teacher
        settings = Settings(**(SMALL | changes)).updated({"a": 0} if scenario == "exclude" else {})
        with seeded(seed), threads(1):
            self.model, self.history = method(
                perceptron(2, 2, 32), Data(*self.labelled, self.pool, self.weights), settings
            )

    @property
    def accuracy(self) -> float:
        """In percent, on points of the known classes that training never saw."""
        return 100 * (predict(self.model, self.test.xy).argmax(1) == self.test.labels).float().mean().item()

    def draw(self, axis: Axes, heading: str) -> None:
        """Novel points are red crosses, whose size follows their weight."""
        draw(axis, lambda xy: predict(self.model, xy), self.labelled, self.known.xy, f"{heading}: {self.accuracy:.0f}%")
        axis.scatter(
            self.novel[:, 0],
            self.novel[:, 1],
            s=1 + 14 * self.weights[len(self.known.xy) :],
            marker="x",
            linewidths=0.6,
            color=RED,
        )
