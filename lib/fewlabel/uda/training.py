"""UDA: fit the labels, and give an unlabelled text and an altered copy of it the same answer."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.checkpoints import Checkpoints
from fewlabel.cest.model import Inputs, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import optimisers
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import Descent, send
from fewlabel.runtime.resume import resumable
from fewlabel.settings import Amount, Count, Neutral, Positive, Share, settings_part


@settings_part
class UdaSettings:
    """What UDA needs beyond the head and the optimiser, which it shares with CEST.

    The defaults are for a frozen encoder. `docs/cest.md` says how they were chosen.
    """

    #: Training is cut into so many rounds, each of which ends with a checkpoint.
    rounds: Positive = 10
    #: The steps in a round.
    steps_per_round: Positive = 40
    #: Unlabelled texts in a batch, for each labelled one.
    unlabelled_ratio: Positive = 3
    #: The weight of the unlabelled loss.
    consistency_weight: Amount = 1.0
    #: A text counts if its top probability is this far on the way from 1 / C to 1.
    confidence: Share = 0.3
    #: Below 1, it sharpens the prediction that serves as the target.
    temperature: Annotated[float, Field(ge=0.01)] = 0.2
    #: The schedule ("linear", "log", "exp" or "none") by which well-learnt labelled texts return to the loss.
    annealing: Literal["none", "linear", "log", "exp"] = "none"
    #: Whether dropout is on while the target is predicted.
    target_dropout: Annotated[bool, Neutral(False)] = False
    #: The first steps, over which the learning rates rise from 0.
    rising_steps: Annotated[Count, Neutral(0)] = 0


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
    """Train `model` in place, and return one entry a round.

    Parameters
    ----------
    model, labelled, unlabelled, settings, validation, observe
        As in `self_train`.
    altered
        Row i is an altered copy of row i of `unlabelled`.
    uda
        A `UdaSettings`.
    """
    model.centre_on(unlabelled)
    classes, steps, optimiser = model.head.classes, uda.rounds * uda.steps_per_round, settings.optimiser
    optimizers, schedules = optimisers(
        model, optimiser.teacher_lr, optimiser.encoder_lr, steps, optimiser, uda.rising_steps
    )
    descent, best = Descent(model.device, *optimizers), Checkpoints(validation, settings.stopping)
    at_once = model.texts_in_a_pass(altered)  # a GPU with little memory takes a batch in parts
    history: list[dict[str, Any]] = []
    for turn in resumable(range(uda.rounds), model, best, history, descent.scaler, *optimizers, *schedules):
        labelled_stream = batches(len(labelled.labels), optimiser.batch_size)
        unlabelled_stream = batches(len(unlabelled), uda.unlabelled_ratio * optimiser.batch_size)
        losses = []
        for step in range(turn * uda.steps_per_round, (turn + 1) * uda.steps_per_round):
            known, rows = next(labelled_stream), next(unlabelled_stream)
            limit, threshold = (
                annealing_threshold(step / steps, classes, uda.annealing),
                from_chance(uda.confidence, classes),
            )
            parts = rows.split(at_once or len(rows))
            with torch.no_grad():
                guesses = [model.train(uda.target_dropout)(unlabelled[part])[0] for part in parts]
            logits, _ = model.train()(labelled.inputs[known])
            supervised = annealed_loss(logits, send(labelled.labels[known], model.device), limit)
            descent.add(supervised)
            consistency = torch.zeros_like(supervised)
            for part, targets in zip(parts, guesses, strict=True):
                term = consistency_loss(targets, model(altered[part])[0], threshold, uda.temperature)
                term = term * (len(part) / len(rows))
                descent.add(uda.consistency_weight * term)
                consistency = consistency + term.detach()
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
