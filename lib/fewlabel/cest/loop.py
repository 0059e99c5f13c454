"""The one self-training loop (Figure 1). Every baseline and ablation is a setting of it."""

import math
from collections.abc import Callable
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
from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import send
from fewlabel.runtime.resume import resumable


class Selection(NamedTuple):
    """The set S: rows of the unlabelled pool, each with its pseudo-label, reliability and loss weight."""

    rows: Tensor
    labels: Tensor
    reliability: Tensor
    weights: Tensor

    def take(self, places: Tensor) -> "Selection":
        return Selection(*(column[places] for column in self))


def annotate(teacher: TextModel, unlabelled: Inputs, settings: Settings) -> Selection:
    """Steps 1 to 3: pseudo-label some of the pool, estimate the certainty of each label, and draw S."""
    rows = torch.randperm(len(unlabelled))[: settings.scored]
    texts, size = unlabelled[rows], math.ceil(settings.selected_share * len(rows))
    logits, _ = teacher.read(texts)
    labels = logits.argmax(1)

    needs_passes = settings.sampling != "uniform" or settings.graph == "reliable" or settings.variance_weights
    passes = certainty.mc_dropout(teacher, texts, settings.passes) if needs_passes else logits.softmax(1)[None]
    chances = certainty.sampling_probabilities(certainty.bald(passes))
    if settings.sampling == "bald_by_class":
        drawn = certainty.sample_by_class(chances, labels, size)
    else:
        drawn = certainty.sample(chances if settings.sampling == "bald" else torch.ones(len(rows)), size)

    weights = torch.ones(len(rows))
    if settings.variance_weights:
        weights = variance_weights(certainty.label_variance(passes, labels))
    reliability = certainty.node_reliability(passes, labels)
    labels = flip(labels, logits.shape[1], settings.label_noise)
    return Selection(rows, labels, reliability, weights).take(drawn)


def flip(labels: Tensor, classes: int, share: float) -> Tensor:
    """Move each label to another class, picked at random, with probability `share`."""
    others = (labels + torch.randint_like(labels, 1, classes)) % classes
    return torch.where(torch.rand(len(labels)) < share, others, labels)


def student_losses(logits: Tensor, h: Tensor, batch: Selection, settings: Settings) -> dict[str, Tensor]:
    """Step 4's objective on one batch of S: the mean loss of the pseudo-labels, plus lambda times R."""
    labels = send(batch.labels, logits.device)
    if settings.robust_loss:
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
    model: TextModel, labelled: Labelled, unlabelled: Inputs, chosen: Selection, settings: Settings, best: Checkpoints
) -> dict[str, float]:
    """Step 4: train on S, and on the labelled texts too if `labelled_weight` is above 0."""
    stream = batches(len(chosen.rows), settings.batch_size)
    labelled_stream = batches(len(labelled.labels), settings.batch_size)

    def next_losses() -> dict[str, Tensor]:
        batch = chosen.take(next(stream))
        logits, h = model(unlabelled[batch.rows])
        losses = student_losses(logits, h, batch, settings)
        if settings.labelled_weight:
            losses["labelled_loss"] = labelled_loss(model, labelled, next(labelled_stream))
            losses["loss"] = losses["loss"] + settings.labelled_weight * losses["labelled_loss"]
        return losses

    steps = settings.student_epochs * math.ceil(len(chosen.rows) / settings.batch_size)
    return train(model, next_losses, steps, settings.student_lr, settings, best)


def self_train(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    settings: Settings,
    validation: Labelled | None = None,
    observe: Callable[[TextModel, Selection | None], dict[str, float]] = lambda *_: {},
) -> list[dict[str, Any]]:
    """Train `model` in place, and return one entry for the first teacher and one for each iteration.

    An entry holds the loss terms, the class shares of S, and whatever `observe` reports. Only `observe` can
    know test texts or hidden labels, and nothing that it returns steers the training.
    """
    best = Checkpoints(validation)
    history: list[dict[str, Any]] = []
    for iteration in resumable(range(settings.iterations + 1), model, best, history):
        if iteration == 0:
            history.append({"iteration": 0, **train_teacher(model, labelled, settings, best), **observe(model, None)})
            continue
        chosen = annotate(model, unlabelled, settings)
        # Step 5 is free: S is fixed by now, so the teacher's own weights go on as the student.
        losses = train_student(model, labelled, unlabelled, chosen, settings, best)
        shares = chosen.labels.bincount(minlength=model.head.classes) / len(chosen.labels)
        history.append({"iteration": iteration, **losses, "class_shares": shares.tolist(), **observe(model, chosen)})
    model.eval()
    return history
