"""Which predictions may be accepted with no audit, if a share `precision` of them is to be right.

Labels of the known classes cannot show how many texts belong to none. They can only show an *excess*: how much farther
from the classes a batch lies than the labelled texts do. The excess gauges the share of novel texts, and we know it
to within two standard errors. If it is surely above 0, nothing is accepted. Otherwise it could still be as large as
its upper bound, so that share of the oddest texts is left out. Of the others, the surest are accepted.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fewlabel.refine.problem import Problem
from fewlabel.refine.shares import class_means
from fewlabel.refine.vector_model import VectorModel

LEAST_LABELS = 15  # held out, for any promise
LEVELS = (np.arange(200) + 0.5) / 200  # of the quantiles that are kept of the fit's texts
MARGIN, BATCH_MARGIN = 2, 2.5  # in standard errors. The second is for the sign of a batch, which is tested often
MOST_TEXTS = 500  # that count toward a standard error, or the slightest drift of a large file would be a sign
LEAST_LEFT_OUT = 0.02  # of the oddest texts, however reassuring the labels are
PRIOR_TEXTS = 20  # a batch is judged as if so many usual texts were added to it


class Routing(NamedTuple):
    """What a model accepts of texts like its pool's."""

    threshold: float = np.inf  # the least confidence; infinite if none is enough
    share: float = 0.0  # that it accepts, roughly


def labels_needed(precision: float) -> float:
    """After n labels, all of them right, the next may still be wrong with a chance of 1 / (n + 1)."""
    return max(math.ceil(precision / (1 - precision) - 1e-9), LEAST_LABELS) if precision < 1 else math.inf


def surprise(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Minus the log of the share of the sorted `usual` above each value. Usual values have a mean and variance of 1."""
    below = (usual.searchsorted(values, "left") + usual.searchsorted(values, "right")) / 2
    return -np.log(1 - (below + 0.5) / (len(usual) + 1))


def surest(chances: np.ndarray, precision: float) -> np.ndarray:
    """A mask of the most texts whose mean chance of being right reaches `precision`. Copies share their fate."""
    ordered = -np.sort(-chances)
    is_enough = ordered.cumsum() >= precision * np.arange(1, len(chances) + 1)
    return chances > ordered[~is_enough].max(initial=0.5)


def _error(*counts: float) -> float:
    return math.sqrt(sum(1 / min(count, MOST_TEXTS) for count in counts))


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
    quantiles: Tensor  # (5, levels): of distance, strangeness, oddness, confidence and cautious confidence
    caution: Tensor  # the factor from the model's logits to the flattest that the held-out labels leave plausible
    excess: Tensor  # of the fit's mean surprise at distance over that of its labelled texts; NaN if it is unknown
    counts: Tensor  # of those labelled texts, and of all

    @classmethod
    def of(
        cls, model: VectorModel, problem: Problem, tested: Tensor, held_out_logits: Tensor, caution: float
    ) -> "Reference":
        """From the labelled texts that are `tested`, and the sample of the pool."""
        labels, pool = problem.labels, problem.sample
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
        logits = torch.cat([held_out_logits, model(pool)])
        confidences = [(factor * logits.double()).softmax(1).amax(1).numpy() for factor in (1, caution)]
        quantiles = np.stack([_quantiles(each) for each in (*measures, oddness, *confidences)])
        excess = 1 - surprise(theirs, quantiles[0]).mean() if len(theirs) else np.nan
        counts = max(len(theirs), 1), max(len(oddness), 1)
        return cls(means, variance / sizes, *map(torch.tensor, (quantiles, caution, float(excess), counts)))

    def measure(self, vectors: Tensor, strangeness: Tensor, logits: Tensor) -> list[np.ndarray]:
        """Each text's `cautious` confidence, and its surprises at its distance (`far`) and at its oddness (`odd`)."""
        usual_distance, usual_strangeness, usual_oddness, _, _ = self.quantiles.numpy()
        far = surprise(_distance(vectors, self.means, self.noise), usual_distance)
        odd = surprise(far + surprise(strangeness.numpy(), usual_strangeness), usual_oddness)
        return [(self.caution * logits).softmax(1).amax(1).numpy(), far, odd]

    def ranked(self, batch: np.recarray) -> np.ndarray:
        """The readable rows, from the safest down: by the sum of the surprises at their oddness and their doubt."""
        risk = batch.odd + surprise(-batch.confidence, -self.quantiles[3].numpy()[::-1])
        order = np.lexsort((-batch.confidence, risk))
        return order[np.isfinite(batch.odd[order])]

    def pool_has_sign(self) -> bool:
        return bool(self.excess > MARGIN * _error(float(self.counts[0])))

    def batch_has_sign(self, batch: np.recarray) -> bool:
        return excess_of(batch) > BATCH_MARGIN * _error(len(batch), float(self.counts[1]))

    def novel_share(self, batch_excess: float = 0, margin: float = MARGIN) -> float:
        """The most of a batch that could be novel: its excess over the labelled texts, plus a margin for error."""
        return float(self.excess.nan_to_num()) + max(batch_excess, 0) + margin * _error(float(self.counts[0]))

    def routing(self, precision: float) -> Routing:
        *_, confidence, cautious = self.quantiles.numpy()
        sure, kept = surest(cautious, precision), np.clip(1 - self.novel_share(), 0, 1)
        return Routing(float(confidence[sure].min(initial=np.inf)), float(sure.mean() * kept))


def excess_of(batch: np.recarray) -> float:
    """Of a batch's mean surprise at distance over the fit's."""
    readable = batch.far[np.isfinite(batch.odd)]
    return float((readable - 1).sum() / (len(readable) + PRIOR_TEXTS))


def select(batch: np.recarray, precision: float, left_out: float) -> np.ndarray:
    """A mask of the surest texts, but for those as odd as the oddest share `left_out` of the fit's texts."""
    return surest(batch.cautious, precision) & (np.exp(-batch.odd) > max(left_out, LEAST_LEFT_OUT))
