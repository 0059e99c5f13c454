"""Gradient steps and the choice of a checkpoint: what the teacher and the student have in common."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Settings


class Labelled(NamedTuple):
    inputs: Inputs
    labels: Tensor


def labelled_loss(model: TextModel, labelled: Labelled, rows: Tensor) -> Tensor:
    """The mean cross-entropy of some labelled rows."""
    logits, _ = model(labelled.inputs[rows])
    return cross_entropy(logits, labelled.labels[rows].to(logits.device))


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


def _optimizers(model: TextModel, head_lr: float, settings: Settings) -> list[torch.optim.Optimizer]:
    """AdamW, as the authors have it. On frozen vectors the head does better with SGD and a strong weight decay.

    Each class has a share of 1 / C in a mean loss, so the decay is divided by C to weigh the same on any set.
    """
    head, decay = model.head.parameters(), settings.weight_decay / model.head.classes
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.SGD(head, head_lr, momentum=0.9, weight_decay=decay, fused=True)
        if settings.head_optimizer == "sgd"
        else torch.optim.AdamW(head, head_lr, fused=True)
    ]
    if model.body is not None:
        optimizers.append(torch.optim.AdamW(model.body.parameters(), settings.encoder_lr, fused=True))
    return optimizers


def train(
    model: TextModel,
    next_losses: Callable[[], dict[str, Tensor]],
    steps: int,
    head_lr: float,
    settings: Settings,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    """Descend on the term "loss", at rates that fall linearly to 0. Returns each term's mean over the steps."""
    optimizers = _optimizers(model, head_lr, settings)
    schedules = [torch.optim.lr_scheduler.LambdaLR(each, lambda step: 1 - step / steps) for each in optimizers]
    totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    for step in range(1, steps + 1):
        model.train()
        losses = next_losses()
        model.zero_grad()
        losses["loss"].backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        for name, value in losses.items():
            totals[name] = totals[name] + value.detach()
        if step % settings.check_every == 0 or step == steps:
            checkpoints.offer(model)
    if not totals["loss"].isfinite():
        raise FloatingPointError("The loss is no longer finite: lower the learning rates.")
    checkpoints.restore(model)
    return {name: total.item() / steps for name, total in totals.items()}
