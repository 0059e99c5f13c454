"""Methods and data sets of a reader's own, which a `Study` takes beside ours. `docs/extending.md` shows how."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from fewlabel.cest.losses import Loss
from fewlabel.cest.selection import Sampler
from fewlabel.errors import FewlabelError
from fewlabel.novel.training import History
from fewlabel.runs.image_data import SCENARIOS
from fewlabel.study.own_data import image_set, text_set
from fewlabel.study.titles import TITLES
from fewlabel.sweep.run import Run
from fewlabel.sweep.source import OwnFunction

__all__ = ["ImageMethod", "TextMethod", "Weighting", "image_set", "text_set"]
ARGUMENTS = {"sampler": 2, "loss": 2, "train": 3, "view": 1, "method": 3, "weighting": 2}  # that we give each role
Functions = Mapping[str, Callable[..., Any] | None]  # by their role


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not name.strip():
        raise FewlabelError(f"A method needs a name first; got {name!r}.")
    if name.strip().casefold() in {ours.casefold() for ours in (*TITLES, *TITLES.values(), *SCENARIOS)}:
        raise FewlabelError(f"One of our rows is called {name!r}. Give your method another name.")


@dataclass(frozen=True)
class TextMethod:
    """The method `like`, with another sampler, loss, training loop, view of a text, or settings.

    A setting is one of ours, or a further parameter of one of these functions. A list of values makes a sweep.
    """

    name: str
    sampler: Sampler | None = None
    loss: Loss | None = None
    like: str = "cest"
    settings: dict[str, Any] = field(default_factory=dict)
    train: Callable[..., Any] | None = None  # train(model, data, settings), in place; `data` is a `runs.text.TextData`
    view: Callable[..., str] | None = None  # view(text) gives the altered copy that UDA or `train` reads

    def __post_init__(self) -> None:
        _check_name(self.name)


@dataclass(frozen=True)
class ImageMethod:
    """A training loop in place of that of the method `like`, whose settings it gets, changed by its own.

    As `novel.pseudo_label` does, it takes a network, data and settings, and returns a network and a history.
    """

    name: str
    train: Callable[..., tuple[nn.Module, History]]
    like: str = "pseudo_label"
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_name(self.name)


@dataclass(frozen=True)
class Weighting:
    """A scenario: the dirty pool, with the weights (n,) that `weigh(unlabelled, labelled)` gives its images.

    Images are (n, channels, height, width), from 0 to 1.
    """

    name: str
    weigh: Callable[..., Tensor]
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_name(self.name)


def parameters_of(functions: Functions) -> dict[str, list[str]]:
    """For each role that is filled, its function's parameters beyond the arguments that we give it."""
    found = {}
    for role, function in functions.items():
        if function is not None and not callable(function):
            raise FewlabelError(f"{role} must be a function; got {function!r}.")
        if function is not None:
            found[role] = list(inspect.signature(function).parameters)[ARGUMENTS[role] :]
    return found


def with_functions(run: Run, functions: Functions, settings: Mapping[str, Any]) -> Run:
    """The run with these functions, each given those `settings` that it names. A hash of each joins the key."""
    given = {}
    for role, names in parameters_of(functions).items():
        function: Any = functions[role]
        values = {name: settings[name] for name in names if name in settings}
        given[role] = OwnFunction(partial(function, **values) if values else function)
    hashes = {f"own_{role}": function.digest for role, function in given.items()}
    return replace(run, settings=run.settings | hashes, functions=given)
