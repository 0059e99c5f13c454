"""Methods and data sets of a reader's own, which a `Study` takes beside ours. `docs/extending.md` shows how."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from fewlabel.cest.losses import Loss
from fewlabel.cest.selection import Sampler
from fewlabel.data.own import image_set, text_set
from fewlabel.errors import FewlabelError
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data
from fewlabel.sweep.run import Run
from fewlabel.sweep.source import source_digest

__all__ = ["ImageMethod", "TextMethod", "Weighting", "image_set", "text_set"]


@dataclass(frozen=True)
class TextMethod:
    """The method `like`, with another sampler, loss or settings."""

    name: str
    sampler: Sampler | None = None
    loss: Loss | None = None
    like: str = "cest"
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ImageMethod:
    """A training loop in place of that of the method `like`, whose settings it gets.

    As `novel.pseudo_label` does, it returns the network to be scored, and a history.
    """

    name: str
    train: Callable[[nn.Module, Data, Settings], tuple[nn.Module, list[dict[str, float]]]]
    like: str = "pseudo_label"


@dataclass(frozen=True)
class Weighting:
    """A scenario: the dirty pool, with the weights (n,) that `weigh(unlabelled, labelled)` gives its images.

    Images are (n, channels, height, width), from 0 to 1.
    """

    name: str
    weigh: Callable[[Tensor, Tensor], Tensor]


def with_functions(run: Run, **functions: Callable[..., Any] | None) -> Run:
    """The run with these functions in their roles, and a hash of each among its settings, and so in its key."""
    given = {role: function for role, function in functions.items() if function is not None}
    for role, function in given.items():
        if not callable(function):
            raise FewlabelError(f"{role} must be a function; got {function!r}.")
    hashes = {f"own_{role}": source_digest(function) for role, function in given.items()}
    return replace(run, settings=run.settings | hashes, functions=given)
