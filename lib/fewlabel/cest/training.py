"""Gradient steps and the choice of a checkpoint: what the teacher and the student have in common."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.runtime.gpu import Descent, send


class Labelled(NamedTuple):
    inputs: Inputs
    labels: Tensor


def labelled_loss(model: TextModel, labelled: Labelled, rows: Tensor) -> Tensor:
    """The mean cross-entropy of some labelled rows."""
    logits, _ = model(labelled.inputs[rows])
    return cross_entropy(logits, send(labelled.labels[rows], logits.device))


class Checkpoints:
    """Keeps the weights that do best on validation labels. With none, the last weights stand."""

    def __init__(self, validation: Labelled | None) -> None:
        self.validation = validation
        self.score = (-1.0, 0.0)  # accuracy, and minus the loss to break a tie
        self.weights: dict[str, Tensor] | None = None

    def offer(self, model: TextModel) -> None:
        if self.validation is not None:
            logits, labels = model.read(self.validation.inputs)[0], self.validation.labels
            score = ((logits.argmax(1) == labels).float().mean().item(), -cross_entropy(logits, labels).item())
            if score > self.score:
                self.score, self.weights = score, copy.deepcopy(model.state_dict())

    def restore(self, model: TextModel) -> None:
        if self.weights is not None:
            model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def falling_rates(
    model: TextModel, head_lr: float, steps: int, settings: Settings
) -> tuple[list[Optimizer], list[LambdaLR]]:
    """The optimisers, and schedules that take their rates linearly to 0.

    The authors use AdamW. On frozen vectors the head does better with SGD and a strong weight decay.
    Each class has a share of 1 / C in a mean loss, so the decay is divided by C to weigh the same on any set.
    """
    head, decay = model.head.parameters(), settings.weight_decay / model.head.classes
    optimizers: list[Optimizer] = [
        torch.optim.SGD(head, head_lr, momentum=0.9, weight_decay=decay, fused=True)
        if settings.head_optimizer == "sgd"
        else torch.optim.AdamW(head, head_lr, fused=True)
    ]
    if model.body is not None:
        optimizers.append(torch.optim.AdamW(model.body.parameters(), settings.encoder_lr, fused=True))
    return optimizers, [LambdaLR(each, lambda step: 1 - step / steps) for each in optimizers]


def train(
    model: TextModel,
    next_losses: Callable[[], dict[str, Tensor]],
    steps: int,
    head_lr: float,
    settings: Settings,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    """Descend on the term "loss". Returns each term's mean over the steps."""
    optimizers, schedules = falling_rates(model, head_lr, steps, settings)
    descent = Descent(model.device, *optimizers)
    totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    for step in range(1, steps + 1):
        model.train()
        losses = next_losses()
        descent.step(losses["loss"])
        for schedule in schedules:
            schedule.step()
        for name, value in losses.items():
            totals[name] = totals[name] + value.detach()
        if step % settings.check_every == 0 or step == steps:
            checkpoints.offer(model)
    if not totals["loss"].isfinite():
        raise FloatingPointError("The loss is no longer finite: lower the learning rates.")
    checkpoints.restore(model)
    return {name: total.item() / steps for name, total in totals.items()}
