"""Mean Teacher (Tarvainen and Valpola, 2017): an average of past weights sets the targets (eq. 3, and eq. 6)."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewlabel.novel.loop import Batch, Method
from fewlabel.runtime.borrowed import learns_statistics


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
def update_teacher(teacher: nn.Module, student: nn.Module, decay: float | Tensor) -> None:
    """teacher = decay * teacher + (1 - decay) * student."""
    for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
        average.lerp_(current, 1 - decay)


def first_teacher(student: nn.Module, own_start: bool) -> nn.Module:
    """A copy of the student, or the same network with other random weights in the layers that are not frozen."""
    teacher = copy.deepcopy(student)
    if own_start:
        for layer in teacher.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and all(each.requires_grad for each in layer.parameters()):
                layer.reset_parameters()
    return teacher


def _read_by(network: nn.Module, batch: Batch) -> Sequence[Tensor]:
    """The logits of the labelled and of the unlabelled examples. Batch norm needs a pass for each; one is quicker."""
    parts = [batch.labelled, batch.unlabelled]
    if learns_statistics(network):
        return [network(batch.weak(each)) for each in parts]
    return network(batch.weak(torch.cat(parts))).split([len(each) for each in parts])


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

    like = "mean_teacher"

    def start(self) -> None:
        self.teacher = first_teacher(self.model, self.settings.own_start)

    def ramp(self, epoch: int) -> float:
        return gaussian_ramp(self.settings.first_epoch + epoch, self.settings.a, self.settings.ramp_end)

    def read(self, batch: Batch) -> None:
        batch.labelled_logits, batch.logits = _read_by(self.model, batch)
        with torch.no_grad():
            self.labelled_targets, batch.target_logits = _read_by(self.teacher, batch)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        student_logits = torch.cat([batch.labelled_logits, batch.logits])
        teacher_logits = torch.cat([self.labelled_targets, batch.target_logits])
        weights = torch.cat([batch.weights.new_ones(len(batch.labels)), batch.weights])  # a labelled image weighs 1
        loss = consistency_loss(student_logits, teacher_logits, weights)
        return loss * 2 / student_logits.shape[1] if self.settings.mean_over_classes else loss

    def after_step(self, steps: int) -> None:
        update_teacher(self.teacher, self.model, ema_decay(steps, self.settings.eta))

    def trained(self) -> nn.Module:
        return self.teacher


mean_teacher = MeanTeacher()  # mean_teacher(model, data, settings) trains
