"""What the two methods have in common: their data, batches, optimiser and history."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fewlabel.novel.settings import Training
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import Descent, device_of, send

History = list[dict[str, float]]
Observer = Callable[[nn.Module], dict[str, float]]  # sees the network that sets the targets, after each epoch


class Data(NamedTuple):
    """Everything that a method may see, on the model's device."""

    labelled: Tensor
    labels: Tensor
    unlabelled: Tensor
    weights: Tensor  # w of eq. 5 and 6, one for each unlabelled example; all 1 gives eq. 2 and 3


def epochs(data: Data, settings: Training) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Each epoch's steps, as (labelled rows, unlabelled rows).

    The labelled rows have a random stream of their own, so they come in the same order whatever the pool.
    """
    own = torch.Generator().manual_seed(int(torch.randint(2**31, ())))
    steps = zip(
        batches(len(data.labelled), settings.labelled_batch, own),
        batches(len(data.unlabelled), settings.unlabelled_batch),
        strict=False,
    )
    for _ in range(settings.epochs):
        drawn = islice(steps, settings.steps_per_epoch or math.ceil(len(data.unlabelled) / settings.unlabelled_batch))
        yield [(send(first, data.labels.device), send(second, data.labels.device)) for first, second in drawn]


class Trainer:
    """Takes the gradient steps on supervised + a(t) * unsupervised, and keeps each epoch's means."""

    def __init__(self, model: nn.Module, settings: Training, observe: Observer | None = None) -> None:
        kinds = {"sgd": torch.optim.SGD, "rmsprop": torch.optim.RMSprop, "adam": torch.optim.Adam}
        fused = {"fused": True} if device_of(model).type == "cuda" and settings.optimizer != "rmsprop" else {}
        self.optimizer = kinds[settings.optimizer](model.parameters(), lr=settings.lr, **fused)
        self.descent = Descent(device_of(model), self.optimizer)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, settings.gamma)
        self.history: History = []
        self.steps, self.observe = 0, observe
        self._losses: list[Tensor] = []
        self._parts: list[Any] = [self.optimizer, self.schedule, self.descent.scaler]

    def step(self, supervised: Tensor, unsupervised: Tensor, a: float) -> None:
        self.descent.add(supervised + a * unsupervised)
        self.descent.step()
        self.steps += 1
        self._losses.append(torch.stack([supervised, unsupervised]).detach())

    def end_epoch(self, a: float, labeller: nn.Module) -> None:
        supervised, unsupervised = torch.stack(self._losses).mean(0).tolist()
        if not math.isfinite(supervised + unsupervised):
            raise FloatingPointError(f"The loss stopped being finite in epoch {len(self.history)}: lower lr or a.")
        entry = {"steps": self.steps, "a": a, "supervised": supervised, "unsupervised": unsupervised}
        self.history.append(entry | (self.observe(labeller) if self.observe else {}))
        self._losses.clear()
        self.schedule.step()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts], "history": self.history, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        self.history, self.steps = state["history"], state["steps"]


@torch.no_grad()
def predict(model: nn.Module, inputs: Tensor) -> Tensor:
    """The logits of any number of inputs, in evaluation mode."""
    was_training = model.training
    logits = torch.cat([model.eval()(block) for block in inputs.split(2000 if inputs.is_cuda else 200)])
    model.train(was_training)
    return logits
