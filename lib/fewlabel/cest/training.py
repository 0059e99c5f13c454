"""Gradient steps, and the two models that take them: the first teacher and a student."""

import math
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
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
from fewlabel.runtime.gpu import resident, send
from fewlabel.training.descent import Descent, Terms


def labelled_loss(model: TextModel, labelled: Labelled, rows: Tensor) -> Tensor:
    """The mean cross-entropy of some labelled rows."""
    logits, _ = model(labelled.inputs[rows])
    return cross_entropy(logits, send(labelled.labels[rows], logits.device))


def in_one_pass(model: TextModel, inputs: Inputs, group: list[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """The logits and h of each batch of rows in the `group`."""
    logits, h = model(inputs[torch.cat(group)])
    sizes = [len(rows) for rows in group]
    return zip(logits.split(sizes), h.split(sizes), strict=True)


def descent_for(
    model: TextModel, head_lr: float, encoder_lr: float | None, steps: int, settings: Optimiser, rising: int = 0
) -> Descent:
    """By an optimiser for the head and one for the encoder. The learning rates may first be `rising` for some steps.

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

    def share(step: int) -> float:
        if step < rising:
            return step / rising
        return 1 - step / steps if settings.falling_rate else 1

    return Descent(model.device, optimizers, [LambdaLR(each, share) for each in optimizers])


def steps_in(epochs: int, texts: int, settings: Optimiser) -> int:
    """The optimiser's steps in so many passes over so many texts."""
    return epochs if settings.step_per_pass else epochs * math.ceil(texts / settings.batch_size)


def train(
    model: TextModel,
    losses_of: Callable[[list[Tensor]], list[Terms]],
    inputs: Inputs,
    stream: Iterator[Tensor],
    steps: int,
    rates: tuple[float, float | None],
    settings: Optimiser,
    checkpoints: Checkpoints,
) -> dict[str, float]:
    """Descend on the losses of a `stream` of batches of the `inputs`. Returns each term's mean, and the steps taken.

    The learning `rates` are the head's and the encoder's. If a step has several batches, a GPU reads many in one pass.
    """
    descent = descent_for(model, *rates, steps, settings)
    batches_a_step = math.ceil(len(inputs) / settings.batch_size) if settings.step_per_pass else 1
    # Half of the memory is left for a student's labelled texts.
    together = max((model.texts_in_a_pass(inputs) or 0) // (2 * settings.batch_size), 1)

    def parts_of(step: int) -> Iterator[Terms]:
        model.train()
        for done in range(0, batches_a_step, together):
            by_batch = losses_of(list(islice(stream, min(together, batches_a_step - done))))
            yield {
                name: torch.stack([terms[name] for terms in by_batch]).sum() / batches_a_step for name in by_batch[0]
            }

    def validate(step: int) -> None:
        if checkpoints.is_due(step) or step == steps:
            checkpoints.offer(model)

    patience = checkpoints.checks.patience if checkpoints.checks else 0
    values = descent.run(takewhile(lambda _: not checkpoints.has_stalled(patience), range(steps)), parts_of, validate)
    checkpoints.restore(model)
    return {name: float(sum(each)) / descent.steps for name, each in values.items()} | {"steps": descent.steps}


def train_teacher(
    model: TextModel, labelled: Labelled, settings: Settings, validation: Labelled | None = None
) -> dict[str, float]:
    """Fit the first teacher to the labelled texts."""
    count, teacher, optimiser = len(labelled.labels), settings.teacher, settings.optimiser
    stream = batches(count, optimiser.batch_size, even=optimiser.even_batches)
    rates = optimiser.teacher_lr, optimiser.encoder_lr

    def fit(part: TextModel, data: Labelled, steps: int, checkpoints: Checkpoints) -> dict[str, float]:
        def losses_of(group: list[Tensor]) -> list[Terms]:
            outputs = zip(group, in_one_pass(part, data.inputs, group), strict=True)
            return [{"loss": cross_entropy(logits, send(data.labels[rows], h.device))} for rows, (logits, h) in outputs]

        return train(part, losses_of, data.inputs, stream, steps, rates, optimiser, checkpoints)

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
    stream, labelled_stream = (
        batches(size, optimiser.batch_size, even=optimiser.even_batches) for size in (count, len(labelled.labels))
    )
    texts = resident(unlabelled[chosen.rows], model.device)

    def losses_of(group: list[Tensor]) -> list[Terms]:
        by_batch = []
        for places, (logits, h) in zip(group, in_one_pass(model, texts, group), strict=True):
            by_batch.append(terms := student_losses(logits, h, chosen.take(places), student, loss))
            if student.labelled_weight:
                terms["labelled_loss"] = labelled_loss(model, labelled, next(labelled_stream))
                terms["loss"] = terms["loss"] + student.labelled_weight * terms["labelled_loss"]
        return by_batch

    steps = steps_in(student.student_epochs, count, optimiser)
    share, teachers_rate = student.student_encoder_share, optimiser.encoder_lr
    rates = student.student_lr, None if share is None or teachers_rate is None else share * teachers_rate
    checkpoints = Checkpoints(validation, settings.stopping, student.phce)
    return train(model, losses_of, texts, stream, steps, rates, optimiser, checkpoints)
