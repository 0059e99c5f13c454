"""What is worked out once before anything is trained: which texts look novel, the class shares, and a centre."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.cest.settings import Settings
from fewlabel.refine.novelty import Novelty, looks_novel
from fewlabel.refine.shares import class_means, estimate_shares
from fewlabel.refine.vector_model import VectorModel

SAMPLE = 5000  # texts of the pool that suffice for its statistics
MOST_LABELS, LEAST_EACH = 2000, 5  # that suffice to tell what is novel: in all, and of each class
DIRECTION_SAMPLE = 500  # texts that suffice to find the main axis
E5_WIDTH, E5_MAIN_VARIANCE = 768, 60  # the head's rates suit e5's vectors: their squared length, and the main axis's


class Problem(NamedTuple):
    """Vectors are (n, layers, width)."""

    labelled: Tensor
    labels: Tensor
    pool: Tensor  # without the texts that look novel
    sample: Tensor  # of that pool
    unsifted: Tensor  # a sample of the pool as it was given
    set_aside: int  # how many texts look novel
    blank: VectorModel  # with its novelty, centre and shares, and nothing trained


def usual_count(labels: Tensor) -> float:
    """The median number of labels that a class has."""
    return float(labels.bincount().float().quantile(0.5))


def evened(labels: Tensor) -> Tensor:
    """A weight for each labelled text, so that no class counts for more than twice one with the median number."""
    return (torch.tensor(2 * usual_count(labels)) / labels.bincount()).clamp(max=1)[labels]


def evenly_drawn(labels: Tensor, most: float = math.inf) -> Tensor:
    """Rows in the proportions of `evened`, for statistics that one class with very many labels must not sway."""
    most = int(min(most, 2 * usual_count(labels)))
    members = ((labels == each).nonzero()[:, 0] for each in labels.unique())
    return torch.cat([rows[torch.randperm(len(rows))[:most]] for rows in members]).sort().values


def without_copies(vectors: Tensor) -> Tensor:
    """A text that a machine has sent a thousand times would otherwise pass for a class."""
    rows = {hash(vector.tobytes()): row for row, vector in enumerate(vectors[:, 0].numpy())}
    return vectors if len(rows) == len(vectors) else vectors[list(rows.values())]


def _sample_of(pool: Tensor) -> Tensor:
    return pool[torch.randperm(len(pool))[:SAMPLE]]


def prepare(labelled: Tensor, labels: Tensor, pool: Tensor, settings: Settings, novel_safe: bool) -> Problem:
    pool = without_copies(pool)
    given, unsifted = len(pool), _sample_of(pool)
    sample = unsifted
    few = evenly_drawn(labels, max(MOST_LABELS / len(labels.unique()), LEAST_EACH))
    model = VectorModel(Novelty.fit(labelled[few, 0], labels[few], sample[:, 0]), settings, labelled.shape[1])
    if novel_safe and (is_novel := looks_novel(model.strangeness(pool), len(few))).any():
        pool = pool[~is_novel]
        sample = _sample_of(pool)

    # The centre is where the pool's mean would lie if its classes were equal.
    seen = torch.cat([labelled[evenly_drawn(labels)], sample])
    mean = seen[:, 0].mean(0)
    model.shares = estimate_shares(labelled[:, 0], labels, sample[:, 0], mean)
    model.centre = mean - (model.shares - 1 / len(model.shares)) @ class_means(labelled[:, 0], labels)
    model.inner_centre = seen[:, 1:].mean(0)

    # The head's inputs get a length at which their main axis is no stronger than e5's.
    directions = normalize(seen[:: len(seen) // DIRECTION_SAMPLE + 1, 0] - model.centre)
    strongest = torch.linalg.matrix_norm(directions, 2) ** 2
    model.length = (E5_MAIN_VARIANCE * len(directions) / strongest).clamp(max=E5_WIDTH).sqrt()
    return Problem(labelled, labels, pool, sample, unsifted, given - len(pool), model)
