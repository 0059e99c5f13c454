"""Mean Teacher (Tarvainen and Valpola, 2017): an average of past weights sets the targets (eq. 3, and eq. 6)."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.settings import Count, FirstEpoch, Share
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import learns_statistics
from fewlabel.training.method import Method


def gaussian_ramp(epoch: int, a: float, end: int) -> float:
    """a(t) of section 3.2: a * exp(-5 (1 - t / T)^2) up to epoch T, and `a` from then on."""
    return a if epoch >= end else a * math.exp(-5 * (1 - epoch / end) ** 2)


def consistency_loss(student_logits: Tensor, teacher_logits: Tensor, weights: Tensor) -> Tensor:
    """The second term of eq. 6, without a(t): half the mean of w * |f - f'|^2 over all m + m' examples."""
    difference = student_logits.softmax(1) - teacher_logits.detach().softmax(1)
    return (weights * difference.square().sum(1)).mean() / 2


def ema_decay(step: Any, eta: float) -> Any:
    """lambda(s) of section 3.2: a plain average of the models so far, until that is slower than `eta`."""
    if isinstance(step, Tensor):  # a GPU counts the steps that it replays
        return (step / (step + 1)).clamp(max=eta)
    return min(1 - 1 / (step + 1), eta)


@torch.no_grad()
def update_teacher(teacher: nn.Module, student: nn.Module, decay: float | Tensor) -> None:
    """teacher = decay * teacher + (1 - decay) * student."""
    share = 1 - decay
    for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
        average.copy_(average.lerp(current, share))  # in a stack of seeds, lerp_ would take them one by one


def first_teacher(student: nn.Module, own_start: bool) -> nn.Module:
    """A copy of the student, or the same network with other random weights in the layers that are not frozen."""
    teacher = copy.deepcopy(student)
    if own_start:
        for layer in teacher.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and all(each.requires_grad for each in layer.parameters()):
                layer.reset_parameters()
    return teacher


@dataclass(init=False, eq=False, kw_only=True)
class MeanTeacher(Method):
    """Mean Teacher (Tarvainen and Valpola, 2017) asks the network to agree with a moving average of itself.

    The network that is trained is the student. The average is the teacher, and it is the teacher that predicts.

    Parameters
    ----------
    eta
        How much of the teacher's weights is kept in each step, from 0 to 1.
    ramp_end
        The epoch at which the weight of the unlabelled loss reaches `a`.
    first_epoch
        The number that the ramp gives to the first epoch: 0 (the default) or 1.
    own_start
        If true, the teacher starts from random weights of its own. By default it starts as a copy of the student.
    mean_over_classes
        If true, the squared differences are averaged over the classes. By default their sum is halved.
    """

    eta: Share = 0.95
    ramp_end: Count = 15  # T
    first_epoch: FirstEpoch = 0
    own_start: bool = False
    mean_over_classes: bool = False

    def start(self) -> None:
        self.teacher = first_teacher(self.model, self.own_start)

    def ramp(self, epoch: int) -> float:
        return gaussian_ramp(self.first_epoch + epoch, self.a, self.ramp_end)

    def read(self, batch: Batch) -> None:
        """Student and teacher each read a view of all the images. Batch norm needs a pass for each kind of image."""
        if learns_statistics(self.model):
            with torch.no_grad():
                batch.labelled_target_logits = self.teacher(batch.weak(batch.labelled))
                batch.target_logits = self.teacher(batch.weak(batch.unlabelled))
            return
        images, sizes = torch.cat([batch.labelled, batch.unlabelled]), [len(batch.labelled), len(batch.unlabelled)]
        batch.read_together(batch.weak(images))
        with torch.no_grad():
            batch.labelled_target_logits, batch.target_logits = self.teacher(batch.weak(images)).split(sizes)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        student_logits = torch.cat([batch.labelled_logits, batch.logits])
        teacher_logits = torch.cat([batch.labelled_target_logits, batch.target_logits])
        weights = torch.cat([batch.weights.new_ones(len(batch.labels)), batch.weights])  # a labelled image weighs 1
        loss = consistency_loss(student_logits, teacher_logits, weights)
        return loss * 2 / student_logits.shape[1] if self.mean_over_classes else loss

    def after_step(self, steps: int) -> None:
        update_teacher(self.teacher, self.model, ema_decay(steps, self.eta))

    def trained(self) -> nn.Module:
        return self.teacher
