"""The bookkeeping around self-training: which weights are kept, when to stop, and how to resume."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.losses import phce
from fewlabel.cest.model import Labelled, TextModel
from fewlabel.cest.selection import Selection
from fewlabel.cest.settings import Contest, Phce, Settings, Stopping
from fewlabel.runtime.gpu import send
from fewlabel.training.resume import resumable


class Checkpoints:
    """Keeps the weights that do best on validation labels. With none, the last weights stand.

    The scores are compared on the model's device, so a GPU is not made to wait for the outcome.
    """

    def __init__(
        self,
        validation: Labelled | None = None,
        stopping: Stopping | None = None,
        robust: Phce | None = None,
        is_first_teacher: bool = False,
    ) -> None:
        """If the loss makes the choice, that loss may be the `robust` one."""
        self.validation, self.checks = validation, stopping.checks if stopping else None
        self.by_loss = stopping is not None and stopping.chosen_by == "loss"
        self.robust, self.is_first_teacher = robust if self.by_loss else None, is_first_teacher
        self.batch = stopping.validation_batch if stopping else 0
        self.best: dict[str, Tensor] = {}  # the best offer's "accuracy" and "loss", and the "misses" since then
        self.weights: dict[str, Tensor] = {}
        self.most_misses = 0  # as far as the host knows

    def is_due(self, step: int) -> bool:
        if self.checks is None or (self.is_first_teacher and step < self.checks.first_check):
            return False
        return step % self.checks.check_every == 0

    def _score(self, model: TextModel, validation: Labelled) -> tuple[Tensor, Tensor]:
        """The accuracy, or 0 if it does not count, and the loss."""
        logits, labels = model.outputs(validation.inputs)[0], send(validation.labels, model.device)
        size = self.batch or len(labels)
        losses = [
            phce(part, truth, self.robust.tau).mean() if self.robust else cross_entropy(part, truth)
            for part, truth in zip(logits.split(size), labels.split(size), strict=True)
        ]
        return (logits.argmax(1) == labels).float().mean() * (not self.by_loss), torch.stack(losses).mean()

    def offer(self, model: TextModel) -> None:
        """Keep the model's weights if they are more accurate than the best, or as accurate with a lower loss."""
        if self.validation is None:
            return
        accuracy, loss = self._score(model, self.validation)
        self.most_misses += 1
        if not self.weights:
            self.best = {"accuracy": accuracy, "loss": loss, "misses": torch.zeros_like(loss)}
            self.weights = {name: each.clone() for name, each in model.state_dict().items()}
            return
        best = {name: send(each, model.device) for name, each in self.best.items()}  # a resumed run's are on the CPU
        wins = (accuracy > best["accuracy"]) | ((accuracy == best["accuracy"]) & (loss < best["loss"]))
        self.best = {"accuracy": accuracy.where(wins, best["accuracy"]), "loss": loss.where(wins, best["loss"])}
        self.best["misses"] = (best["misses"] + 1) * ~wins
        for name, each in model.state_dict().items():
            self.weights[name] = each.where(wins, send(self.weights[name], each.device))

    def has_stalled(self, patience: int) -> bool:
        """The device is asked only when enough offers have been made for the answer to be yes."""
        if 0 < patience <= self.most_misses:
            self.most_misses = int(self.best["misses"])
        return 0 < patience <= self.most_misses

    def restore(self, model: TextModel) -> None:
        if self.weights:
            model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "weights": self.weights, "most_misses": self.most_misses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Iterations:
    """Counts from 0, the first teacher, until the iterations or the texts run out or validation stops improving."""

    def __init__(self, model: TextModel, pool_size: int, settings: Settings, validation: Labelled | None) -> None:
        student, stopping = settings.student, settings.stopping
        self.model, self.count = model, student.iterations if student else 0
        self.texts_return = settings.texts_return
        self.best = Checkpoints(validation, stopping, student.phce if student else None)
        self.contest = stopping.contest if stopping and stopping.contest else Contest()
        self.is_open = torch.ones(pool_size, dtype=torch.bool)
        self.history: list[dict[str, Any]] = []

    def __iter__(self) -> Iterator[int]:
        for iteration in resumable(range(1 + self.count), self.model, self.best, self.is_open, self.history):
            yield iteration
            if self.best.has_stalled(self.contest.iteration_patience) or not self.is_open.any():
                return

    def open_rows(self) -> Tensor:
        """The texts that may still be pseudo-labelled."""
        return self.is_open.nonzero()[:, 0]

    def finish(self, chosen: Selection | None) -> None:
        """Note which texts were used. If an earlier model did better on the validation labels, go back to it."""
        if chosen is not None:
            self.is_open[chosen.rows] = self.texts_return
        if chosen is not None or self.contest.teacher_competes:
            self.best.offer(self.model)
            self.best.restore(self.model)
