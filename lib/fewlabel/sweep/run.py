"""A run's specification, and what the sweep needs to know about its kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from fewlabel.runtime.files import digest


@dataclass
class Outcome:
    scores: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # sizes, label counts, the model's revision
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # small ones that a figure needs


@dataclass(frozen=True)
class Kind:
    """The code of one kind of run."""

    name: str
    version: int  # raise it when the same settings would give other scores, which outdates the records
    train: Callable[["Run", torch.device], Outcome]
    cost: Callable[["Run"], float]  # a rough guess at its seconds on one core, made without reading any data
    # Called before the workers start, with the number of cores: refuse bad settings, and cache what runs share.
    prepare: Callable[["Run", int], object] = lambda run, jobs: None
    # A setting that came after records were stored has a neutral value, at which a run does what it did before.
    # There it stays out of the key. These values never change, even if the defaults do.
    neutral: Mapping[str, Any] = field(default_factory=dict)
    grouped_by: str = ""  # runs that agree on this number share work, and so are queued together
    fills_a_gpu: Callable[["Run"], bool] = lambda run: False
    timed: bool = False  # it needs the machine to itself
    packages: tuple[str, ...] = ()  # further ones whose versions its records note


@dataclass(frozen=True)
class Run:
    code: Kind = field(repr=False)
    dataset: str
    method: str  # a name for people. It is not keyed, so two names for the same settings share a record.
    seed: int
    settings: dict[str, Any]
    fingerprint: str = ""  # of the data; `schedule.plan` fills it in
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # a reader's own, by their role

    @property
    def kind(self) -> str:
        return self.code.name

    @property
    def key(self) -> str:
        """A hash of all that can change the score."""
        neutral = self.code.neutral.items()
        keyed = {name: value for name, value in self.settings.items() if (name, value) not in neutral}
        return digest(self.kind, self.code.version, self.dataset, self.seed, keyed, self.fingerprint)

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of these settings that the run has."""
        return {name: self.settings[name] for name in names if name in self.settings}
