"""The one self-training loop (Figure 1). Every baseline, ablation and recipe is a setting of it."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from fewlabel.cest.losses import Loss, student_losses
from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.selection import Guesses, Selection, annotate
from fewlabel.cest.settings import Contest, Settings, Student
from fewlabel.cest.training import Checkpoints, Labelled, labelled_loss, steps_in, train
from fewlabel.runtime.batching import batches
from fewlabel.runtime.resume import resumable

__all__ = ["Guesses", "Steps", "annotate", "self_train", "train_student", "train_teacher"]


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
        fit(TextModel(model.head), vectors, teacher.warmup_steps, Checkpoints())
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
    selection, student, stopping = settings.selection, settings.student, settings.stopping
    best = Checkpoints(validation, stopping, student.phce if student else None)
    contest = stopping.contest if stopping and stopping.contest else Contest()
    is_open = torch.ones(len(unlabelled), dtype=torch.bool)  # the texts that may be scored
    history: list[dict[str, Any]] = []
    for iteration in resumable(range(1 + (student.iterations if student else 0)), model, best, is_open, history):
        if iteration == 0 or selection is None:
            chosen, losses = None, steps.first_teacher(model, labelled, settings, validation)
        else:
            chosen, losses = steps.annotate(model, unlabelled, selection, among=is_open.nonzero()[:, 0]), {}
            is_open[chosen.rows] = selection.texts_return
            if len(chosen.rows):  # S is fixed by now, so the teacher's own weights go on as the student
                losses = train_student(model, labelled, unlabelled, chosen, settings, validation, steps.loss)
        if iteration > 0 or contest.teacher_competes:
            best.offer(model)
            best.restore(model)
        steps.new_teacher(model)  # step 5
        history.append({"iteration": iteration, **losses, **observe(model, chosen)})
        if best.has_stalled(contest.iteration_patience) or not is_open.any():
            break
    model.eval()
    return history
