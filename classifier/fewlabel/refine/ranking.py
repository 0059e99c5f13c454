"""Which predictions are safest: those that are confident, about texts that are not odd. An audit starts from these.

This only orders the rows. If the order is poor, an audit accepts fewer of them, and its risk is the same.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fewlabel.refine.problem import Problem
from fewlabel.refine.shares import class_means
from fewlabel.refine.vector_model import VectorModel

LEVELS = (np.arange(200) + 0.5) / 200  # of the quantiles that are kept of the fit's texts
NOVEL_AT = 5.5  # the surprise at a text's oddness that halves its safety. It was chosen with seeds from 100


def surprise(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Minus the log of the share of the sorted `usual` above each value. Usual values have a mean and variance of 1."""
    below = (usual.searchsorted(values, "left") + usual.searchsorted(values, "right")) / 2
    return -np.log(1 - (below + 0.5) / (len(usual) + 1))


def _distance(vectors: Tensor, means: Tensor, noise: Tensor) -> np.ndarray:
    """Squared, from each unit vector to the nearest class."""
    return (torch.cdist(normalize(vectors[:, 0].double()), means).square() - noise).amin(1).numpy()


def _quantiles(values: np.ndarray) -> np.ndarray:
    return np.quantile(values if len(values) else 0, LEVELS)


class Reference(NamedTuple):
    """What the fit's texts are like.

    A text's *oddness* adds its surprises at two measures. Its distance finds texts of a kind that the fit never saw.
    Its strangeness, from `novelty.py`, finds those in a cluster of the pool that is far from every label.
    """

    means: Tensor  # (C, width), of each class's labelled unit vectors
    noise: Tensor  # (C,): what the error of each mean adds to a squared distance from it
    quantiles: Tensor  # (3, levels): of distance, strangeness and oddness

    @classmethod
    def of(cls, model: VectorModel, problem: Problem, tested: Tensor) -> "Reference":
        """From the labelled texts that are `tested`, and the sample of the pool."""
        labels, pool = problem.labels, problem.unsifted
        units, sizes = normalize(problem.labelled[:, 0].double()), labels.bincount()
        means, own = class_means(units, labels), one_hot(labels).bool()
        squares = torch.cdist(units, means).square()
        variance = squares[own].sum() / max(len(labels) - len(sizes), 1)

        # A labelled text is measured as any other would be: against a mean of its class that it has no part in.
        left_out = squares * (sizes / (sizes - 1)).square() - variance / (sizes - 1)
        theirs = left_out.where(own, squares - variance / sizes).amin(1)[tested].numpy()
        strange = model.strangeness(problem.labelled[tested])
        strange = torch.cat([strange - strange.mean(), model.strangeness(pool)])  # held out, their mean would be 0
        measures = np.concatenate([theirs, _distance(pool, means, variance / sizes)]), strange.double().numpy()
        oddness = np.add(*(surprise(each, _quantiles(each)) for each in measures))
        return cls(means, variance / sizes, torch.tensor(np.stack([_quantiles(each) for each in (*measures, oddness)])))

    def safety(self, vectors: Tensor, strangeness: Tensor, confidence: np.ndarray) -> np.ndarray:
        """Roughly the chance that each prediction is right: its confidence, lowered as far as its text is odd."""
        usual_distance, usual_strangeness, usual_oddness = self.quantiles.numpy()
        far = surprise(_distance(vectors, self.means, self.noise), usual_distance)
        odd = surprise(far + surprise(strangeness.numpy(), usual_strangeness), usual_oddness)
        return confidence * expit(NOVEL_AT - odd)
