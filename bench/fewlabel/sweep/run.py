"""A run's specification, and what the sweep needs to know about its kind."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from fewlabel.runtime.files import digest
from fewlabel.settings import Tree
from fewlabel.sweep import source
from fewlabel.sweep.by_value import OwnFunction
from fewlabel.sweep.timing import Work

Spec = TypeVar("Spec", bound=Tree)


@dataclass
class Outcome:
    scores: dict[str, Any]
    history: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # sizes, label counts, the model's revision
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # small ones that a figure needs


# A kind's functions have names, since a lambda would be pickled as bytecode, which another Python cannot read.
def nothing(*_: Any) -> Any:
    return ()


def always(*_: Any) -> bool:
    return True


@dataclass(frozen=True)
class Stacking(Generic[Spec]):
    """How a GPU trains runs that differ only in their seeds, all in one step."""

    suits: Callable[["Run[Spec]"], bool]
    train: Callable[[list["Run[Spec]"], torch.device], list[Outcome | FloatingPointError]]  # it seeds each run itself
    room: Callable[["Run[Spec]"], int] = always  # a seed's memory, in units of `tasks.BYTES_A_SEED`


@dataclass(frozen=True)
class Kind(Generic[Spec]):
    """The code of one kind of run."""

    name: str  #: which starts the file name of its records
    version: int  #: raise it when the same settings would give other scores, which outdates the records
    train: Callable[["Run[Spec]", torch.device], Outcome]  #: trains one run on a device
    cost: Callable[["Run[Spec]"], float] | None = None  #: a guess at one core's seconds, if its steps cannot be timed
    #: Called before the workers start, with the number of cores, to refuse bad settings and cache what runs share.
    prepare: Callable[["Run[Spec]", int], object] = nothing
    #: Values at which a setting stays out of the key. Give one to a new setting, so that stored runs keep their keys.
    neutral: Mapping[str, Any] = field(default_factory=dict)
    grouped_by: str = ""  #: runs that agree on this number share work, and so are queued together
    fills_a_gpu: Callable[["Run[Spec]"], bool] = nothing  #: or else several runs share one
    timed: bool = False  #: it needs the machine to itself
    packages: tuple[str, ...] = ()  #: further ones whose versions its records note
    spec: type[Spec] | None = None  #: the class of its settings
    #: The steps of a run, or of a stack of so many seeds, as a list of `Work`. Timing a few of them gives an estimate.
    work: Callable[["Run[Spec]", int], Sequence[Work]] = nothing
    models: tuple[str, ...] = ()  #: the settings that name a model, which a job must carry
    #: The files of fewlabel that make a run's scores, as patterns such as `cest/*`. An edit to one outdates its record.
    sources: Callable[["Run[Spec]"], Sequence[str]] = nothing
    stacking: Stacking[Spec] | None = None  #: how a GPU trains several seeds at once, if it can


@lru_cache(maxsize=256)
def _tree(spec: Any, settings: str) -> Any:
    """All seeds of a run share it."""
    return spec.of(json.loads(settings))


@dataclass(frozen=True)
class Run(Generic[Spec]):
    code: Kind[Spec] = field(repr=False)
    dataset: str
    method: str  # a name for people. It is not keyed, so two names for the same settings share a record.
    seed: int
    settings: dict[str, Any]  # by name, as they are keyed and stored
    fingerprint: str = ""  # of the data; `schedule.plan` fills it in
    functions: Mapping[str, OwnFunction] = field(default_factory=dict)  # a reader's own, by their role
    whole: bool = False  # it needs more of its data set than our sample has
    parameters: dict[str, Any] = field(default_factory=dict)  # of those functions, and keyed with them
    swept: dict[str, Any] = field(default_factory=dict)  # its value of each setting or parameter that had several
    asked: dict[str, Any] = field(default_factory=dict)  # settings as they were asked for, where the key has others

    @property
    def kind(self) -> str:
        return self.code.name

    @cached_property
    def spec(self) -> Spec:
        """The settings as the code reads them. One that is not in the key has its default, so no other can act."""
        spec: Any = self.code.spec
        return _tree(spec, json.dumps(self.settings))

    @cached_property
    def read(self) -> dict[str, Any]:
        """Those of its settings that can make a difference to it."""
        absent = self.spec.values.keys() - self.spec.read.keys() if self.code.spec else ()
        return {name: value for name, value in self.settings.items() if name not in absent}

    @property
    def keyed(self) -> dict[str, Any]:
        neutral = self.code.neutral.items()
        return {name: value for name, value in self.settings.items() if (name, value) not in neutral}

    @property
    def key(self) -> str:
        """A hash of all that can change the score."""
        edited = [self.edited] if self.edited else []
        return digest(self.kind, self.code.version, self.dataset, self.seed, self.keyed, self.fingerprint, *edited)

    @property
    def edited(self) -> dict[str, str]:
        """Those of its files that differ from the code behind the stored records, with their hashes."""
        return source.edits_among(self.code.sources(self)) if source.edits() else {}

    @property
    def models(self) -> dict[str, str]:
        """The name or the folder of each model that it loads, by the setting that says so."""
        return {setting: name for setting, name in self.pick(*self.code.models).items() if name}

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of these settings that the run has."""
        return {name: self.settings[name] for name in names if name in self.settings}


def with_todays_code(runs: list[Run]) -> list[Run]:
    """The runs, keyed by a reader's functions as they are now. They may have been edited since the runs were made."""
    now = {old: OwnFunction(old.function) for old in {each for run in runs for each in run.functions.values()}}
    return [
        replace(
            run,
            functions={role: now[old] for role, old in run.functions.items()},
            settings=run.settings | {f"own_{role}": now[old].digest for role, old in run.functions.items()},
        )
        for run in runs
    ]
