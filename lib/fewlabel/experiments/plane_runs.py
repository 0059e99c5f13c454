"""One seed of the harm map: a method in the plane, with the novel class at each place and share in turn."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from fewlabel.data.sources import GENERATED
from fewlabel.experiments.runs import Outcome, Run
from fewlabel.novel.plane import PLACES, SMALL, A, PlaneRun
from fewlabel.novel.settings import Settings

REACH = 3.0  # the map's cells run from 0 to here on both axes; the other quarters are its mirror images


def specify(algorithm: str, seed: int, cells: int, shares: tuple[float, ...]) -> Run:
    loop = {name: value for name, value in asdict(Settings(**SMALL)).items() if name != "a"}
    settings = {"algorithm": algorithm, "cells": cells, "shares": list(shares), "loop": loop, "a": A}
    return Run("plane", GENERATED, algorithm, seed, settings)


def _cases(run: Run) -> Iterator[dict[str, Any]]:
    for name, (x, y) in PLACES.items():
        yield from ({"place": name, "x": x, "y": y, "share": share} for share in run.settings["shares"])
    steps = np.linspace(0, REACH, run.settings["cells"]).tolist()
    yield from ({"place": "map", "x": x, "y": y, "share": 0.5} for x in steps for y in steps)


def prepare(run: Run, jobs: int) -> None:
    """Nothing: the points come from the seed."""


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
