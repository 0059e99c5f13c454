"""A run's specification, and the kinds of run that there are."""

import importlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from fewlabel.runtime.files import digest

# Each kind is a module `fewlabel.experiments.<kind>_runs` with three functions:
#   prepare(run, jobs)   once, before the workers start: fetch and cache what many runs share
#   cost(run)            a rough guess at its seconds on one core, made without reading any data
#   train(run, device)   its Outcome
# Raise a kind's version when the same settings would give other scores. That outdates its records.
VERSIONS = {
    "text": 1,
    "image": 1,
    "weights": 1,
    "pool": 2,
    "setfit": 1,
    "tuned": 1,
    "benchmark": 1,
    "plane": 1,
    "detector": 1,
}


@dataclass(frozen=True)
class Run:
    kind: str
    dataset: str
    method: str  # a name for people. It is not keyed, so two names for the same settings share a record.
    seed: int
    settings: dict[str, Any]
    fingerprint: str = ""  # of the data; `sweep.plan` fills it in

    @property
    def key(self) -> str:
        return digest(self.kind, VERSIONS[self.kind], self.dataset, self.seed, self.settings, self.fingerprint)

    @property
    def code(self) -> ModuleType:
        return importlib.import_module(f"fewlabel.experiments.{self.kind}_runs")


@dataclass
class Outcome:
    scores: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # sizes, label counts, the model's revision
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # small ones that a figure needs
