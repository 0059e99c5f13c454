"""The bookkeeping around self-training: which weights are kept, when to stop, and how to resume."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.losses import phce
from fewlabel.cest.model import Labelled, TextModel
from fewlabel.cest.selection import Selection
from fewlabel.cest.settings import Contest, Phce, Settings, Stopping
from fewlabel.runtime.resume import resumable


class Checkpoints:
    """Keeps the weights that do best on validation labels. With none, the last weights stand."""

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
        self.score: tuple[float, ...] = (-math.inf,)
        self.weights: dict[str, Tensor] | None = None
        self.misses = 0  # offers since the best one

    def is_due(self, step: int) -> bool:
        if self.checks is None or (self.is_first_teacher and step < self.checks.first_check):
            return False
        return step % self.checks.check_every == 0

    def offer(self, model: TextModel) -> None:
        if self.validation is None:
            return
        logits, labels = model.read(self.validation.inputs)[0], self.validation.labels
        loss = phce(logits, labels, self.robust.tau).mean() if self.robust else cross_entropy(logits, labels)
        accuracy = (logits.argmax(1) == labels).float().mean()
        score = (-loss.item(),) if self.by_loss else (accuracy.item(), -loss.item())
        self.misses += 1
        if score > self.score:
            self.score, self.weights, self.misses = score, copy.deepcopy(model.state_dict()), 0

    def has_stalled(self, patience: int) -> bool:
        return 0 < patience <= self.misses

    def restore(self, model: TextModel) -> None:
        if self.weights is not None:
            model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "weights": self.weights, "misses": self.misses}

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
