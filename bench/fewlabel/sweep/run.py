"""A run's specification, and what the sweep needs to know about its kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
import torch

from fewlabel.runtime.files import digest
from fewlabel.settings import Checked

Spec = TypeVar("Spec", bound=Checked)


@dataclass
class Outcome:
    scores: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # sizes, label counts, the model's revision
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # small ones that a figure needs


class Work(NamedTuple):
    """A rough count of what a run computes, made without reading any data."""

    operations: float  # floating-point ones
    steps: float  # passes through a network. A GPU needs a while to start each, however small
    shared: dict[str, float]  # the operations of what runs share and the cache lacks, by a key


@dataclass(frozen=True)
class Kind(Generic[Spec]):
    """The code of one kind of run."""

    name: str
    version: int  # raise it when the same settings would give other scores, which outdates the records
    train: Callable[["Run[Spec]", torch.device], Outcome]
    cost: Callable[["Run[Spec]"], float] | None = None  # a guess at one core's seconds, until a record has them
    # Called before the workers start, with the number of cores: refuse bad settings, and cache what runs share.
    prepare: Callable[["Run[Spec]", int], object] = lambda run, jobs: None
    # A setting that came after records were stored has a neutral value, at which a run does what it did before.
    # There it stays out of the key. These values never change, even if the defaults do.
    neutral: Mapping[str, Any] = field(default_factory=dict)
    grouped_by: str = ""  # runs that agree on this number share work, and so are queued together
    fills_a_gpu: Callable[["Run[Spec]"], bool] = lambda run: False
    timed: bool = False  # it needs the machine to itself
    packages: tuple[str, ...] = ()  # further ones whose versions its records note
    spec: type[Spec] | None = None  # the class of its settings
    work: Callable[["Run[Spec]"], Work] | None = None


@dataclass(frozen=True)
class Run(Generic[Spec]):
    code: Kind[Spec] = field(repr=False)
    dataset: str
    method: str  # a name for people. It is not keyed, so two names for the same settings share a record.
    seed: int
    settings: dict[str, Any]  # by name, as they are keyed and stored
    fingerprint: str = ""  # of the data; `schedule.plan` fills it in
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # a reader's own, by their role
    whole: bool = False  # it needs more of its data set than our sample has
    varied: dict[str, Any] = field(default_factory=dict)  # what tells it from others of its name; not keyed

    @property
    def kind(self) -> str:
        return self.code.name

    @cached_property
    def spec(self) -> Spec:
        """The settings as the code reads them. One that is not in the key has its default, so no other can act."""
        return cast(type[Spec], self.code.spec).of(self.settings)

    @property
    def keyed(self) -> dict[str, Any]:
        neutral = self.code.neutral.items()
        return {name: value for name, value in self.settings.items() if (name, value) not in neutral}

    @property
    def key(self) -> str:
        """A hash of all that can change the score."""
        return digest(self.kind, self.code.version, self.dataset, self.seed, self.keyed, self.fingerprint)

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of these settings that the run has."""
        return {name: self.settings[name] for name in names if name in self.settings}
