"""CEST's steps on frozen vectors, made safe for real pools: unequal classes, and classes that nobody labelled."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fewlabel.cest.loop import annotate, train_student, train_teacher
from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Checkpoints, Labelled
from fewlabel.estimators.novelty import Novelty, novelty_weights
from fewlabel.estimators.shares import class_means, estimate_shares, sharpness

SAMPLE = 5000  # texts of the pool that suffice for its statistics


class VectorModel(nn.Module):
    """Everything that a fit learns: vectors to log-probabilities, up to a constant, and to strangeness."""

    centre: Tensor
    length: Tensor
    shares: Tensor
    sharpness: Tensor

    def __init__(self, novelty: Novelty, settings: Settings) -> None:
        super().__init__()
        classes, width = novelty.centres.shape
        self.novelty, self.network = novelty, TextModel(Head(width, classes, settings))
        for name, shape in (("centre", (width,)), ("length", ()), ("shares", (classes,)), ("sharpness", ())):
            self.register_buffer(name, torch.ones(shape))

    @classmethod
    def restore(cls, state: dict[str, Tensor]) -> "VectorModel":
        novelty = Novelty(*(state[f"novelty.{name}"] for name in ("mean", "centres", "clusters", "usual")))
        model = cls(novelty, Settings(hidden=len(state["network.head.features.1.weight"])))
        model.load_state_dict(state)
        return model.eval()

    def inputs(self, vectors: Tensor) -> Tensor:
        return normalize(vectors - self.centre) * self.length

    def adjust(self, logits: Tensor) -> Tensor:
        """The head is trained as if all classes were equally common. This puts the pool's shares back."""
        return self.sharpness * logits + self.shares.log()

    def forward(self, vectors: Tensor) -> Tensor:
        return self.adjust(self.network.read(self.inputs(vectors))[0])


def _equally_many(labels: Tensor) -> Tensor:
    """Row numbers in which each class is repeated to the size of the largest."""
    counts = labels.bincount()
    turns = torch.arange(int(counts.max()))
    return torch.cat([(labels == c).nonzero()[turns % count, 0] for c, count in enumerate(counts)])


def fit_vectors(labelled: Tensor, labels: Tensor, pool: Tensor, settings: Settings, novel_safe: bool) -> VectorModel:
    """Train on the CPU, which is the quickest place for a head this small. `pool` may be empty."""
    sample = pool[torch.randperm(len(pool))[:SAMPLE]]
    model = VectorModel(Novelty.fit(labelled, labels, sample), settings)
    classes = len(model.shares)

    def trust(vectors: Tensor) -> Tensor:
        return novelty_weights(model.novelty(vectors)) if novel_safe else torch.ones(len(vectors))

    # The centre is where the pool's mean would lie if its classes were equal and its novel texts gone.
    seen, weights = torch.cat([labelled, sample]), torch.cat([torch.ones(len(labelled)), trust(sample)])
    mean = weights @ seen / weights.sum()
    model.shares = estimate_shares(labelled, labels, sample, mean)
    model.centre = mean - (model.shares - 1 / classes) @ class_means(labelled, labels)

    # The head's rates suit e5's vectors. Others are scaled so that their main direction is no stronger than e5's.
    directions = normalize(seen[:: len(seen) // 500 + 1] - model.centre)
    strongest = torch.linalg.matrix_norm(directions, 2) ** 2
    model.length = (60 * len(directions) / strongest).clamp(max=768).sqrt()
    model.network.head.features[1].weight.data *= math.sqrt(labelled.shape[1]) / model.length  # type: ignore[operator]
    settings = replace(settings, weight_decay=settings.weight_decay * min(1, math.sqrt(30 * classes / len(labels))))

    rows, last = _equally_many(labels), Checkpoints(None)
    known, unlabelled = Labelled(model.inputs(labelled)[rows], labels[rows]), model.inputs(pool)
    gauge = model.inputs(seen)
    train_teacher(model.network, known, settings, last)
    model.sharpness = sharpness(model.network.read(gauge)[0])
    if not len(pool):
        return model.eval()

    # A handful of unlabelled texts should not outvote the labels.
    settings = replace(settings, labelled_weight=max(settings.labelled_weight, min(len(labelled) / len(pool), 2)))
    for _ in range(settings.iterations):
        chosen = annotate(model.network, unlabelled, settings)
        guesses, weights = model(pool[chosen.rows]).argmax(1), trust(pool[chosen.rows])
        weights = weights / (guesses.bincount(weights, minlength=classes)[guesses] + 5)  # each class counts alike
        chosen = chosen._replace(labels=guesses, weights=weights / weights.mean())
        train_student(model.network, known, unlabelled, chosen, settings, last)
        model.sharpness = sharpness(model.network.read(gauge)[0])
    return model.eval()
