"""A whole fit: CEST's head and a discriminant, tested on held-out labels against the labels alone, then calibrated."""

from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import cohen_kappa_score
from torch import Tensor
from torch.nn.functional import one_hot

from fewlabel.cest.settings import Settings
from fewlabel.later.shares import shift_to_guess_shares
from fewlabel.refine.calibration import PRIOR_SPREAD, beliefs, likeliest_factor
from fewlabel.refine.discriminant import Affine, Discriminant
from fewlabel.refine.harm import (
    FEW_LABELS,
    LEAST_RANK,
    costs_accuracy,
    density_rank,
    is_foreign,
    shares_near_the_labels,
)
from fewlabel.refine.head import train_head
from fewlabel.refine.held_out import HeldOut, folds
from fewlabel.refine.one_label import spread_model
from fewlabel.refine.plain import plain_model, regression
from fewlabel.refine.problem import Problem, evened, evenly_drawn, prepare
from fewlabel.refine.ranking import Reference
from fewlabel.refine.vector_model import VectorModel

# These were chosen on hidden labels of training texts, with seeds from 100.
AGREEMENT = 0.55, 0.8  # the kappas between which the discriminant's weight in the logits rises from 0 to its most
DISCRIMINANT_WEIGHT = 2 / 3  # that most
MANY_CLASSES = 100  # with more, the head is too weak to judge the discriminant, and one fold has labels enough
LEAST_REGRESSION_WEIGHT = 0.15
OVERCONFIDENCE = 2  # head and discriminant learnt from their own guesses; logits shrink by this and the cube root of C
FOLD: dict[str, Any] = {"teacher_steps": 10, "teacher_epochs": 1, "scored": 1000}  # a fold's head trains more briefly,
FOLD_ITERATIONS = 2  # and for at most so many iterations
LEAST_POOL = 10  # texts, and two for each class
FOREIGN, HARMFUL, NO_POOL = "foreign", "harmful", "no pool"  # why a fit falls back on the labels alone


class Labels(NamedTuple):
    vectors: Tensor  # (n, layers, width)
    classes: Tensor
    is_text: Tensor  # and not the description of a class
    is_sample: Tensor  # a text that no model picked, so that it can test one


class Fitted(NamedTuple):
    model: VectorModel
    fallback: str  # "" if the model has learnt from the pool
    held_out: HeldOut
    reference: Reference
    set_aside: int  # how many texts of the pool were not learnt from, because they look novel


def agreement(first: Tensor, second: Tensor) -> float:
    """Cohen's kappa between two lists of guesses. It is not defined if all are of one class, which shows nothing."""
    return float(cohen_kappa_score(first, second)) if len(torch.cat([first, second]).unique()) > 1 else 0.0


class Weights(NamedTuple):
    head: float
    discriminant: float
    regression: float
    shares: float  # of their logarithm


def _weights_of_models(problem: Problem, belief: float) -> Weights:
    """The regression's weight grows with the labelled share of all texts, and so is 1 as the pool vanishes."""
    labels = float(evened(problem.labels).sum())
    plain = float(np.interp(labels / (labels + len(problem.sample)), (0, 1), (LEAST_REGRESSION_WEIGHT, 1)))
    taught = (1 - plain) / OVERCONFIDENCE / len(problem.blank.shares) ** (1 / 3)
    discriminant = DISCRIMINANT_WEIGHT * belief
    shares = taught if len(problem.blank.shares) > MANY_CLASSES else taught + plain  # so many shares are mostly noise
    return Weights(taught * (1 - discriminant), taught * discriminant, plain, shares)


def _self_trained(
    problem: Problem, held: list[Tensor], settings: Settings, balanced: bool
) -> tuple[VectorModel, Tensor]:
    """The weighted sum of three models' logits; and the same for each fold's labels, from a fit without them.

    They are CEST's head, a discriminant that starts from the head's guesses, and a regression on the labels.
    Where classes are not clusters, the discriminant wanders off to whatever clusters there are. It then disagrees
    with the head, and gets no weight.
    """
    labelled, labels, sample, blank = problem.labelled, problem.labels, problem.sample, problem.blank
    every, known, width = torch.ones(len(labels), dtype=torch.bool), one_hot(labels).float(), labelled.shape[2]
    of_labelled, of_sample = blank.directions(labelled), blank.directions(sample)

    def regressed(kept: Tensor) -> Affine:
        rows = kept.nonzero()[evenly_drawn(labels[kept]), 0]
        return regression(of_labelled[rows, :width], labels[rows], balanced=True)

    model = train_head(problem, every, settings)
    logits = model(sample)
    discriminant = Discriminant(of_labelled, evened(labels), of_sample, blank.inputs(sample))
    found = discriminant.fit(known, logits.softmax(1), blank.shares)
    kappa = agreement(logits.argmax(1), (found.logits(of_sample) + found.shares.log()).argmax(1))
    belief = 1.0 if len(blank.shares) > MANY_CLASSES else float(np.interp(kappa, AGREEMENT, (0, 1)))
    weights = _weights_of_models(problem, belief)

    model.sharpness, model.shares = weights.head * model.sharpness, blank.shares.lerp(found.shares, belief)
    model.weight = weights.discriminant * found.logits.weight
    model.bias = weights.discriminant * found.logits.bias + weights.head * model.bias
    prior = (0 if balanced else weights.shares) * model.shares.log()
    weight, bias = regressed(every)
    model.weight[:width] += weights.regression * weight
    model.bias += weights.regression * bias + prior - model.shares.log()  # the model adds the last term back

    held_out = torch.full(known.shape, torch.nan)
    brief = settings.changed(iterations=min(settings.iterations, FOLD_ITERATIONS), **FOLD)
    for rows in held:
        head = train_head(problem, ~rows, brief)
        held_out[rows] = prior + weights.head * (head(labelled[rows]) - blank.shares.log())
        held_out[rows] += weights.regression * regressed(~rows)(of_labelled[rows, :width])
        if belief:
            found = discriminant.fit(known * ~rows[:, None], head(sample).softmax(1), blank.shares)
            held_out[rows] += weights.discriminant * found.left_out[rows]
    return model, held_out


def _hold_shares(model: VectorModel, problem: Problem, balanced: bool) -> Tensor:
    """Shift the model's logits in place, so that its guesses stay near the labels' shares. Returns the shift."""
    logits, plain = model(problem.sample), plain_model(problem.blank, problem.labelled, problem.labels, balanced)
    shares = shares_near_the_labels(logits.argmax(1), plain(problem.sample).argmax(1), problem.labels)
    shift = shift_to_guess_shares(logits, shares)
    model.bias, model.shares = model.bias + shift + (model.shares / shares).log(), shares
    return shift


def _plain_held_out(problem: Problem, held: list[Tensor], balanced: bool) -> Tensor:
    labelled, labels = problem.labelled, problem.labels
    held_out = torch.full((len(labels), len(problem.blank.shares)), torch.nan)
    for rows in held:
        held_out[rows] = plain_model(problem.blank, labelled[~rows], labels[~rows], balanced)(labelled[rows])
    return held_out


def _reason_to_ignore(labels: Labels, problem: Problem, novel_safe: bool) -> str:
    sample, least = problem.unsifted, max(LEAST_POOL, 2 * len(labels.classes.unique()))
    if len(problem.sample) < least:
        return NO_POOL if len(sample) < 2 * least else FOREIGN
    vectors, classes = labels.vectors[labels.is_sample, 0], labels.classes[labels.is_sample]
    if not novel_safe or len(classes) < 2:
        return ""
    classes = classes.unique(return_inverse=True)[1]
    even = evenly_drawn(classes)
    if classes.bincount().max() == 1 and density_rank(vectors, sample[:, 0]) < LEAST_RANK:
        return FOREIGN  # no held-out label could show the harm
    return FOREIGN if is_foreign(vectors[even], classes[even], sample[:, 0]) else ""


def fit_vectors(
    labels: Labels, pool: Tensor, settings: Settings, novel_safe: bool, balanced: bool, class_weights: Tensor
) -> Fitted:
    """`pool` may be empty, and `class_weights` multiply the probabilities. It all runs on the CPU.

    Copies of a labelled text are one label: they teach once, and test once.
    """
    first: dict[tuple[bytes, int], int] = {}
    same = zip((vector.tobytes() for vector in labels.vectors[:, 0].numpy()), labels.classes.tolist(), strict=True)
    originals = torch.tensor([first.setdefault(each, row) for row, each in enumerate(same)])
    rows, place = originals.unique(return_inverse=True)
    fitted = _fit(Labels(*(part[rows] for part in labels)), pool, settings, novel_safe, balanced, class_weights)
    held_out = HeldOut(*(part[place] for part in fitted.held_out))
    is_original = originals == torch.arange(len(originals))
    return fitted._replace(held_out=held_out._replace(tested=held_out.tested & is_original))


def _fit(
    labels: Labels, pool: Tensor, settings: Settings, novel_safe: bool, balanced: bool, class_weights: Tensor
) -> Fitted:
    vectors, classes, count = labels.vectors, labels.classes, len(labels.classes.unique())
    settings = settings.changed(hidden=max(settings.hidden, min(count, vectors.shape[2])))  # h must hold every class
    problem, held = prepare(vectors, classes, pool, settings, novel_safe), folds(vectors, classes, labels.is_text)
    held = held[:1] if count > MANY_CLASSES else held
    plain = _plain_held_out(problem, held, balanced)
    tested = labels.is_sample & plain[:, 0].isfinite()
    truth = classes[tested]

    def weights(model: VectorModel) -> Tensor:
        """Of the tested labels, so that they stand for the texts that the model will meet."""
        shares = torch.ones(count) if balanced else model.shares
        return (class_weights * shares / truth.bincount(minlength=count))[truth]

    fallback = _reason_to_ignore(labels, problem, novel_safe)
    learns = settings.iterations > 0 and not fallback
    if learns and len(classes) == count and labels.is_text.all():
        model, held_out = spread_model(problem), plain
    elif learns:
        model, held_out = _self_trained(problem, held, settings, balanced)
        if len(classes) < FEW_LABELS and labels.is_text.all():  # the classes' names would be a second anchor
            held_out = held_out + _hold_shares(model, problem, balanced)
        if costs_accuracy(held_out[tested].argmax(1) == truth, plain[tested].argmax(1) == truth, weights(model), count):
            fallback, learns = HARMFUL, False
    if not learns:
        model, held_out = plain_model(problem.blank, vectors, classes, balanced), plain
    model.bias, held_out = model.bias + class_weights.log(), held_out + class_weights.log()

    spread = PRIOR_SPREAD if learns else 2 * PRIOR_SPREAD  # a regression's logits have no natural scale
    belief, slip = beliefs(held_out[tested], truth, weights(model), spread)
    model.scale(factor := likeliest_factor(belief))
    evidence = HeldOut.of(factor * held_out, plain, classes, tested, slip)
    return Fitted(model, fallback, evidence, Reference.of(model, problem, tested), problem.set_aside if learns else 0)
