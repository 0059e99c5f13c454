"""The one self-training loop (Figure 1). Every baseline and ablation is a setting of it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fewlabel.cest import certainty
from fewlabel.cest.graph import contrastive, reliable_subgraph, similarity_graph
from fewlabel.cest.losses import phce, variance_weights
from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Checkpoints, Labelled, labelled_loss, train
from fewlabel.errors import FewlabelError
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import send
from fewlabel.runtime.resume import resumable


class Guesses(NamedTuple):
    """What the teacher makes of some rows of the unlabelled pool."""

    rows: Tensor
    labels: Tensor  # the pseudo-labels
    probabilities: Tensor  # (n, C), with dropout off
    passes: Tensor  # (T, n, C), with dropout on


class Selection(NamedTuple):
    """The set S: rows of the unlabelled pool, each with its pseudo-label, reliability and loss weight."""

    rows: Tensor
    labels: Tensor
    reliability: Tensor
    weights: Tensor
    drawn_from: Guesses | None = None

    def take(self, places: Tensor) -> "Selection":
        rows, labels, reliability, weights, drawn_from = self
        return Selection(rows[places], labels[places], reliability[places], weights[places], drawn_from)


Sampler = Callable[[Guesses, int], Tensor]  # the guesses and the size of S, to the places of those that make up S
Loss = Callable[[Tensor, Tensor], Tensor]  # logits (n, C) and pseudo-labels (n,), to each text's loss (n,)


def draw(guesses: Guesses, size: int, settings: Settings) -> Tensor:
    """Step 3: the places, among the guesses, of those that make up S."""
    if settings.sampling == "uniform":
        return certainty.sample(torch.ones(len(guesses.rows)), size)
    if settings.sampling == "threshold":
        return certainty.sample_above(guesses.probabilities.amax(1), settings.threshold, size)
    chances = certainty.sampling_probabilities(certainty.bald(guesses.passes))
    if settings.sampling == "bald_by_class":
        return certainty.sample_by_class(chances, guesses.labels, size)
    return certainty.sample(chances, size)


def annotate(teacher: TextModel, unlabelled: Inputs, settings: Settings, sampler: Sampler | None = None) -> Selection:
    """Steps 1 to 3: pseudo-label some of the pool, estimate the certainty of each label, and draw S."""
    rows = torch.randperm(len(unlabelled))[: settings.scored]
    logits, _ = teacher.read(unlabelled[rows])
    labels, probabilities = logits.argmax(1), logits.softmax(1)

    reads_variance = settings.graph == "reliable" or settings.variance_weights
    if sampler or reads_variance or settings.sampling in ("bald", "bald_by_class"):
        passes = certainty.mc_dropout(teacher, unlabelled[rows], settings.passes)
    else:
        passes = probabilities[None]  # nothing would read the costly passes

    guesses, size = Guesses(rows, labels, probabilities, passes), math.ceil(settings.selected_share * len(rows))
    drawn = sampler(guesses, size) if sampler else draw(guesses, size, settings)

    if drawn.dtype != torch.long or drawn.ndim != 1 or not len(drawn):
        raise FewlabelError(
            f"A sampler must give one or more places, as integers; got {drawn.dtype} {tuple(drawn.shape)}."
        )

    weights = torch.ones(len(rows))
    if settings.variance_weights:
        weights = variance_weights(certainty.label_variance(passes, labels))
    reliability = certainty.node_reliability(passes, labels)
    labels = flip(labels, teacher.head.classes, settings.label_noise)
    return Selection(rows, labels, reliability, weights, guesses).take(drawn)


def flip(labels: Tensor, classes: int, share: float) -> Tensor:
    """Move each label to another class, picked at random, with probability `share`."""
    others = (labels + torch.randint_like(labels, 1, classes)) % classes
    return torch.where(torch.rand(len(labels)) < share, others, labels)


def student_losses(
    logits: Tensor, h: Tensor, batch: Selection, settings: Settings, loss: Loss | None = None
) -> dict[str, Tensor]:
    """Step 4's objective on one batch of S: the mean loss of the pseudo-labels, plus lambda times R."""
    labels = send(batch.labels, logits.device)
    if loss:
        each = loss(logits, labels)
        if each.shape not in (labels.shape, ()):  # any other shape would be broadcast against the weights
            raise FewlabelError(f"A loss must give one value for each text; got the shape {tuple(each.shape)}.")
    elif settings.robust_loss:
        each = phce(logits, labels, settings.tau)
    else:
        each = cross_entropy(logits, labels, reduction="none")
    fit = (send(batch.weights, logits.device) * each).mean()
    if settings.graph == "none":
        return {"loss": fit, "pseudo_label_loss": fit}

    graph = similarity_graph(batch.labels)
    if settings.graph == "reliable":
        graph = reliable_subgraph(graph, batch.reliability, settings.k)
    smoothness = contrastive(h, graph, settings.margin)
    return {"loss": fit + settings.lam * smoothness, "pseudo_label_loss": fit, "contrastive_loss": smoothness}


def train_teacher(model: TextModel, labelled: Labelled, settings: Settings, best: Checkpoints) -> dict[str, float]:
    """Fit the first teacher to the labelled texts."""
    stream = batches(len(labelled.labels), settings.batch_size)

    def fit(part: TextModel, data: Labelled, steps: int, keep: Checkpoints) -> dict[str, float]:
        return train(
            part, lambda: {"loss": labelled_loss(part, data, next(stream))}, steps, settings.teacher_lr, settings, keep
        )

    if settings.warmup_steps:
        vectors = Labelled(model.vectors(labelled.inputs), labelled.labels)
        fit(TextModel(model.head), vectors, settings.warmup_steps, Checkpoints(None))
    epoch = math.ceil(len(labelled.labels) / settings.batch_size)
    return fit(model, labelled, max(settings.teacher_steps, settings.teacher_epochs * epoch), best)


def train_student(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    chosen: Selection,
    settings: Settings,
    best: Checkpoints,
    loss: Loss | None = None,
) -> dict[str, float]:
    """Step 4: train on S, and on the labelled texts too if `labelled_weight` is above 0."""
    stream = batches(len(chosen.rows), settings.batch_size)
    labelled_stream = batches(len(labelled.labels), settings.batch_size)

    def next_losses() -> dict[str, Tensor]:
        batch = chosen.take(next(stream))
        logits, h = model(unlabelled[batch.rows])
        losses = student_losses(logits, h, batch, settings, loss)
        if settings.labelled_weight:
            losses["labelled_loss"] = labelled_loss(model, labelled, next(labelled_stream))
            losses["loss"] = losses["loss"] + settings.labelled_weight * losses["labelled_loss"]
        return losses

    steps = settings.student_epochs * math.ceil(len(chosen.rows) / settings.batch_size)
    slower = replace(settings, encoder_lr=settings.student_encoder_share * settings.encoder_lr)
    return train(model, next_losses, steps, settings.student_lr, slower, best)


class Steps(NamedTuple):
    """The parts of the loop that a caller may replace with functions of its own."""

    first_teacher: Callable[[TextModel, Labelled, Settings, Checkpoints], dict[str, float]] = train_teacher
    annotate: Callable[[TextModel, Inputs, Settings], Selection] = annotate
    loss: Loss | None = None


def self_train(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    settings: Settings,
    validation: Labelled | None = None,
    observe: Callable[[TextModel, Selection | None], dict[str, Any]] = lambda *_: {},
    steps: Steps = Steps(),
) -> list[dict[str, Any]]:
    """Train `model` in place, and return one entry for the first teacher and one for each iteration.

    An entry holds the loss terms, the class shares of S, and whatever `observe` reports. Only `observe` can
    know test texts or hidden labels, and nothing that it returns steers the training.
    """
    best = Checkpoints(validation)
    history: list[dict[str, Any]] = []
    for iteration in resumable(range(settings.iterations + 1), model, best, history):
        if iteration == 0:
            losses = steps.first_teacher(model, labelled, settings, best)
            history.append({"iteration": 0, **losses, **observe(model, None)})
            continue
        chosen = steps.annotate(model, unlabelled, settings)
        # Step 5 is free: S is fixed by now, so the teacher's own weights go on as the student.
        losses = train_student(model, labelled, unlabelled, chosen, settings, best, steps.loss)
        shares = chosen.labels.bincount(minlength=model.head.classes) / len(chosen.labels)
        history.append({"iteration": iteration, **losses, "class_shares": shares.tolist(), **observe(model, chosen)})
    model.eval()
    return history
