"""The one training loop for images. A method says only what its unlabelled loss is, and what it must remember."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fewlabel.errors import FewlabelError
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer, epochs
from fewlabel.novel.views import View, strong_view, unchanged
from fewlabel.runtime.borrowed import evaluating
from fewlabel.runtime.examples import loaded
from fewlabel.runtime.resume import Attributes, resumable


@dataclass
class Batch:
    """The examples of one step. Logits are computed when they are first read, unless the method's `read` sets them."""

    model: nn.Module  #: The network that is being trained.
    labelled: Tensor  #: m labelled examples.
    labels: Tensor  #: Their classes, (m,).
    unlabelled: Tensor  #: n unlabelled examples.
    rows: Tensor  #: Their places in the pool, (n,).
    weights: Tensor  #: Their weights, (n,). These are all 1 unless the pool is weighted.
    weak: View  #: Gives a lightly altered copy of some examples.
    strong: View  #: Gives a strongly altered copy.

    @cached_property
    def labelled_logits(self) -> Tensor:
        """(m, C), of the labelled examples' weak view."""
        return self.model(self.weak(self.labelled))

    @cached_property
    def logits(self) -> Tensor:
        """(n, C), which the unlabelled loss trains. They are of the weak view or, in FixMatch, of the strong view."""
        return self.model(self.weak(self.unlabelled))

    @cached_property
    def target_logits(self) -> Tensor:
        """(n, C), with no gradient. They are of another weak view or, in Mean Teacher, the teacher's."""
        with torch.no_grad():
            return self.model(self.weak(self.unlabelled))

    @cached_property
    def probabilities(self) -> Tensor:
        """(n, C), the softmax of `target_logits`."""
        return self.target_logits.softmax(1)


class Method:
    """A semi-supervised method. Each step descends on `labelled_loss + a * unlabelled_loss`.

    To write one, define `unlabelled_loss` in a subclass. What you keep in `self` lasts from step to step. Training
    works on a copy of the method, so one object serves any number of runs.

    Parameters
    ----------
    **given
        Settings that replace those of the run, such as `confidence=0.9`; or values for attributes that your own
        subclass defines.
    """

    like = ""  #: The name of the built-in method whose settings it takes in a `Study`.
    given: dict[str, Any] = {}
    weak: View = staticmethod(unchanged)
    strong: View = staticmethod(strong_view)

    model: nn.Module  #: The network that is being trained.
    data: Data  #: All of the labelled and unlabelled examples.
    settings: Settings  #: Every setting of the run, by its name, as in `self.settings.confidence`.
    epoch: int  #: The current epoch, counted from 0.
    a: float  #: The weight of the unlabelled loss in this epoch.
    note: Callable[..., None]  #: `self.note(name=value)` adds the value's mean in each epoch to the history.

    def __init__(self, **given: Any) -> None:
        if taken := self.own_attributes().keys() & Settings.names():  # our code would ignore it
            name, kind = min(taken), type(self).__name__
            raise FewlabelError(
                f"{name} is one of our settings. Set it by {kind}({name}=...), or rename your attribute."
            )
        own = {name: given.pop(name) for name in self.own_attributes() if name in given}
        Settings.checked(given)
        vars(self).update(own, given=given)

    def own_attributes(self) -> dict[str, Any]:
        """The values that a reader's subclass defines, which are its parameters."""
        classes = [kind for kind in type(self).__mro__ if not kind.__module__.startswith("fewlabel.")]
        names = [name for each in (*classes, self) for name in vars(each) if name[0] != "_" and name not in dir(Method)]
        return {name: getattr(self, name) for name in names if not hasattr(getattr(type(self), name, 0), "__get__")}

    def changed(self, **attributes: Any) -> Self:
        """A copy with other attributes, such as another `weak` view or another `unlabelled_loss`."""
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self) | self.own_attributes()), **attributes)
        return twin

    def start(self) -> None:
        """Called once before training, to set up what the method remembers."""

    def ramp(self, epoch: int) -> float:
        """The weight a(t) of the unlabelled loss in an epoch. By default it is the setting `a` throughout."""
        return self.settings.a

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

    def __call__(
        self, model: nn.Module, data: Data, settings: Settings, observe: Observer | None = None
    ) -> tuple[nn.Module, History]:
        """Train `model` in place, with no checks. Returns the network that predicts, and each epoch's losses.

        `data` is a `fewlabel.novel.training.Data`, and `settings` is a `fewlabel.novel.settings.Settings`. `observe`
        is as in `train`.
        """
        settings = settings.changed(**self.given)
        trained, history = fit(self, model, data, settings, Trainer(model, settings.training, observe))
        return trained.eval(), history


def fit(
    method: Method, model: nn.Module, data: Data, settings: Settings, trainer: Trainer
) -> tuple[nn.Module, History]:
    """The loop that all the methods share."""
    method = method.changed(model=model.train(), data=data, settings=settings, note=trainer.note)
    method.start()
    remembered = Attributes(method, data.labels.device, leave_out=("model", "data", "settings"))
    for epoch, steps in resumable(enumerate(epochs(data, settings.training)), model, remembered, trainer):
        method.epoch, method.a = epoch, method.ramp(epoch)
        method.start_epoch(torch.cat([rows for _, rows in steps]))
        for known, rows in steps:
            labelled, unlabelled = loaded(data.labelled[known]), loaded(data.unlabelled[rows])
            batch = Batch(
                method.model,
                labelled,
                data.labels[known],
                unlabelled,
                rows,
                data.weights[rows],
                method.weak,
                method.strong,
            )
            method.read(batch)
            trainer.step(method.labelled_loss(batch), method.unlabelled_loss(batch), method.a)
            method.after_step(trainer.steps)
        with evaluating(model, method.trained()):  # for the observer
            trainer.end_epoch(method.a, method.trained())
    return method.trained(), trainer.history
