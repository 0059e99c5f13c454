"""CEST's loop on frozen vectors, made safe for many classes and for unequal ones."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.cest.loop import Steps, self_train
from fewlabel.cest.model import Head, Inputs, Labelled, TextModel
from fewlabel.cest.selection import Selection, annotate
from fewlabel.cest.settings import Selecting, Settings
from fewlabel.refine.problem import Problem, evenly_drawn, usual_count
from fewlabel.refine.shares import class_means, sharpness, shift_to_shares
from fewlabel.refine.vector_model import VectorModel
from fewlabel.training.resume import saving_to

FIRST_SCALE = 10  # the head starts with logits of this times the cosine to each class's mean,
FIRST_NOISE = 0.1  # plus this share of its random weights
TUNED_AT = 30  # labels per class. With more, the head needs less weight decay
MOST_LABELLED_WEIGHT = 2  # in the student's loss, however small the pool
FIRMNESS = 2  # on the logits while they are shifted, so that the guesses keep to the shares and not just their mean
PRIOR_COUNT = 5  # added to each class's size in S, so that a few stray guesses do not get a whole class's weight


@dataclass
class Repeated:
    """Rows of `vectors`, some of them many times, without the memory for copies."""

    vectors: Tensor
    rows: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Tensor) -> Any:
        return self.vectors[self.rows[places]]


def equally_many(inputs: Tensor, labels: Tensor) -> Labelled:
    """Each class, repeated to the size of the largest."""
    counts = labels.bincount()
    turns = torch.arange(int(counts.max()))
    rows = torch.cat([(labels == c).nonzero()[turns % count, 0] for c, count in enumerate(counts)])
    return Labelled(Repeated(inputs, rows), labels[rows])


@torch.no_grad()
def start_at(head: Head, weight: Tensor) -> None:
    """Make the head's two layers multiply to `weight` (C, width).

    A random start is forgotten only through weight decay and gradients, and with many classes both are too weak.
    """
    left, values, right = torch.linalg.svd(weight, full_matrices=False)
    first, second = head.features[1], head.classifier[1]
    for parameter in head.parameters():
        parameter.mul_(FIRST_NOISE)
    first.get_parameter("weight")[: len(values)] += values.sqrt()[:, None] * right
    second.get_parameter("weight")[:, : len(values)] += left * values.sqrt()


def _adapted(settings: Settings, labels: Tensor, pool: int) -> Settings:
    """Many labels need less decay, and a handful of unlabelled texts should not outvote them."""
    steps = max(settings.teacher_steps, settings.teacher_epochs * math.ceil(len(labels) / settings.batch_size))
    decay = settings.weight_decay * min(1, math.sqrt(TUNED_AT / usual_count(labels)))
    weight = max(settings.labelled_weight, min(len(labels) / pool, MOST_LABELLED_WEIGHT))
    return settings.changed(teacher_steps=steps, teacher_epochs=0, weight_decay=decay, labelled_weight=weight)


def train_head(problem: Problem, kept: Tensor, settings: Settings) -> VectorModel:
    """A model with a head alone, from the pool and those of the labels that are `kept`."""
    model, pool = copy.deepcopy(problem.blank), problem.pool
    inputs, labels = model.inputs(problem.labelled[kept]), problem.labels[kept]
    seen = torch.cat([inputs[evenly_drawn(labels)], model.inputs(problem.sample)])

    def annotate_with_shares(teacher: TextModel, unlabelled: Inputs, settings: Selecting, among: Tensor) -> Selection:
        """CEST's S, labelled with the class shares in mind. Each class counts alike."""
        chosen = annotate(teacher, unlabelled, settings, among=among)
        guesses = model(pool[chosen.rows]).argmax(1)
        weights = 1 / (guesses.bincount()[guesses] + PRIOR_COUNT)
        return chosen._replace(labels=guesses, weights=weights / weights.mean())

    def rescale(network: TextModel) -> None:
        """Make the guesses keep to the class shares. Left alone, a slight lead of one class feeds on itself."""
        logits = network.read(seen)[0]
        model.sharpness = sharpness(logits)
        firm = FIRMNESS * model.sharpness * logits[-len(problem.sample) :]
        model.bias = shift_to_shares(firm, model.shares) / FIRMNESS - model.shares.log()

    start_at(model.network.head, FIRST_SCALE * normalize(class_means(inputs, labels)) / model.length)
    known, settings = equally_many(inputs, labels), _adapted(settings, labels, len(pool))
    with saving_to(None):  # a checkpoint of the loop would lack the sharpness
        steps = Steps(annotate=annotate_with_shares, new_teacher=rescale)
        self_train(model.network, known, model.inputs(pool), settings, steps=steps)
    return model.eval()
