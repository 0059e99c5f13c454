"""CEST's steps on frozen vectors, made safe for real pools: unequal classes, and classes that nobody labelled."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.cest.loop import annotate, train_student, train_teacher
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Checkpoints, Labelled
from fewlabel.estimators.discriminant import NEIGHBOURS, Guessed, fit_discriminant, smoother
from fewlabel.estimators.novelty import Novelty, novelty_weights, suspicion
from fewlabel.estimators.shares import class_means, estimate_shares, sharpness
from fewlabel.estimators.vector_model import VectorModel

SAMPLE = 5000  # texts of the pool that suffice for its statistics
AGREEMENT = 0.7, 0.85  # the kappas between which the discriminant's weight in the logits rises from 0 to SAY
SAY = 2 / 3


def _equally_many(labels: Tensor) -> Tensor:
    """Row numbers in which each class is repeated to the size of the largest."""
    counts = labels.bincount()
    turns = torch.arange(int(counts.max()))
    return torch.cat([(labels == c).nonzero()[turns % count, 0] for c, count in enumerate(counts)])


def agreement(first: Tensor, second: Tensor) -> float:
    """Cohen's kappa between two lists of guesses: 0 for as much agreement as chance gives, and 1 for all."""
    classes = int(torch.maximum(first, second).max()) + 1
    chance = float(first.bincount(minlength=classes) @ second.bincount(minlength=classes)) / len(first) ** 2
    return (float((first == second).float().mean()) - chance) / max(1 - chance, 1e-9)


def _add_discriminant(model: VectorModel, labelled: Tensor, labels: Tensor, pool: Tensor, trust: Tensor) -> None:
    """Average the head's logits with those of a discriminant that starts from the head's guesses.

    Where classes are not clusters, the discriminant wanders off to whatever clusters there are. It then disagrees
    with the head, and gets no say.
    """
    model.inner_centre = torch.cat([labelled, pool])[:, 1:].mean(0)
    logits, directions = model(pool), model.directions(pool)
    guessed = Guessed(directions, logits.softmax(1), trust, smoother(model.inputs(pool)))
    found, shares = fit_discriminant(model.directions(labelled), labels, guessed, model.shares)
    kappa = agreement(logits.argmax(1), found(directions).argmax(1))
    believed = min(max((kappa - AGREEMENT[0]) / (AGREEMENT[1] - AGREEMENT[0]), 0), 1)
    say, shares = SAY * believed, model.shares.lerp(shares, believed)
    caution = 0.5 / len(shares) ** (1 / 3)  # both learnt from their own guesses, and are too sure of them
    model.weight, model.sharpness = caution * say * found.weight, caution * (1 - say) * model.sharpness
    model.bias, model.shares = caution * model.shares.log().lerp(found.bias, say) - shares.log(), shares


def fit_vectors(labelled: Tensor, labels: Tensor, pool: Tensor, settings: Settings, novel_safe: bool) -> VectorModel:
    """Vectors are (n, layers, width), and `pool` may be empty. The CPU is the quickest place for a head this small."""
    sample = pool[torch.randperm(len(pool))[:SAMPLE]]
    model = VectorModel(Novelty.fit(labelled[:, 0], labels, sample[:, 0]), settings, labelled.shape[1])
    classes = len(model.shares)
    strangeness = model.strangeness(sample)
    suspected = suspicion(strangeness, len(labels)) if novel_safe else 0.0
    trust = novelty_weights(strangeness, suspected)

    # The centre is where the pool's mean would lie if its classes were equal and its novel texts gone.
    seen, weights = torch.cat([labelled, sample]), torch.cat([torch.ones(len(labelled)), trust])
    mean = weights @ seen[:, 0] / weights.sum()
    model.shares = estimate_shares(labelled[:, 0], labels, sample[:, 0], mean)
    model.centre = mean - (model.shares - 1 / classes) @ class_means(labelled[:, 0], labels)

    # The head's rates suit e5's vectors. Others are scaled so that their main direction is no stronger than e5's.
    directions = normalize(seen[:: len(seen) // 500 + 1, 0] - model.centre)
    strongest = torch.linalg.matrix_norm(directions, 2) ** 2
    model.length = (60 * len(directions) / strongest).clamp(max=768).sqrt()
    model.network.head.features[1].weight.data *= math.sqrt(labelled.shape[2]) / model.length  # type: ignore[operator]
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
        drawn = pool[chosen.rows]
        guesses, weights = model(drawn).argmax(1), novelty_weights(model.strangeness(drawn), suspected)
        weights = weights / (guesses.bincount(weights, minlength=classes)[guesses] + 5)  # each class counts alike
        chosen = chosen._replace(labels=guesses, weights=weights / weights.mean())
        train_student(model.network, known, unlabelled, chosen, settings, last)
        model.sharpness = sharpness(model.network.read(gauge)[0])
    if settings.iterations and len(sample) > NEIGHBOURS:
        _add_discriminant(model, labelled, labels, sample, trust)
    return model.eval()
