"""Gradient steps, and the two models that take them: the first teacher and a student."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from fewlabel.cest.checkpoints import Checkpoints
from fewlabel.cest.losses import Loss, student_losses
from fewlabel.cest.model import Inputs, Labelled, TextModel
from fewlabel.cest.selection import Selection
from fewlabel.cest.settings import Optimiser, Settings, Student
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import Descent, send


def labelled_loss(model: TextModel, labelled: Labelled, rows: Tensor) -> Tensor:
    """The mean cross-entropy of some labelled rows."""
    logits, _ = model(labelled.inputs[rows])
    return cross_entropy(logits, send(labelled.labels[rows], logits.device))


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
    if model.body is not None and encoder_lr is not None and list(model.body.parameters()):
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


def train_teacher(
    model: TextModel, labelled: Labelled, settings: Settings, validation: Labelled | None = None
) -> dict[str, float]:
    """Fit the first teacher to the labelled texts."""
    count, teacher, optimiser = len(labelled.labels), settings.teacher, settings.optimiser
    stream, rates = batches(count, optimiser.batch_size), (optimiser.teacher_lr, optimiser.encoder_lr)

    def fit(part: TextModel, data: Labelled, steps: int, checkpoints: Checkpoints) -> dict[str, float]:
        def next_losses() -> dict[str, Tensor]:
            return {"loss": labelled_loss(part, data, next(stream))}

        return train(part, next_losses, count, steps, rates, optimiser, checkpoints)

    if teacher.warmup_steps:
        vectors = Labelled(model.vectors(labelled.inputs), labelled.labels)
        fit(TextModel(model.head, centre=False), vectors, teacher.warmup_steps, Checkpoints())
    steps = max(teacher.teacher_steps, steps_in(teacher.teacher_epochs, count, optimiser))
    return fit(model, labelled, steps, Checkpoints(validation, settings.stopping, is_first_teacher=True))


def train_student(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    chosen: Selection,
    settings: Settings,
    validation: Labelled | None = None,
    loss: Loss | None = None,
) -> dict[str, float]:
    """Step 4: train on S, and on the labelled texts too if `labelled_weight` is above 0."""
    if not len(chosen.rows):
        return {}
    count, student, optimiser = len(chosen.rows), cast(Student, settings.student), settings.optimiser
    stream, labelled_stream = batches(count, optimiser.batch_size), batches(len(labelled.labels), optimiser.batch_size)

    def next_losses() -> dict[str, Tensor]:
        batch = chosen.take(next(stream))
        logits, h = model(unlabelled[batch.rows])
        losses = student_losses(logits, h, batch, student, loss)
        if student.labelled_weight:
            losses["labelled_loss"] = labelled_loss(model, labelled, next(labelled_stream))
            losses["loss"] = losses["loss"] + student.labelled_weight * losses["labelled_loss"]
        return losses

    steps = steps_in(student.student_epochs, count, optimiser)
    share, teachers_rate = student.student_encoder_share, optimiser.encoder_lr
    rates = student.student_lr, None if share is None or teachers_rate is None else share * teachers_rate
    checkpoints = Checkpoints(validation, settings.stopping, student.phce)
    return train(model, next_losses, count, steps, rates, optimiser, checkpoints)
