"""Pseudo-Label (Lee, 2013): the last epoch's predictions serve as labels (eq. 2, and eq. 5 with weights)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer, epochs, predict
from fewlabel.runtime.resume import resumable


def linear_ramp(epoch: int, a: float, start: int, end: int) -> float:
    """a(t) of section 3.1: 0 before epoch T1, `a` from epoch T2 on, and a straight line between them."""
    if epoch >= end:
        return a
    return 0.0 if epoch < start else a * (epoch - start) / (end - start)


def pseudo_label_loss(logits: Tensor, pseudo_labels: Tensor, weights: Tensor) -> Tensor:
    """The second term of eq. 5, without a(t): the mean of w * H over the m' unlabelled examples."""
    return (weights * cross_entropy(logits, pseudo_labels, reduction="none")).mean()


def pseudo_label(
    model: nn.Module, data: Data, settings: Settings, observe: Observer | None = None
) -> tuple[nn.Module, History]:
    """Train `model` in place; return it and each epoch's losses. With a = 0 this is supervised training."""
    training, own = settings.training, settings.pseudo_label
    trainer = Trainer(model.train(), training, observe)
    pseudo_labels = data.labels.new_zeros(len(data.unlabelled))
    for epoch, steps in resumable(enumerate(epochs(data, training), own.first_epoch), model, trainer):
        a = linear_ramp(epoch, training.a, own.ramp_start, own.ramp_end)
        if a:  # renew the pseudo-labels that this epoch will use
            due = torch.cat([rows for _, rows in steps]).unique()
            pseudo_labels[due] = predict(model, data.unlabelled[due]).argmax(1)
        for labelled_rows, unlabelled_rows in steps:
            supervised = cross_entropy(model(data.labelled[labelled_rows]), data.labels[labelled_rows])
            unsupervised = torch.zeros_like(supervised)
            if a:
                logits = model(data.unlabelled[unlabelled_rows])
                unsupervised = pseudo_label_loss(logits, pseudo_labels[unlabelled_rows], data.weights[unlabelled_rows])
            trainer.step(supervised, unsupervised, a)
        trainer.end_epoch(a, model)
    return model.eval(), trainer.history
