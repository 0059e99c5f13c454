"""Pseudo-Label (Lee, 2013): the last epoch's predictions serve as labels (eq. 2, and eq. 5 with weights)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.runtime.gpu import is_gpu
from fewlabel.settings import Count, FirstEpoch
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import learns_statistics
from fewlabel.training.data import predict
from fewlabel.training.method import Method


def linear_ramp(epoch: int, a: float, start: int, end: int) -> float:
    """a(t) of section 3.1: 0 before epoch T1, `a` from epoch T2 on, and a straight line between them."""
    if epoch >= end:
        return a
    return 0.0 if epoch < start else a * (epoch - start) / (end - start)


def pseudo_label_loss(logits: Tensor, pseudo_labels: Tensor, weights: Tensor) -> Tensor:
    """The second term of eq. 5, without a(t): the mean of w * H over the m' unlabelled examples."""
    return (weights * cross_entropy(logits, pseudo_labels, reduction="none")).mean()


@dataclass(init=False, eq=False, kw_only=True)
class PseudoLabel(Method):
    """Pseudo-Label (Lee, 2013) trains on the classes that the network predicted at the start of the epoch.

    Parameters
    ----------
    ramp_start, ramp_end
        The epochs between which the weight of the unlabelled loss rises in a straight line from 0 to `a`.
    first_epoch
        The number that the ramp gives to the first epoch: 0 (the default) or 1.
    """

    ramp_start: Count = 4  # T1
    ramp_end: Count = 15  # T2
    first_epoch: FirstEpoch = 0

    safer = {"caution": 3.0}  # it also trains on unsure pseudo-labels, and an early wrong one would confirm itself

    def start(self) -> None:
        self.pseudo_labels = self.data.labels.new_zeros(len(self.data.unlabelled))

    def ramp(self, epoch: int) -> float:
        return linear_ramp(self.first_epoch + epoch, self.a, self.ramp_start, self.ramp_end)

    def start_epoch(self, rows: Tensor) -> None:
        if self.ramp(self.epoch):  # renew the pseudo-labels that this epoch will use
            due = rows.unique()
            self.pseudo_labels[due] = predict(self.model, self.data.unlabelled[due]).argmax(1)

    def read(self, batch: Batch) -> None:
        if self.ramp(self.epoch) and is_gpu(batch.labels.device) and not learns_statistics(self.model):
            batch.read_together(torch.cat([batch.weak(batch.labelled), batch.weak(batch.unlabelled)]))  # it is quicker

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        if not self.ramp(self.epoch):  # this is supervised training, and the pool need not be read
            return torch.zeros((), device=batch.labels.device)
        return pseudo_label_loss(batch.logits, self.pseudo_labels[batch.rows], batch.weights)
