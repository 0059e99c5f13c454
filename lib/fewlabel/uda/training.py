"""UDA: fit the labels, and give an unlabelled text and an altered copy of it the same answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Checkpoints, Labelled, optimisers
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import Descent, send
from fewlabel.runtime.resume import resumable
from fewlabel.settings import Checked, choice, number


@dataclass(frozen=True)
class UdaSettings(Checked):
    """What UDA needs beyond the head and the optimiser, which it shares with CEST.

    The defaults are for a frozen encoder. `docs/cest.md` says how they were chosen.
    """

    augmentation: str = choice("tfidf", "back_translation")
    replaced_share: float = number(0.2, 0, 1)  # of a text's words, under "tfidf"
    translator: str = "google/flan-t5-base"  # an instruction-tuned model that knows English and German
    rounds: int = number(10, 1)  # each ends with a checkpoint
    steps_per_round: int = number(40, 1)
    unlabelled_ratio: int = number(3, 1)  # unlabelled texts in a batch, for each labelled one
    consistency_weight: float = number(1.0, 0)
    confidence: float = number(0.3, 0, 1)  # a text counts if its guess is this far on the way from 1 / C to 1
    temperature: float = number(0.2, 0.01)  # below 1, it sharpens the guess
    annealing: str = choice("none", "linear", "log", "exp")


def from_chance(share: float, classes: int) -> float:
    """The probability that lies `share` of the way from 1 / C to 1."""
    return 1 / classes + share * (1 - 1 / classes)


def annealing_threshold(progress: float, classes: int, schedule: str) -> float:
    """Training-signal annealing: a limit that rises from about 1 / C to about 1 as `progress` goes from 0 to 1."""
    shares = {"linear": progress, "log": 1 - math.exp(-5 * progress), "exp": math.exp(5 * (progress - 1)), "none": 1}
    return from_chance(shares[schedule], classes)


def annealed_loss(logits: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """The mean cross-entropy of the labelled texts whose label's probability is not yet above `threshold`."""
    each = cross_entropy(logits, labels, reduction="none")
    kept = torch.exp(-each) <= threshold
    return (each * kept).sum() / kept.sum().clamp(min=1)


def consistency_loss(original: Tensor, altered: Tensor, threshold: float, temperature: float) -> Tensor:
    """The cross-entropy from each text's sharpened guess to its copy's. A guess below `threshold` counts as 0."""
    confident = original.softmax(1).amax(1) >= threshold
    targets = (original.detach() / temperature).softmax(1)
    return (confident * cross_entropy(altered, targets, reduction="none")).mean()


def train_uda(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    altered: Inputs,
    settings: Settings,
    uda: UdaSettings,
    validation: Labelled | None = None,
    observe: Callable[[TextModel, None], dict[str, float]] = lambda *_: {},
) -> list[dict[str, Any]]:
    """Train `model` in place, and return one entry a round. Row i of `altered` is a copy of row i of `unlabelled`."""
    classes, steps = model.head.classes, uda.rounds * uda.steps_per_round
    optimizers, schedules = optimisers(model, settings.teacher_lr, steps, settings)
    descent, best = Descent(model.device, *optimizers), Checkpoints(validation, settings)
    history: list[dict[str, Any]] = []
    for turn in resumable(range(uda.rounds), model, best, history, descent.scaler, *optimizers, *schedules):
        labelled_stream = batches(len(labelled.labels), settings.batch_size)
        unlabelled_stream = batches(len(unlabelled), uda.unlabelled_ratio * settings.batch_size)
        losses = []
        for step in range(turn * uda.steps_per_round, (turn + 1) * uda.steps_per_round):
            known, rows = next(labelled_stream), next(unlabelled_stream)
            with torch.no_grad():
                guesses, _ = model.eval()(unlabelled[rows])
            model.train()
            supervised = annealed_loss(
                model(labelled.inputs[known])[0],
                send(labelled.labels[known], model.device),
                annealing_threshold(step / steps, classes, uda.annealing),
            )
            threshold = from_chance(uda.confidence, classes)
            consistency = consistency_loss(guesses, model(altered[rows])[0], threshold, uda.temperature)
            descent.add(supervised + uda.consistency_weight * consistency)
            descent.step()
            for schedule in schedules:
                schedule.step()
            losses.append(torch.stack([supervised, consistency]).detach())
        means = torch.stack(losses).mean(0).tolist()
        if not math.isfinite(sum(means)):
            raise FloatingPointError("The loss is no longer finite: lower the learning rates.")
        best.offer(model)
        if turn == uda.rounds - 1:
            best.restore(model)
        entry = {"iteration": turn + 1, "labelled_loss": means[0], "consistency_loss": means[1]}
        history.append(entry | observe(model, None))
    model.eval()
    return history
