"""Gradient steps and the choice of a checkpoint: what the teacher and the student have in common."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from fewlabel.cest.losses import phce
from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Optimiser, Phce, Stopping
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

    def __init__(
        self,
        validation: Labelled | None = None,
        stopping: Stopping | None = None,
        robust: Phce | None = None,
        is_first_teacher: bool = False,
    ) -> None:
        """If the loss makes the choice, that loss may be the `robust` one."""
        self.validation, self.checks = validation, stopping.checks if stopping else None
        self.by_loss = stopping is not None and stopping.chosen_by == "loss"
        self.robust, self.is_first_teacher = robust if self.by_loss else None, is_first_teacher
        self.score: tuple[float, ...] = (-math.inf,)
        self.weights: dict[str, Tensor] | None = None
        self.misses = 0  # offers since the best one

    def is_due(self, step: int) -> bool:
        if self.checks is None or (self.is_first_teacher and step < self.checks.first_check):
            return False
        return step % self.checks.check_every == 0

    def offer(self, model: TextModel) -> None:
        if self.validation is None:
            return
        logits, labels = model.read(self.validation.inputs)[0], self.validation.labels
        loss = phce(logits, labels, self.robust.tau).mean() if self.robust else cross_entropy(logits, labels)
        accuracy = (logits.argmax(1) == labels).float().mean()
        score = (-loss.item(),) if self.by_loss else (accuracy.item(), -loss.item())
        self.misses += 1
        if score > self.score:
            self.score, self.weights, self.misses = score, copy.deepcopy(model.state_dict()), 0

    def has_stalled(self, patience: int) -> bool:
        return 0 < patience <= self.misses

    def restore(self, model: TextModel) -> None:
        if self.weights is not None:
            model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "weights": self.weights, "misses": self.misses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def optimisers(
    model: TextModel, head_lr: float, encoder_lr: float | None, steps: int, settings: Optimiser
) -> tuple[list[Optimizer], list[LambdaLR]]:
    """The head's and the encoder's, and their schedules.

    The authors use AdamW. On frozen vectors the head does better with SGD and a strong weight decay.
    Each class has a share of 1 / C in a mean loss, so the decay is divided by C to weigh the same on any set.
    """
    optimizers: list[Optimizer]
    if settings.head_optimizer == "adamw" or settings.weight_decay is None:
        optimizers = [torch.optim.AdamW(model.head.parameters(), head_lr, fused=True)]
    else:
        decay = settings.weight_decay / model.head.classes
        optimizers = [torch.optim.SGD(model.head.parameters(), head_lr, momentum=0.9, weight_decay=decay, fused=True)]
    if model.body is not None and encoder_lr is not None:
        optimizers.append(torch.optim.AdamW(model.body.parameters(), encoder_lr, fused=True))
    schedules = [LambdaLR(each, lambda step: 1 - step / steps if settings.falling_rate else 1) for each in optimizers]
    return optimizers, schedules


def steps_in(epochs: int, texts: int, settings: Optimiser) -> int:
    """The optimiser's steps in so many passes over so many texts."""
    return epochs if settings.step_per_pass else epochs * math.ceil(texts / settings.batch_size)


def train(
    model: TextModel,
    next_losses: Callable[[], dict[str, Tensor]],
    texts: int,
    steps: int,
    rates: tuple[float, float | None],
    settings: Optimiser,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    """Descend on the term "loss", batch by batch of so many `texts`. Returns each term's mean, and the steps taken.

    The learning `rates` are the head's and the encoder's.
    """
    optimizers, schedules = optimisers(model, *rates, steps, settings)
    descent = Descent(model.device, *optimizers)
    batches_a_step = math.ceil(texts / settings.batch_size) if settings.step_per_pass else 1
    totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    for step in range(1, steps + 1):
        model.train()
        for _ in range(batches_a_step):
            losses = next_losses()
            descent.add(losses["loss"] / batches_a_step)
            for name, value in losses.items():
                totals[name] = totals[name] + value.detach() / batches_a_step
        descent.step()
        for schedule in schedules:
            schedule.step()
        if checkpoints.is_due(step) or step == steps:
            checkpoints.offer(model)
        if checkpoints.checks and checkpoints.has_stalled(checkpoints.checks.patience):
            break
    if not totals["loss"].isfinite():
        raise FloatingPointError("The loss is no longer finite: lower the learning rates.")
    checkpoints.restore(model)
    return {name: total.item() / step for name, total in totals.items()} | {"steps": step}
