"""UDA: fit the labels, and give an unlabelled text and an altered copy of it the same answer."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest.checkpoints import Checkpoints
from fewlabel.cest.model import Inputs, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import descent_for
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import send
from fewlabel.settings import Amount, Count, Positive, Share, settings_part
from fewlabel.training.descent import Terms
from fewlabel.training.resume import resumable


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
    target_dropout: bool = False
    #: The first steps, over which the learning rates rise from 0.
    rising_steps: Count = 0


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


def consistency_loss(
    original: Tensor, altered: Tensor, threshold: float, temperature: float, weights: Tensor | float = 1
) -> Tensor:
    """The cross-entropy from each text's sharpened guess to its copy's. A guess below `threshold` counts as 0."""
    confident = original.softmax(1).amax(1) >= threshold
    targets = (original.detach() / temperature).softmax(1)
    return (confident * weights * cross_entropy(altered, targets, reduction="none")).mean()


def train_uda(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    altered: Inputs,
    settings: Settings,
    uda: UdaSettings,
    validation: Labelled | None = None,
    observe: Callable[[TextModel, None], dict[str, float]] = lambda *_: {},
    weights: Tensor | None = None,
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
    weights
        A factor on each unlabelled text's loss. By default all are 1.
    """
    model.centre_on(unlabelled)
    classes, steps, optimiser = model.head.classes, uda.rounds * uda.steps_per_round, settings.optimiser
    descent = descent_for(model, optimiser.teacher_lr, optimiser.encoder_lr, steps, optimiser, uda.rising_steps)
    best, threshold = Checkpoints(validation, settings.stopping), from_chance(uda.confidence, classes)
    at_once = model.texts_in_a_pass(altered)  # a GPU with little memory takes a batch in parts

    def parts_of(step: tuple[Tensor, Tensor]) -> Iterator[Terms]:
        known, rows = step
        parts = rows.split(at_once or len(rows))
        with torch.no_grad():
            guesses = [model.train(uda.target_dropout)(unlabelled[part])[0] for part in parts]
        logits, _ = model.train()(labelled.inputs[known])
        limit = annealing_threshold(descent.steps / steps, classes, uda.annealing)
        supervised = annealed_loss(logits, send(labelled.labels[known], model.device), limit)
        yield {"loss": supervised, "labelled_loss": supervised}
        for part, targets in zip(parts, guesses, strict=True):
            own = 1 if weights is None else send(weights[part], model.device)
            term = consistency_loss(targets, model(altered[part])[0], threshold, uda.temperature, own)
            term = term * (len(part) / len(rows))
            yield {"loss": uda.consistency_weight * term, "consistency_loss": term}

    history: list[dict[str, Any]] = []
    for turn in resumable(range(uda.rounds), model, best, history, descent):
        labelled_stream = batches(len(labelled.labels), optimiser.batch_size)
        unlabelled_stream = batches(len(unlabelled), uda.unlabelled_ratio * optimiser.batch_size)
        values = descent.run(
            islice(zip(labelled_stream, unlabelled_stream, strict=True), uda.steps_per_round), parts_of
        )
        best.offer(model)
        if turn == uda.rounds - 1:
            best.restore(model)
        means = {name: (each.sum() / uda.steps_per_round).item() for name, each in values.items() if name != "loss"}
        history.append({"iteration": turn + 1} | means | observe(model, None))
    model.eval()
    return history
