"""What the loop for images is made of: the data, the batches, the optimiser and the history."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ExponentialLR, LRScheduler

from fewlabel.errors import FewlabelError
from fewlabel.novel.settings import Training
from fewlabel.runtime.batching import batches
from fewlabel.runtime.borrowed import evaluating
from fewlabel.runtime.examples import loaded
from fewlabel.runtime.gpu import Descent, device_of, send

OPTIMIZERS: dict[str, Any] = {"sgd": torch.optim.SGD, "rmsprop": torch.optim.RMSprop, "adam": torch.optim.Adam}
Steps = list[tuple[Tensor, Tensor]]  # each step's labelled rows and unlabelled rows
History = list[dict[str, float]]
Observer = Callable[[nn.Module], dict[str, float]]  # sees the network that sets the targets, after each epoch


class Data(NamedTuple):
    """Everything that a method may see, on the model's device. A `Dataset` stands here as `Examples`."""

    labelled: Tensor  #: the labelled examples
    labels: Tensor  #: their classes
    unlabelled: Tensor  #: the pool
    weights: Tensor  #: w of eq. 5 and 6, one for each unlabelled example; all 1 gives eq. 2 and 3


def drawn_rows(data: Data, settings: Training, generator: torch.Generator | None = None) -> Iterator[Steps]:
    """Each epoch's steps, on the CPU.

    The labelled rows have a random stream of their own, so they come in the same order whatever the pool.
    """
    own = torch.Generator().manual_seed(int(torch.randint(2**31, (), generator=generator)))
    steps = zip(
        batches(len(data.labelled), settings.labelled_batch, own),
        batches(len(data.unlabelled), settings.unlabelled_batch, generator),
        strict=False,
    )
    length = settings.steps_per_epoch or math.ceil(len(data.unlabelled) / settings.unlabelled_batch)
    for _ in range(settings.epochs):
        yield list(islice(steps, length))


def epochs(data: Data, settings: Training) -> Iterator[Steps]:
    """The same, on the data's device."""
    for steps in drawn_rows(data, settings):
        yield [(send(first, data.labels.device), send(second, data.labels.device)) for first, second in steps]


def check_finite(epoch: int, means: dict[str, float]) -> None:
    if not math.isfinite(means["supervised"] + means["unsupervised"]):
        raise FloatingPointError(f"The loss stopped being finite in epoch {epoch}: lower lr or a.")


def cautious(supervised: Tensor, caution: float) -> Tensor | float:
    """A factor on the unlabelled loss, near 0 until the labels are learnt. Earlier guesses would confirm themselves.

    It is the probability of the right labels (their geometric mean), to the power `caution`.
    """
    return (-caution * supervised.detach()).exp() if caution else 1


class Trainer:
    """Takes the gradient steps on supervised + a(t) * unsupervised, and keeps each epoch's means."""

    def __init__(
        self,
        model: nn.Module,
        settings: Training,
        observe: Observer | None = None,
        optimizer: Optimizer | None = None,
        schedule: LRScheduler | None = None,
        schedule_every: str = "epoch",
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        """With no `optimizer`, the settings choose one, and its learning rate falls by `gamma` in each epoch."""
        if optimizer is None:
            fused = {"fused": True} if device_of(model).type == "cuda" and settings.optimizer != "rmsprop" else {}
            optimizer = OPTIMIZERS[settings.optimizer](model.parameters(), lr=settings.lr, **fused)
            schedule, schedule_every = ExponentialLR(optimizer, settings.gamma), "epoch"
        self.descent = Descent(device_of(model), optimizer)
        self.schedule, self.schedule_every, self.caution = schedule, schedule_every, settings.caution
        self.history: History = []
        self.steps, self.observe, self.on_step = 0, observe, on_step
        self._noted: dict[str, list[Tensor]] = defaultdict(list)
        self._parts: list[Any] = [each for each in (optimizer, schedule, self.descent.scaler) if each is not None]

    def note(self, **values: Tensor | float) -> None:
        """They stay on their device until the epoch ends, so that a GPU is not made to wait."""
        for name, value in values.items():
            self._noted[name].append(torch.as_tensor(value).detach().float().mean())

    def step(self, supervised: Tensor, unsupervised: Tensor, a: float) -> None:
        if not isinstance(unsupervised, Tensor) or unsupervised.ndim:
            got = f"the shape {tuple(unsupervised.shape)}" if isinstance(unsupervised, Tensor) else repr(unsupervised)
            raise FewlabelError(f"The unlabelled loss must be a tensor with one number, such as a mean; got {got}.")
        self.descent.add(supervised + a * cautious(supervised, self.caution) * unsupervised)
        self.descent.step()
        self.steps += 1
        self.note(supervised=supervised, unsupervised=unsupervised)
        self._schedule("step")
        self.on_step()

    def end_epoch(self, a: float, labeller: nn.Module) -> None:
        means = {name: torch.stack(values).mean().item() for name, values in self._noted.items()}
        check_finite(len(self.history), means)
        self.history.append({"steps": self.steps, "a": a} | means | (self.observe(labeller) if self.observe else {}))
        self._noted.clear()
        self._schedule("epoch")

    def _schedule(self, after: str) -> None:
        if self.schedule and self.schedule_every == after:
            self.schedule.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts], "history": self.history, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        self.history, self.steps = state["history"], state["steps"]


@torch.no_grad()
def predict(model: nn.Module, inputs: Any) -> Tensor:
    """The logits of a tensor of any length, or of `Examples`, in evaluation mode."""
    blocks = inputs.split(2000 if inputs.device.type == "cuda" else 200)
    with evaluating(model):
        return torch.cat([model(loaded(block)) for block in blocks])
