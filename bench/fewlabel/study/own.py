"""Methods and data sets of a reader's own, which a `Study` takes beside ours. `docs/extending.md` shows how."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import Tensor

from fewlabel.cest.losses import Loss
from fewlabel.cest.selection import Sampler
from fewlabel.data.catalogue import SOURCES
from fewlabel.errors import FewlabelError, counted
from fewlabel.interface.flat import NAMES, built_on, chosen_settings, own_parameters
from fewlabel.interface.train import as_method
from fewlabel.runtime.devices import seeded
from fewlabel.study.own_data import image_set, text_set
from fewlabel.study.titles import OUR_ROWS, TITLES
from fewlabel.sweep.by_value import OwnFunction
from fewlabel.training.batch import Batch
from fewlabel.training.method import Method

__all__ = ["ImageMethod", "TextMethod", "Weighting", "image_set", "text_set"]
# How many arguments we give a function in each role. An algorithm is a `Method`, and a method is a whole loop.
ARGUMENTS = {"sampler": 2, "loss": 2, "train": 3, "view": 1}
ARGUMENTS |= {"algorithm": 3, "unlabelled_loss": 1, "method": 3, "weighting": 2}


def _is_taken(name: str) -> bool:
    return name.strip().casefold() in {ours.casefold() for ours in (*OUR_ROWS, *TITLES.values(), *SOURCES)}


class Own:
    """A part of a run that a reader brings. Of its `settings`, those that its functions name are theirs alone."""

    name: str
    settings: dict[str, Any]

    def functions(self) -> dict[str, Any]:
        """By their role."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise FewlabelError(f"A method needs a name first; got {self.name!r}.")
        if _is_taken(self.name):
            raise FewlabelError(f"One of our rows is called {self.name!r}. Give your method another name.")
        if not isinstance(self.settings, Mapping):
            raise FewlabelError(f"settings must be a dict such as {{'tau': 5}}; got {self.settings!r}.")
        for role, function in self.functions().items():
            if role != "algorithm" and not callable(function):
                raise FewlabelError(f"{role} must be a function; got {function!r}.")

    def _named_by(self, role: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values` that the role's function names, beyond the arguments that we give it."""
        function = self.functions()[role]
        if isinstance(function, Method):
            further = list(own_parameters(function))
        else:
            further = list(inspect.signature(function).parameters)[ARGUMENTS[role] :]
        return {name: values[name] for name in further if name in values}

    def parameters(self) -> dict[str, Any]:
        return {name: each for role in self.functions() for name, each in self._named_by(role, self.settings).items()}

    def our_settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name not in self.parameters()}

    def bound(self, parameters: Mapping[str, Any]) -> dict[str, OwnFunction]:
        """Each function, with its share of the `parameters` filled in."""
        found = {}
        for role, function in self.functions().items():
            values = self._named_by(role, parameters)
            if isinstance(function, Method):  # its settings are among the run's by now
                found[role] = OwnFunction(function.changed(**values))
                continue
            try:
                inspect.signature(function).bind(*[None] * ARGUMENTS[role], **values)
            except TypeError as error:
                raise FewlabelError(
                    f"The {role} of {self.name} gets {counted(ARGUMENTS[role], 'argument')}, "
                    f"and then its settings: {error}."
                ) from error
            found[role] = OwnFunction(partial(function, **values) if values else function)
        return found


@dataclass(frozen=True)
class TextMethod(Own):
    """Our method `like` under a new `name`, with another `sampler`, `loss`, `train`, `view` or `settings`.

    `sampler(guesses, size)` gives the places of the pseudo-labels that are kept, and `loss(logits, labels)` one value
    for each text. `train(model, data, settings)` trains in place. `view(text)` gives an altered copy of a text.
    A setting is a further parameter of one of these functions, or else one of ours. A list of values makes a sweep.
    """

    name: str
    sampler: Sampler | None = None
    loss: Loss | None = None
    like: str = "cest"
    settings: dict[str, Any] = field(default_factory=dict)
    train: Callable[..., Any] | None = None  # its `data` is a `runs.text.TextData`
    view: Callable[..., str] | None = None  # UDA or `train` reads the copies

    def functions(self) -> dict[str, Any]:
        roles = {"sampler": self.sampler, "loss": self.loss, "train": self.train, "view": self.view}
        return {role: function for role, function in roles.items() if function is not None}


@dataclass(frozen=True)
class ImageMethod(Own):
    """Your image method, under its `name`. It takes the settings of our method `like`, changed by its `settings`.

    `train` is a `Method`, or a whole loop that takes a network, data and settings and returns a network and a history.
    Or else `loss` is a function of a `Batch`, which replaces the unlabelled loss of `like`. A subclass of one of our
    methods is like that method by default, and a whole loop is like Pseudo-Label.
    """

    name: str
    train: Any = None
    like: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    loss: Callable[[Batch], Tensor] | None = None

    def __post_init__(self) -> None:
        if (self.train is None) == (self.loss is None):
            raise FewlabelError("An ImageMethod needs either train or loss.")
        with seeded(0):  # so that a class which makes modules gives the same runs in every process
            train = as_method(self.train) if isinstance(self.train, type) else self.train
        usual = NAMES.get(built_on(train), "") if isinstance(train, Method) else "" if self.loss else "pseudo_label"
        vars(self).update(train=train, like=self.like or usual)
        super().__post_init__()
        if not self.like:
            raise FewlabelError(f"Say whose settings {self.name} takes, as in like='fixmatch'.")
        if "method" not in self.functions() and (self.like == "openmatch") != (usual == "openmatch"):
            raise FewlabelError(
                "OpenMatch has a network of its own, so like='openmatch' goes with its subclasses alone."
            )

    @classmethod
    def of(cls, method: Any, like: str, name: str = "") -> "ImageMethod":
        """From a `Method`, its class or an unlabelled loss, which also gives the name if there is none."""
        if isinstance(method, ImageMethod):
            return replace(method, like=like, name=name or method.name)
        if not isinstance(method, type):
            as_method(method)  # refuses what is neither
        own_name = getattr(method, "__name__", type(method).__name__)
        name = name or (f"My {own_name}" if _is_taken(own_name) else own_name)
        return cls(name, method, like) if isinstance(method, Method | type) else cls(name, like=like, loss=method)

    def functions(self) -> dict[str, Any]:
        if self.loss is not None:
            return {"unlabelled_loss": self.loss}
        return {"algorithm" if isinstance(self.train, Method) else "method": self.train}

    def our_settings(self) -> dict[str, Any]:
        return (chosen_settings(self.train) if isinstance(self.train, Method) else {}) | super().our_settings()


@dataclass(frozen=True)
class Weighting(Own):
    """A scenario with its `name`: the dirty pool, with the weights (n,) that `weigh(unlabelled, labelled)` gives.

    Images are (n, channels, height, width), from 0 to 1. `settings` are as in `TextMethod`.
    """

    name: str
    weigh: Callable[..., Tensor]
    settings: dict[str, Any] = field(default_factory=dict)

    def functions(self) -> dict[str, Any]:
        return {"weighting": self.weigh}
