"""Methods and data sets of a reader's own, which a `Study` takes beside ours. `docs/extending.md` shows how."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor, nn

from fewlabel.cest.losses import Loss
from fewlabel.cest.selection import Sampler
from fewlabel.data.catalogue import SOURCES
from fewlabel.errors import FewlabelError
from fewlabel.novel.training import History
from fewlabel.study.own_data import image_set, text_set
from fewlabel.study.titles import OUR_ROWS, TITLES
from fewlabel.sweep.by_value import OwnFunction

__all__ = ["ImageMethod", "TextMethod", "Weighting", "image_set", "text_set"]
ARGUMENTS = {"sampler": 2, "loss": 2, "train": 3, "view": 1, "method": 3, "weighting": 2}  # that we give each role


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
        if self.name.strip().casefold() in {ours.casefold() for ours in (*OUR_ROWS, *TITLES.values(), *SOURCES)}:
            raise FewlabelError(f"One of our rows is called {self.name!r}. Give your method another name.")
        if not isinstance(self.settings, Mapping):
            raise FewlabelError(f"settings must be a dict such as {{'tau': 5}}; got {self.settings!r}.")
        for role, function in self.functions().items():
            if not callable(function):
                raise FewlabelError(f"{role} must be a function; got {function!r}.")

    def _named_by(self, role: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values` that the role's function names, beyond the arguments that we give it."""
        further = list(inspect.signature(self.functions()[role]).parameters)[ARGUMENTS[role] :]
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
            try:
                inspect.signature(function).bind(*[None] * ARGUMENTS[role], **values)
            except TypeError as error:
                raise FewlabelError(
                    f"The {role} of {self.name} gets {ARGUMENTS[role]} arguments, and then its settings: {error}."
                ) from error
            found[role] = OwnFunction(partial(function, **values) if values else function)
        return found


@dataclass(frozen=True)
class TextMethod(Own):
    """The method `like`, with another sampler, loss, training loop, view of a text, or settings.

    A setting is a further parameter of one of these functions, or else one of ours. A list of values makes a sweep.
    """

    name: str
    sampler: Sampler | None = None
    loss: Loss | None = None
    like: str = "cest"
    settings: dict[str, Any] = field(default_factory=dict)
    train: Callable[..., Any] | None = None  # train(model, data, settings), in place; `data` is a `runs.text.TextData`
    view: Callable[..., str] | None = None  # view(text) gives the altered copy that UDA or `train` reads

    def functions(self) -> dict[str, Any]:
        roles = {"sampler": self.sampler, "loss": self.loss, "train": self.train, "view": self.view}
        return {role: function for role, function in roles.items() if function is not None}


@dataclass(frozen=True)
class ImageMethod(Own):
    """A training loop in place of that of the method `like`, whose settings it gets, changed by its own.

    As `novel.pseudo_label` does, it takes a network, data and settings, and returns a network and a history.
    """

    name: str
    train: Callable[..., tuple[nn.Module, History]]
    like: str = "pseudo_label"
    settings: dict[str, Any] = field(default_factory=dict)

    def functions(self) -> dict[str, Any]:
        return {"method": self.train}


@dataclass(frozen=True)
class Weighting(Own):
    """A scenario: the dirty pool, with the weights (n,) that `weigh(unlabelled, labelled)` gives its images.

    Images are (n, channels, height, width), from 0 to 1.
    """

    name: str
    weigh: Callable[..., Tensor]
    settings: dict[str, Any] = field(default_factory=dict)

    def functions(self) -> dict[str, Any]:
        return {"weighting": self.weigh}
