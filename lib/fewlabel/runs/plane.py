"""One seed of the harm map: a method in the plane, with the novel class at each place and share in turn."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from fewlabel.data.sources import GENERATED
from fewlabel.novel.plane import PLACES, SMALL, A, PlaneRun
from fewlabel.novel.settings import Settings
from fewlabel.sweep.run import Kind, Outcome, Run

REACH = 3.0  # the map's cells run from 0 to here on both axes; the other quarters are its mirror images


def specify(algorithm: str, seed: int, cells: int, shares: tuple[float, ...]) -> Run:
    loop = {name: value for name, value in asdict(Settings(**SMALL)).items() if name != "a"}
    settings = {"algorithm": algorithm, "cells": cells, "shares": list(shares), "loop": loop, "a": A}
    return Run(KIND, GENERATED, algorithm, seed, settings)


def _cases(run: Run) -> Iterator[dict[str, Any]]:
    for name, (x, y) in PLACES.items():
        yield from ({"place": name, "x": x, "y": y, "share": share} for share in run.settings["shares"])
    steps = np.linspace(0, REACH, run.settings["cells"]).tolist()
    yield from ({"place": "map", "x": x, "y": y, "share": 0.5} for x in steps for y in steps)


def cost(run: Run) -> float:
    return 0.2 * (2 + len(list(_cases(run))))


def train(run: Run, device: torch.device) -> Outcome:
    """Each entry of the history is a dirty pool, with its harm: the pure pool's accuracy less its own."""
    algorithm = run.settings["algorithm"]
    pure, alone = (PlaneRun(algorithm, scenario, seed=run.seed).accuracy for scenario in ("include_pure", "exclude"))
    history = []
    for case in _cases(run):
        dirty = PlaneRun(algorithm, "include_dirty", case["share"], seed=run.seed, place=(case["x"], case["y"]))
        history.append(case | {"harm": pure - dirty.accuracy})
    return Outcome({"accuracy": pure, "exclude_accuracy": alone}, history)


_FIRST_LOOP: dict[str, Any] = {
    "epochs": 10,
    "steps_per_epoch": 12,
    "ramp_start": 2,
    "ramp_end": 6,
    "lr": 0.3,
    "eta": 0.9,
}
_FIRST_LOOP |= {"labelled_batch": 50, "unlabelled_batch": 50, "optimizer": "sgd", "gamma": 0.95}
KIND = Kind("plane", 1, train, cost, neutral={"loop": _FIRST_LOOP, "a": {"pseudo_label": 1, "mean_teacher": 10}})
