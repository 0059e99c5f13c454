"""Both papers on points in the plane, drawn with the regions of the classifier that they train."""

import math
from typing import Any

import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.errors import check_choice, check_number
from fewlabel.later.networks import InputNoise, perceptron
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.runs import plane
from fewlabel.runs.plane import Place, clusters
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.teaching.drawing import accuracy, draw, draw_novel
from fewlabel.teaching.shapes import PLACES, POOL, novel_class, stripes
from fewlabel.training.data import Data, predict

CENTRES = [(-1.5, -0.9), (1.5, -0.9), (0.0, 1.5)]
SPREAD = (0.7, 0.7)
SMALL: dict[str, Any] = {"hidden": 16, "teacher_steps": 40, "iterations": 6, "passes": 5, "student_epochs": 2}
SCENARIOS = {  # each one's heading in a picture
    "exclude": "Baseline",
    "include_pure": "Pure pool",
    "include_dirty": "Dirty pool",
    "with_weights": "Dirty pool, weighted",
}
NOISE = 0.45  # on the training inputs, in every scenario. Without it a pool adds little, and to Mean Teacher nothing

# The pages show seed 0. These are added to the seed, so that seed 0 is a typical draw; a test holds it to that.
CEST_OFFSET, NOVEL_OFFSET = 16, 3


class CestToy:
    """CEST's real loop on three clusters: `CestToy("cest", tau=3)`. Further arguments are settings.

    Fixed random features stand in for the frozen encoder.
    """

    def __init__(
        self, method: str, labels_per_class: int = 2, seed: int = 0, roughness: float = 0.6, **changes: Any
    ) -> None:
        check_choice("method", method, METHODS)
        seed += CEST_OFFSET
        self.labelled = clusters(CENTRES, labels_per_class, SPREAD, 3 * seed)
        self.pool, self.test = (clusters(CENTRES, 100, SPREAD, 3 * seed + part) for part in (1, 2))
        settings = Settings(**(SMALL | changes | METHODS[method]))
        with seeded(seed), threads(1):
            self._directions, self._phases = torch.randn(2, 64) * roughness, torch.rand(64) * 2 * math.pi
            self.model = TextModel(Head(64, len(CENTRES), settings))
            known = Labelled(self.encode(self.labelled.xy), self.labelled.labels)
            self.history = self_train(
                self.model, known, self.encode(self.pool.xy), settings, observe=lambda *_: {"accuracy": self.accuracy}
            )

    def encode(self, xy: Tensor) -> Tensor:
        return torch.cos(xy @ self._directions + self._phases)

    def classify(self, xy: Tensor) -> Tensor:
        return self.model.read(self.encode(xy))[0]

    @property
    def accuracy(self) -> float:
        """In percent, on points that training never saw."""
        return accuracy(self.classify, self.test)

    def draw(self, axis: Axes, heading: str) -> None:
        draw(axis, self.classify, self.labelled, self.pool.xy, f"{heading}: {self.accuracy:.1f}%")


class NovelToy:
    """The second paper's real loops on two stripes and a novel class: `NovelToy("pseudo_label", "with_weights")`.

    `place` is where the novel class lies: a point (x, y), or "above", "between" or "behind". Further arguments are
    settings. The scenarios of a seed share their labels, their pool of known classes and their first weights.
    """

    def __init__(
        self,
        algorithm: str,
        scenario: str,
        novel_share: float = 0.5,
        beta: float = 5,
        seed: int = 0,
        place: Place | str = "above",
        **changes: Any,
    ) -> None:
        check_choice("algorithm", algorithm, plane.A)
        check_choice("scenario", scenario, SCENARIOS)
        check_number("novel_share", novel_share, 0, 0.95)
        if isinstance(place, str):
            check_choice("place", place, PLACES)
            place = PLACES[place]
        seed += NOVEL_OFFSET

        self.labelled, self.known, self.test = stripes(seed, labels_per_class=3)
        count = 0 if scenario in ("exclude", "include_pure") else round(POOL * novel_share / (1 - novel_share))
        self.novel = novel_class(seed, count, place)
        self.pool = torch.cat([self.known, self.novel])
        self.weights = torch.ones(len(self.pool))
        if scenario == "with_weights":
            self.weights = distance_weights(nearest_labelled_distance(self.pool, self.labelled.xy), beta)

        data = Data(self.labelled.xy, self.labelled.labels, self.pool, self.weights)
        with seeded(seed), threads(1):
            network = nn.Sequential(InputNoise(NOISE), perceptron(2, 2, 32))
            self.model, self.history = plane.trained(algorithm, scenario, network, data, changes)

    def classify(self, xy: Tensor) -> Tensor:
        return predict(self.model, xy)

    @property
    def accuracy(self) -> float:
        """In percent, on points of the known classes that training never saw."""
        return accuracy(self.classify, self.test)

    def draw(self, axis: Axes, heading: str) -> None:
        draw(axis, self.classify, self.labelled, self.known, f"{heading}: {self.accuracy:.1f}%")
        draw_novel(axis, self.novel, self.weights[POOL:])


class HarmMapToy(plane.PlaneRun):
    """One of the very runs that the harm map is made of. Its labels are drawn at random, and it has no input noise."""

    def draw(self, axis: Axes, heading: str) -> None:
        draw(axis, lambda xy: predict(self.model, xy), self.labelled, self.known.xy, f"{heading}: {self.accuracy:.1f}%")
        draw_novel(axis, self.novel)
