"""The loop of `loop.py` for many seeds at once, since one seed's step is far too small to keep a GPU busy.

It serves the paper's two methods. Each seed keeps its own weights, images and batches, so it takes the steps that it
would take alone, up to rounding. Every tensor here has a first axis for the seed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn, vmap
from torch.nn.functional import cross_entropy

from fewlabel.novel.loop import Method
from fewlabel.novel.mean_teacher import MeanTeacher, consistency_loss, ema_decay, update_teacher
from fewlabel.novel.pseudo_label import pseudo_label_loss
from fewlabel.novel.settings import Settings, Training
from fewlabel.novel.stack import Stack
from fewlabel.novel.training import OPTIMIZERS, Data, History, cautious, drawn_rows
from fewlabel.runtime.gpu import Replayed, send, tensor_cores
from fewlabel.runtime.resume import resumable

LABELLED_AT_ONCE = 200  # images of each seed's pool


class Member:
    """One seed's run before its first step. It takes over torch's random state, and draws its batches from that."""

    def __init__(self, method: Method, model: nn.Module, data: Data, settings: Settings) -> None:
        self.method: Any = method.changed(model=model.train(), data=data, settings=settings)
        self.method.start()
        generator = torch.Generator().set_state(torch.get_rng_state())
        self.epochs = drawn_rows(data, settings.training, generator)


def picked(values: Tensor, rows: Tensor) -> Tensor:
    """Each seed's own `rows` of its own `values`."""
    return values[torch.arange(len(rows), device=rows.device)[:, None], rows]


def stacked_epochs(members: Sequence[Member], device: torch.device) -> Iterator[list[Sequence[Tensor]]]:
    """Each epoch's batches of labelled rows, and its batches of unlabelled rows."""
    for by_seed in zip(*(member.epochs for member in members), strict=True):
        both = []
        for side in (0, 1):
            rows = torch.stack([torch.cat([step[side] for step in steps]) for steps in by_seed])
            both.append(send(rows, device).split([len(step[side]) for step in by_seed[0]], dim=1))
        yield both


class StackedSteps:
    """The steps of both methods. A GPU replays them, so a number that changes between steps is kept in a tensor."""

    def __init__(self, methods: Sequence[Any], training: Training) -> None:
        self.settings = methods[0].settings
        self.data = Data(*map(torch.stack, zip(*(method.data for method in methods), strict=True)))
        self.student = Stack([method.model for method in methods])
        is_mean_teacher = isinstance(methods[0], MeanTeacher)
        self.teacher = Stack([method.teacher for method in methods] if is_mean_teacher else []).requires_grad_(False)
        self.a, self.lr, self.decay = (torch.zeros((), device=self.data.labels.device) for _ in range(3))
        self.sums = self.data.weights.new_zeros(2, len(methods))  # of each seed's two losses in this epoch
        options = {"capturable": self.lr.is_cuda} if training.optimizer != "sgd" else {}
        options |= {"fused": True} if training.optimizer != "rmsprop" else {}
        self.optimizer = OPTIMIZERS[training.optimizer](self.student.parameters(), lr=self.lr, **options)

    def _descend(self, labelled_logits: Tensor, known: Tensor, unsupervised: Tensor) -> None:
        """The seeds' losses are summed, so that each seed's weights get the gradient of its own loss."""
        supervised = vmap(cross_entropy)(labelled_logits, picked(self.data.labels, known))
        caution = self.settings.caution
        a = self.a * cautious(supervised, caution) if caution else self.a  # no further kernel for the paper's runs
        (supervised + a * unsupervised).sum().backward()
        self.optimizer.param_groups[0]["lr"] = self.lr  # a checkpoint brings a copy of its own
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.sums += torch.stack([supervised, unsupervised]).detach()

    def _images(self, known: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([picked(self.data.labelled, known), picked(self.data.unlabelled, rows)], dim=1)

    def supervised(self, known: Tensor) -> None:
        self._descend(self.student(picked(self.data.labelled, known)), known, torch.zeros_like(self.sums[1]))

    @torch.no_grad()
    def pseudo_labels(self, batches: Sequence[Tensor]) -> Sequence[Tensor]:
        blocks = torch.cat(list(batches), dim=1).split(LABELLED_AT_ONCE, dim=1)
        guesses = torch.cat([self.student(picked(self.data.unlabelled, rows)).argmax(2) for rows in blocks], dim=1)
        return guesses.split([rows.shape[1] for rows in batches], dim=1)

    def pseudo_label(self, known: Tensor, rows: Tensor, guesses: Tensor) -> None:
        labelled_logits, logits = self.student(self._images(known, rows)).tensor_split([known.shape[1]], dim=1)
        self._descend(labelled_logits, known, vmap(pseudo_label_loss)(logits, guesses, picked(self.data.weights, rows)))

    def mean_teacher(self, known: Tensor, rows: Tensor) -> None:
        images = self._images(known, rows)
        logits = self.student(images)
        weights = torch.cat([torch.ones_like(known), picked(self.data.weights, rows)], dim=1)
        loss = vmap(consistency_loss)(logits, self.teacher(images), weights)
        loss = loss * 2 / logits.shape[2] if self.settings.mean_over_classes else loss
        self._descend(logits[:, : known.shape[1]], known, loss)
        update_teacher(self.teacher, self.student, self.decay)


def fit_stack(members: Sequence[Member]) -> list[tuple[nn.Module, History]]:
    """Train members that have the same method and settings. Returns what `loop.fit` would for each.

    A seed whose loss stops being finite does not disturb the others. Only its history shows it.
    """
    methods = [member.method for member in members]
    settings: Settings = methods[0].settings
    stacked = StackedSteps(methods, settings.training)
    supervised, pseudo_label = Replayed(stacked.supervised), Replayed(stacked.pseudo_label)
    mean_teacher = Replayed(stacked.mean_teacher)
    means = stacked.sums.new_zeros(settings.epochs, *stacked.sums.shape)
    epochs = enumerate(stacked_epochs(members, means.device))
    with tensor_cores():
        for epoch, (labelled, pool) in resumable(epochs, stacked.student, stacked.teacher, stacked.optimizer, means):
            stacked.a.fill_(a := methods[0].ramp(epoch))
            stacked.lr.fill_(settings.lr * settings.gamma**epoch)
            stacked.sums.zero_()
            if isinstance(methods[0], MeanTeacher):
                for step, (known, rows) in enumerate(zip(labelled, pool, strict=True), epoch * len(pool) + 1):
                    stacked.decay.fill_(ema_decay(step, settings.eta))
                    mean_teacher(known, rows)
            elif a:
                for known, rows, guesses in zip(labelled, pool, stacked.pseudo_labels(pool), strict=True):
                    pseudo_label(known, rows, guesses)
            else:
                for known in labelled:
                    supervised(known)
            means[epoch] = stacked.sums / len(pool)
    stacked.student.hand_back()
    stacked.teacher.hand_back()

    def history(losses: Tensor) -> History:
        return [
            {"steps": (epoch + 1) * len(pool), "a": methods[0].ramp(epoch), "supervised": first, "unsupervised": second}
            for epoch, (first, second) in enumerate(losses.tolist())
        ]

    return [(method.trained().eval(), history(own)) for method, own in zip(methods, means.unbind(2), strict=True)]
