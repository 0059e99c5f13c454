"""CEST's loop on frozen vectors, made safe for real pools: unequal classes, and classes that nobody labelled."""

import math
from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import cohen_kappa_score
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.cest.loop import Selection, Steps, annotate, self_train
from fewlabel.cest.model import Inputs, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Labelled
from fewlabel.refine.discriminant import NEIGHBOURS, Guessed, fit_discriminant, smoother
from fewlabel.refine.novelty import Novelty, novelty_weights, suspicion
from fewlabel.refine.shares import class_means, estimate_shares, sharpness
from fewlabel.refine.vector_model import VectorModel
from fewlabel.runtime.resume import saving_to

# These were chosen on hidden labels of training texts, with three encoders and seeds from 100.
SAMPLE = 5000  # texts of the pool that suffice for its statistics
AGREEMENT = 0.7, 0.85  # the kappas between which the discriminant's weight in the logits rises from 0 to its most
DISCRIMINANT_WEIGHT = 2 / 3  # that most
OVERCONFIDENCE = 2  # head and discriminant learnt from their own guesses; logits shrink by this and the cube root of C
E5_WIDTH, E5_MAIN_VARIANCE = (
    768,
    60,
)  # the head's rates suit e5's vectors: their squared length, and the main axis's
DIRECTION_SAMPLE = 500  # texts that suffice to find the main axis
TUNED_AT = 30  # labels per class. With more, the head needs less weight decay
MOST_LABELLED_WEIGHT = 2  # in the student's loss, however small the pool
PRIOR_COUNT = 5  # added to each class's size in S, so that a few stray guesses do not get a whole class's weight


def _equally_many(labels: Tensor) -> Tensor:
    """Row numbers in which each class is repeated to the size of the largest."""
    counts = labels.bincount()
    turns = torch.arange(int(counts.max()))
    return torch.cat([(labels == c).nonzero()[turns % count, 0] for c, count in enumerate(counts)])


def agreement(first: Tensor, second: Tensor) -> float:
    """Cohen's kappa between two lists of guesses. It is not defined if all are of one class, which shows nothing."""
    return float(cohen_kappa_score(first, second)) if len(torch.cat([first, second]).unique()) > 1 else 0.0


def _add_discriminant(model: VectorModel, labelled: Tensor, labels: Tensor, pool: Tensor, trust: Tensor) -> None:
    """Average the head's logits with those of a discriminant that starts from the head's guesses.

    Where classes are not clusters, the discriminant wanders off to whatever clusters there are. It then disagrees
    with the head, and gets no weight.
    """
    model.inner_centre = torch.cat([labelled, pool])[:, 1:].mean(0)
    logits, directions = model(pool), model.directions(pool)
    guessed = Guessed(directions, logits.softmax(1), trust, smoother(model.inputs(pool)))
    found, shares = fit_discriminant(model.directions(labelled), labels, guessed, model.shares)
    kappa = agreement(logits.argmax(1), found(directions).argmax(1))
    belief = float(np.interp(kappa, AGREEMENT, (0, 1)))
    weight, shares = DISCRIMINANT_WEIGHT * belief, model.shares.lerp(shares, belief)
    shrinkage = 1 / OVERCONFIDENCE / len(shares) ** (1 / 3)
    model.weight = shrinkage * weight * found.weight
    model.sharpness = shrinkage * (1 - weight) * model.sharpness
    model.bias = shrinkage * model.shares.log().lerp(found.bias, weight) - shares.log()
    model.shares = shares


def _centre(model: VectorModel, labelled: Tensor, labels: Tensor, pool: Tensor, trust: Tensor) -> None:
    """Put the centre where the pool's mean would lie if its classes were equal and its novel texts gone."""
    weights = torch.cat([torch.ones(len(labelled)), trust])
    mean = weights @ torch.cat([labelled, pool])[:, 0] / weights.sum()
    model.shares = estimate_shares(labelled[:, 0], labels, pool[:, 0], mean)
    model.centre = mean - (model.shares - 1 / len(model.shares)) @ class_means(labelled[:, 0], labels)


def _scale(model: VectorModel, vectors: Tensor) -> None:
    """Give the head's inputs a length at which their main axis is no stronger than e5's."""
    directions = normalize(vectors[:: len(vectors) // DIRECTION_SAMPLE + 1, 0] - model.centre)
    strongest = torch.linalg.matrix_norm(directions, 2) ** 2
    model.length = (E5_MAIN_VARIANCE * len(directions) / strongest).clamp(max=E5_WIDTH).sqrt()
    model.network.head.features[1].weight.data *= math.sqrt(vectors.shape[2]) / model.length  # type: ignore[operator]


def _adapted(settings: Settings, labels: int, classes: int, pool: int) -> Settings:
    """Many labels need less decay, and a handful of unlabelled texts should not outvote them."""
    settings = replace(settings, weight_decay=settings.weight_decay * min(1, math.sqrt(TUNED_AT * classes / labels)))
    if not pool:
        return replace(settings, iterations=0)
    return replace(settings, labelled_weight=max(settings.labelled_weight, min(labels / pool, MOST_LABELLED_WEIGHT)))


def fit_vectors(labelled: Tensor, labels: Tensor, pool: Tensor, settings: Settings, novel_safe: bool) -> VectorModel:
    """Vectors are (n, layers, width), and `pool` may be empty. The CPU is the quickest place for a head this small."""
    sample = pool[torch.randperm(len(pool))[:SAMPLE]]
    model = VectorModel(Novelty.fit(labelled[:, 0], labels, sample[:, 0]), settings, labelled.shape[1])
    classes, seen = len(model.shares), torch.cat([labelled, sample])
    strangeness = model.strangeness(sample)
    suspected = suspicion(strangeness, len(labels)) if novel_safe else 0.0
    trust = novelty_weights(strangeness, suspected)
    _centre(model, labelled, labels, sample, trust)
    _scale(model, seen)
    seen_inputs = model.inputs(seen)

    def annotate_with_shares(teacher: TextModel, unlabelled: Inputs, settings: Settings) -> Selection:
        """CEST's S, labelled with the class shares in mind. Novel texts count for less, and each class alike."""
        chosen = annotate(teacher, unlabelled, settings)
        drawn = pool[chosen.rows]
        guesses, weights = model(drawn).argmax(1), novelty_weights(model.strangeness(drawn), suspected)
        weights = weights / (guesses.bincount(weights, minlength=classes)[guesses] + PRIOR_COUNT)
        return chosen._replace(labels=guesses, weights=weights / weights.mean())

    def update_sharpness(network: TextModel, _: Selection | None) -> dict[str, float]:
        model.sharpness = sharpness(network.read(seen_inputs)[0])
        return {}

    rows = _equally_many(labels)
    known = Labelled(model.inputs(labelled)[rows], labels[rows])
    settings = _adapted(settings, len(labels), classes, len(pool))
    with saving_to(None):  # a checkpoint of the loop would lack the sharpness
        steps = Steps(annotate=annotate_with_shares)
        self_train(model.network, known, model.inputs(pool), settings, observe=update_sharpness, steps=steps)
    if settings.iterations and len(sample) > NEIGHBOURS:
        _add_discriminant(model, labelled, labels, sample, trust)
    return model.eval()
