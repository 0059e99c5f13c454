"""Pseudo-Label (Lee, 2013): the last epoch's predictions serve as labels (eq. 2, and eq. 5 with weights)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.novel.loop import Batch, Method
from fewlabel.novel.training import predict


def linear_ramp(epoch: int, a: float, start: int, end: int) -> float:
    """a(t) of section 3.1: 0 before epoch T1, `a` from epoch T2 on, and a straight line between them."""
    if epoch >= end:
        return a
    return 0.0 if epoch < start else a * (epoch - start) / (end - start)


def pseudo_label_loss(logits: Tensor, pseudo_labels: Tensor, weights: Tensor) -> Tensor:
    """The second term of eq. 5, without a(t): the mean of w * H over the m' unlabelled examples."""
    return (weights * cross_entropy(logits, pseudo_labels, reduction="none")).mean()


class PseudoLabel(Method):
    """Pseudo-Label (Lee, 2013) trains on the classes that the network predicted at the start of the epoch.

    Parameters
    ----------
    ramp_start, ramp_end
        The epochs between which the weight of the unlabelled loss rises in a straight line from 0 to `a`.
    first_epoch
        The number that the ramp gives to the first epoch: 0 (the default) or 1.
    """

    like = "pseudo_label"

    def start(self) -> None:
        self.pseudo_labels = self.data.labels.new_zeros(len(self.data.unlabelled))

    def ramp(self, epoch: int) -> float:
        settings = self.settings
        return linear_ramp(settings.first_epoch + epoch, settings.a, settings.ramp_start, settings.ramp_end)

    def start_epoch(self, rows: Tensor) -> None:
        if self.a:  # renew the pseudo-labels that this epoch will use
            due = rows.unique()
            self.pseudo_labels[due] = predict(self.model, self.data.unlabelled[due]).argmax(1)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        if not self.a:  # this is supervised training, and the pool need not be read
            return torch.zeros((), device=batch.labels.device)
        return pseudo_label_loss(batch.logits, self.pseudo_labels[batch.rows], batch.weights)


pseudo_label = PseudoLabel()  # pseudo_label(model, data, settings) trains
