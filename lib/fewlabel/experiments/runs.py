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

# A setting that came after records were stored has a neutral value: the one at which a run does what it did before.
# There it stays out of the key. Never change a value here; these need not be the defaults.
_CLASSIFIER = {"iterations": 10, "tau": 10.0, "lam": 0.75, "k": 2}
_PEERS = {"regression_c": 10.0, "self_training_c": 100.0, "least_confidence": 0.75, "neighbours": 40, "clamping": 0.5}
_PLANE = {"epochs": 10, "steps_per_epoch": 12, "ramp_start": 2, "ramp_end": 6, "lr": 0.3, "eta": 0.9}
_PLANE |= {"labelled_batch": 50, "unlabelled_batch": 50, "optimizer": "sgd", "gamma": 0.95}
NEUTRAL: dict[str, dict[str, Any]] = {
    "image": {"standardise": True, "input_noise": 0.0, "dropout": 0.0, "scored_network": "teacher"},
    "pool": _CLASSIFIER | _PEERS,
    "tuned": _CLASSIFIER,
    "plane": {"loop": _PLANE, "a": {"pseudo_label": 1, "mean_teacher": 10}},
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
        neutral = NEUTRAL.get(self.kind, {}).items()
        keyed = {name: value for name, value in self.settings.items() if (name, value) not in neutral}
        return digest(self.kind, VERSIONS[self.kind], self.dataset, self.seed, keyed, self.fingerprint)

    @property
    def code(self) -> ModuleType:
        return importlib.import_module(f"fewlabel.experiments.{self.kind}_runs")


@dataclass
class Outcome:
    scores: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # sizes, label counts, the model's revision
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # small ones that a figure needs
