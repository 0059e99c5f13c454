"""FixMatch (Sohn et al., 2020): a sure guess on a weak view of an image is the label of a strong view of it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer, epochs
from fewlabel.novel.views import strong_view, weak_view
from fewlabel.runtime.resume import resumable


def fixmatch_loss(weak_logits: Tensor, strong_logits: Tensor, weights: Tensor, threshold: float) -> Tensor:
    """Its eq. 4: the mean of w * H over all unlabelled images, where a guess under `threshold` counts as 0."""
    confidence, guesses = weak_logits.detach().softmax(1).max(1)
    return (weights * (confidence >= threshold) * cross_entropy(strong_logits, guesses, reduction="none")).mean()


def fixmatch(
    model: nn.Module, data: Data, settings: Settings, observe: Observer | None = None
) -> tuple[nn.Module, History]:
    """Train `model` in place; return it and each epoch's losses. The threshold does the work of a ramp."""
    trainer = Trainer(model.train(), settings, observe)
    for steps in resumable(epochs(data, settings), model, trainer):
        for labelled_rows, unlabelled_rows in steps:
            m, unlabelled = len(labelled_rows), data.unlabelled[unlabelled_rows]
            with torch.no_grad():
                weak_logits = model(weak_view(unlabelled))
            logits = model(torch.cat([weak_view(data.labelled[labelled_rows]), strong_view(unlabelled)]))
            supervised = cross_entropy(logits[:m], data.labels[labelled_rows])
            unsupervised = fixmatch_loss(weak_logits, logits[m:], data.weights[unlabelled_rows], settings.confidence)
            trainer.step(supervised, unsupervised, settings.a)
        trainer.end_epoch(settings.a, model)
    return model.eval(), trainer.history
