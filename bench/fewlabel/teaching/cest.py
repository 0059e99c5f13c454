"""CEST on three clusters in the plane. Fixed random features stand in for the frozen encoder."""

import math
from typing import Any

import torch
from matplotlib.axes import Axes
from torch import Tensor

from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Centre, Head, TextModel
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.cest.training import Labelled
from fewlabel.runs.plane import clusters
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.teaching.plane import draw

CENTRES = [(-1.5, -0.9), (1.5, -0.9), (0.0, 1.5)]
SPREAD = (0.7, 0.7)
SMALL: dict[str, Any] = {"hidden": 16, "teacher_steps": 40, "iterations": 6, "passes": 5, "student_epochs": 2}


class Toy:
    """One run of the real loop: `Toy("cest", tau=3)`. Further arguments are settings."""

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
