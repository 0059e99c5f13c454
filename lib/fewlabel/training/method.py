"""A method for images says only what its unlabelled loss is, and what it must remember. `loop.py` does the rest."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fewlabel.errors import FewlabelError, check_choice
from fewlabel.settings import Amount, check_fields
from fewlabel.training.batch import Batch
from fewlabel.training.data import Data, Training
from fewlabel.training.views import strong_view, unchanged


class InTraining:
    """What the loop sets on a method before it calls `start`."""

    model: nn.Module  #: The network that is being trained.
    data: Data  #: All of the labelled and unlabelled examples.
    settings: Any  #: Every setting of the run, by its name, as in `self.settings.epochs`.
    epoch: int  #: The current epoch, counted from 0.
    note: Callable[..., None]  #: `self.note(name=value)` adds the value's mean in each epoch to the history.


@dataclass(init=False, eq=False, kw_only=True)
class Method(InTraining):
    """A semi-supervised method. Each step descends on `labelled_loss + ramp(epoch) * unlabelled_loss`.

    To write one, define `unlabelled_loss` in a subclass. Its fields are its settings, and are given by keyword. What
    you keep in `self` lasts from step to step, and starts afresh in each run. A module that you keep there is trained
    with the network, in place.

    Parameters
    ----------
    a
        The full weight of the unlabelled loss.
    caution
        Above 0, that weight is low until the labels are learnt.
    """

    a: Amount = 1.0
    caution: Amount = 0.0

    weak = staticmethod(unchanged)
    strong = staticmethod(strong_view)
    has_strong_view: ClassVar[bool] = False
    outputs_a_class: ClassVar[int] = 1  # that the network must give
    safer: ClassVar[dict[str, float]] = {}  # values that `train` takes in place of the paper's

    def __new__(cls, *_: Any, **named: Any) -> Self:
        """`train` and a `Study` fill in only the fields that were not chosen, so it notes which were."""
        method = super().__new__(cls)
        vars(method)["_chosen"] = {each.name: named[each.name] for each in fields(cls) if each.name in named}
        return method

    def __init__(self, **named: Any) -> None:
        """Any attribute of the class may be given. So may a setting of the run, such as `lr`, for this method alone."""
        own = [each.name for each in fields(self)] + list(attributes(self))
        for name in named:
            check_choice(f"setting of {type(self).__name__}", name, [*own, *vars(Training())])
        vars(self).update({name: named[name] for name in own if name in named})
        vars(self)["_chosen"] |= {name: named[name] for name in named if name not in attributes(self)}
        self.__post_init__()

    def __post_init__(self) -> None:
        check_fields(self)

    def changed(self, **values: Any) -> Self:
        """A copy with other attributes, such as another `weak` view. It shares this method's modules."""
        twin, shared = copy.copy(self), {id(each): each for each in learnt_parts(self)}
        vars(twin).update(copy.deepcopy(vars(self) | attributes(self), shared), **values)
        return twin

    def start(self) -> None:
        """Called once before training, to set up what the method remembers."""

    def ramp(self, epoch: int) -> float:
        """The weight a(t) of the unlabelled loss in an epoch. By default it is `a` throughout."""
        return self.a

    def start_epoch(self, rows: Tensor) -> None:
        """Called before each epoch, with the rows of the pool that the epoch will use."""

    def read(self, batch: Batch) -> None:
        """Called first in each step. It may set the batch's logits, for example from one pass over all examples."""

    def labelled_loss(self, batch: Batch) -> Tensor:
        """By default, the mean cross-entropy of the batch's labelled examples."""
        return cross_entropy(batch.labelled_logits, batch.labels)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        """One number for the batch. Multiply each example's share of it by `batch.weights`."""
        raise FewlabelError(f"{type(self).__name__} must define unlabelled_loss(self, batch).")

    def after_step(self, steps: int) -> None:
        """Called after each update of the network, with the number of `steps` so far."""

    def trained(self) -> nn.Module:
        """The network that predicts. By default it is the one that was trained."""
        return self.model


class LabelledOnly(Method):
    """The baseline: it learns from the labelled examples alone, in as many steps as any other method."""

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        return torch.zeros((), device=batch.labels.device)


def attributes(method: Method) -> dict[str, Any]:
    """The values that a method or its class holds, other than its fields and what every method has."""
    taken = {*dir(Method), *InTraining.__annotations__, *(each.name for each in fields(method))}
    names = [name for name in dir(method) if not name.startswith("_") and name not in taken]
    return {name: getattr(method, name) for name in names if not hasattr(getattr(type(method), name, 0), "__get__")}


def learnt_parts(method: Method) -> list[nn.Module | nn.Parameter]:
    """The modules and parameters that a method keeps, alone or in a list or a dict. In training, its model is one."""
    found = []
    for value in (vars(method) | attributes(method)).values():
        inside = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        found += [each for each in inside if isinstance(each, nn.Module | nn.Parameter)]
    return found
