"""The one self-training loop (Figure 1). Every baseline, ablation and recipe is a setting of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewlabel.cest.losses import Loss, student_losses
from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.selection import Guesses, Selection, annotate
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Checkpoints, Labelled, labelled_loss, steps_in, train
from fewlabel.runtime.batching import batches
from fewlabel.runtime.resume import resumable

__all__ = ["Guesses", "Steps", "annotate", "self_train", "train_student", "train_teacher"]


def train_teacher(
    model: TextModel, labelled: Labelled, settings: Settings, validation: Labelled | None = None
) -> dict[str, float]:
    """Fit the first teacher to the labelled texts."""
    count = len(labelled.labels)
    stream = batches(count, settings.batch_size)

    def fit(part: TextModel, data: Labelled, steps: int, checkpoints: Checkpoints) -> dict[str, float]:
        def next_losses() -> dict[str, Tensor]:
            return {"loss": labelled_loss(part, data, next(stream))}

        return train(part, next_losses, count, steps, settings.teacher_lr, settings, checkpoints)

    if settings.warmup_steps:
        vectors = Labelled(model.vectors(labelled.inputs), labelled.labels)
        fit(TextModel(model.head), vectors, settings.warmup_steps, Checkpoints(None, settings))
    steps = max(settings.teacher_steps, steps_in(settings.teacher_epochs, count, settings))
    return fit(model, labelled, steps, Checkpoints(validation, settings, start=settings.first_check))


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
    count = len(chosen.rows)
    stream, labelled_stream = batches(count, settings.batch_size), batches(len(labelled.labels), settings.batch_size)

    def next_losses() -> dict[str, Tensor]:
        batch = chosen.take(next(stream))
        logits, h = model(unlabelled[batch.rows])
        losses = student_losses(logits, h, batch, settings, loss)
        if settings.labelled_weight:
            losses["labelled_loss"] = labelled_loss(model, labelled, next(labelled_stream))
            losses["loss"] = losses["loss"] + settings.labelled_weight * losses["labelled_loss"]
        return losses

    steps = steps_in(settings.student_epochs, count, settings)
    slower = replace(settings, encoder_lr=settings.student_encoder_share * settings.encoder_lr)
    checkpoints = Checkpoints(validation, settings, robust=settings.robust_loss and settings.chosen_by == "loss")
    return train(model, next_losses, count, steps, settings.student_lr, slower, checkpoints)


class Steps(NamedTuple):
    """The parts of the loop that a caller may replace with functions of its own."""

    first_teacher: Callable[[TextModel, Labelled, Settings, Labelled | None], dict[str, float]] = train_teacher
    annotate: Callable[..., Selection] = annotate
    loss: Loss | None = None
    new_teacher: Callable[[TextModel], None] = lambda model: None  # may adjust each model before it is used


def self_train(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    settings: Settings,
    validation: Labelled | None = None,
    observe: Callable[[TextModel, Selection | None], dict[str, Any]] = lambda *_: {},
    steps: Steps = Steps(),
) -> list[dict[str, Any]]:
    """Train `model` in place, and return one entry for the first teacher and one for each iteration.

    An entry holds the loss terms and whatever `observe` reports. Only `observe` can know test texts or hidden
    labels, and it steers nothing.
    """
    best = Checkpoints(validation, settings, robust=settings.robust_loss and settings.chosen_by == "loss")
    is_open = torch.ones(len(unlabelled), dtype=torch.bool)  # the texts that may be scored
    history: list[dict[str, Any]] = []
    for iteration in resumable(range(settings.iterations + 1), model, best, is_open, history):
        if iteration == 0:
            chosen, losses = None, steps.first_teacher(model, labelled, settings, validation)
        else:
            chosen, losses = steps.annotate(model, unlabelled, settings, among=is_open.nonzero()[:, 0]), {}
            is_open[chosen.rows] = settings.texts_return
            if len(chosen.rows):  # S is fixed by now, so the teacher's own weights go on as the student
                losses = train_student(model, labelled, unlabelled, chosen, settings, validation, steps.loss)
        if iteration > 0 or settings.teacher_competes:
            best.offer(model)
            best.restore(model)
        steps.new_teacher(model)  # step 5
        history.append({"iteration": iteration, **losses, **observe(model, chosen)})
        if best.has_stalled(settings.iteration_patience) or not is_open.any():
            break
    model.eval()
    return history
