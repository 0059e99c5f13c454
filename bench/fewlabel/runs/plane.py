"""Paper 2 on two known classes in the plane, with a novel class whose place and share can be chosen."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel import keys
from fewlabel.data.catalogue import GENERATED
from fewlabel.interface.flat import IMAGE_METHODS, Settings, configured
from fewlabel.later.networks import perceptron
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.runs.image import source_files
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.settings import Flat
from fewlabel.sweep.run import Kind, Outcome, Run
from fewlabel.training.data import Data, predict
from fewlabel.training.loop import History, fit

Place = tuple[float, float]
CENTRES = [(-1.2, 0.0), (1.2, 0.0)]
SPREAD, NOVEL_SPREAD = (0.5, 0.8), (0.4, 0.4)
PLACES = {"between": (0.0, 0.0), "beside one": (1.2, 2.0), "far away": (0.0, 3.0)}
SMALL: dict[str, Any] = {"epochs": 10, "steps_per_epoch": 12, "ramp_start": 2, "ramp_end": 6, "lr": 0.3, "eta": 0.9}
A: dict[str, Any] = {"pseudo_label": 1, "mean_teacher": 10}
REACH = 3.0  # the harm map's cells run from 0 to here on both axes; the other quarters are its mirror images


class Points(NamedTuple):
    xy: Tensor
    labels: Tensor


def clusters(centres: list[Place], each: int, spread: Place, seed: int) -> Points:
    """`each` Gaussian points around every centre, whose place in the list is their label."""
    labels = torch.arange(len(centres)).repeat_interleave(each)
    noise = torch.randn(len(labels), 2, generator=torch.Generator().manual_seed(seed))
    return Points(torch.tensor(centres)[labels] + noise * torch.tensor(spread), labels)


def trained(algorithm: str, scenario: str, network: nn.Module, data: Data, changes: Flat) -> tuple[nn.Module, History]:
    """By one of the paper's methods in a short run, or by the labels alone."""
    settings = Settings(**SMALL | {"a": A[algorithm]} | changes | ({"a": 0} if scenario == "exclude" else {}))
    method = IMAGE_METHODS["pseudo_label" if scenario == "exclude" else algorithm]
    model, history = fit(configured(method, settings), network, data, settings)
    return model.eval(), history


class PlaneRun:
    """One run, trained as it is made: `PlaneRun("pseudo_label", "with_weights", beta=5)`.

    Further arguments are settings. The scenarios of a seed share their labels, known pool and first weights.
    """

    def __init__(
        self,
        algorithm: str,
        scenario: str,
        novel_share: float = 0.5,
        beta: float = 5,
        seed: int = 0,
        place: Place = (0.0, 2.25),
        **changes: Any,
    ) -> None:
        self.labelled = clusters(CENTRES, 3, SPREAD, 4 * seed)
        self.known, self.test = (
            clusters(CENTRES, 150, SPREAD, 4 * seed + 1),
            clusters(CENTRES, 1000, SPREAD, 4 * seed + 2),
        )
        count = 0 if scenario in ("exclude", "include_pure") else round(300 * novel_share / (1 - novel_share))
        self.novel = clusters([place], count, NOVEL_SPREAD, 4 * seed + 3).xy
        self.pool = torch.cat([self.known.xy, self.novel])
        self.weights = torch.ones(len(self.pool))
        if scenario.startswith("with_weights"):
            self.weights = distance_weights(nearest_labelled_distance(self.pool, self.labelled.xy), beta)
        with seeded(seed), threads(1):
            data = Data(*self.labelled, self.pool, self.weights)
            self.model, self.history = trained(algorithm, scenario, perceptron(2, 2, 32), data, changes)

    @property
    def accuracy(self) -> float:
        """In percent, on points of the known classes that training never saw."""
        return 100 * (predict(self.model, self.test.xy).argmax(1) == self.test.labels).float().mean().item()


def specify(algorithm: str, seed: int, cells: int, shares: list[float]) -> Run:
    """One seed of the harm map: a method, with the novel class at each place and share in turn."""
    settings = {"algorithm": algorithm, "cells": cells, "shares": list(shares), "loop": SMALL, "a": A}
    return Run(KIND, GENERATED, algorithm, seed, settings)


def _cases(run: Run) -> Iterator[dict[str, Any]]:
    for name, (x, y) in PLACES.items():
        yield from ({"place": name, "x": x, "y": y, "share": share} for share in run.settings["shares"])
    steps = np.linspace(0, REACH, run.settings["cells"]).tolist()
    yield from ({"place": "map", "x": x, "y": y, "share": 0.5} for x in steps for y in steps)


def train(run: Run, device: torch.device) -> Outcome:
    """Each entry of the history is a dirty pool, with its harm: the pure pool's accuracy less its own."""
    algorithm = run.settings["algorithm"]
    pure, alone = (PlaneRun(algorithm, scenario, seed=run.seed).accuracy for scenario in ("include_pure", "exclude"))
    history = []
    for case in _cases(run):
        dirty = PlaneRun(algorithm, "include_dirty", case["share"], seed=run.seed, place=(case["x"], case["y"]))
        history.append(case | {"harm": pure - dirty.accuracy})
    return Outcome({"accuracy": pure, "exclude_accuracy": alone}, history)


KIND: Kind = Kind("plane", 1, train, neutral=keys.NEUTRAL_FOR_THE_PLANE, sources=source_files)
