"""Mean Teacher (Tarvainen and Valpola, 2017): an average of past weights sets the targets (eq. 3, and eq. 6)."""

import copy
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer, epochs
from fewlabel.runtime.resume import resumable


def gaussian_ramp(epoch: int, a: float, end: int) -> float:
    """a(t) of section 3.2: a * exp(-5 (1 - t / T)^2) up to epoch T, and `a` from then on."""
    return a if epoch >= end else a * math.exp(-5 * (1 - epoch / end) ** 2)


def consistency_loss(student_logits: Tensor, teacher_logits: Tensor, weights: Tensor) -> Tensor:
    """The second term of eq. 6, without a(t): half the mean of w * |f - f'|^2 over all m + m' examples."""
    difference = student_logits.softmax(1) - teacher_logits.detach().softmax(1)
    return (weights * difference.square().sum(1)).mean() / 2


def ema_decay(step: int, eta: float) -> float:
    """lambda(s) of section 3.2: a plain average of the models so far, until that is slower than `eta`."""
    return min(1 - 1 / (step + 1), eta)


@torch.no_grad()
def update_teacher(teacher: nn.Module, student: nn.Module, decay: float) -> None:
    """teacher = decay * teacher + (1 - decay) * student."""
    for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
        average.lerp_(current, 1 - decay)


def first_teacher(student: nn.Module, own_start: bool) -> nn.Module:
    """A copy of the student, or the same network with other random weights."""
    teacher = copy.deepcopy(student).requires_grad_(False)
    if own_start:
        for layer in teacher.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.reset_parameters()
    return teacher


def mean_teacher(
    model: nn.Module, data: Data, settings: Settings, observe: Observer | None = None
) -> tuple[nn.Module, History]:
    """Train `model`, the student, in place; return the teacher and each epoch's losses."""
    training, own = settings.training, settings.mean_teacher
    trainer = Trainer(model.train(), training, observe)
    teacher = first_teacher(model, own.own_start)
    for epoch, steps in resumable(enumerate(epochs(data, training), own.first_epoch), model, teacher, trainer):
        a = gaussian_ramp(epoch, training.a, own.ramp_end)
        for labelled_rows, unlabelled_rows in steps:
            m = len(labelled_rows)
            inputs = torch.cat([data.labelled[labelled_rows], data.unlabelled[unlabelled_rows]])
            weights = torch.cat([data.weights.new_ones(m), data.weights[unlabelled_rows]])  # d = 0 if labelled
            student_logits = model(inputs)
            supervised = cross_entropy(student_logits[:m], data.labels[labelled_rows])
            unsupervised = consistency_loss(student_logits, teacher(inputs), weights)
            if own.mean_over_classes:
                unsupervised = unsupervised * 2 / student_logits.shape[1]
            trainer.step(supervised, unsupervised, a)
            update_teacher(teacher, model, ema_decay(trainer.steps, own.eta))
        trainer.end_epoch(a, teacher)
    return teacher.eval(), trainer.history
