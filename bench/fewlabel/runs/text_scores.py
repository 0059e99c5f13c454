"""What a text run notes beside its accuracy: how good its pseudo-labels are, and whether each part of CEST acted."""

import math
from itertools import islice
from typing import Any

import numpy as np
import torch
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from torch import Tensor

from fewlabel.cest.certainty import bald, sampling_probabilities
from fewlabel.cest.graph import reliable_subgraph, similarity_graph
from fewlabel.cest.selection import Selection
from fewlabel.cest.settings import Settings
from fewlabel.runtime.batching import batches
from fewlabel.runtime.cache import Arrays

BALD_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)  # between the bins of the histogram in a run's history


def percent(correct: Tensor) -> float:
    return 100 * correct.double().mean().item()


def of_selection(chosen: Selection, hidden_labels: Tensor, loop: Settings) -> dict[str, Any]:
    """How often the pseudo-labels are right, in S and in the texts that it was drawn from, and what each part did."""
    guesses = chosen.drawn_from
    right = guesses.labels == hidden_labels[guesses.rows]
    seen: dict[str, Any] = {"guess_accuracy": percent(right), "selected": len(chosen.rows)}
    if len(guesses.passes) > 1:
        gain = bald(guesses.passes)
        bins, count = torch.bucketize(gain, torch.tensor(BALD_EDGES)), len(BALD_EDGES) + 1
        seen["mean_bald"] = gain.mean().item()
        seen["bald_right"] = bins[right].bincount(minlength=count).tolist()
        seen["bald_wrong"] = bins[~right].bincount(minlength=count).tolist()
        # The share of the draw's probability that eq. 7 moves away from a uniform draw.
        seen["moved_share"] = (sampling_probabilities(gain) - 1 / len(gain)).abs().sum().item() / 2
    if len(chosen.rows):
        sizes = chosen.labels.bincount(minlength=guesses.probabilities.shape[1])
        seen["pseudo_label_accuracy"] = percent(chosen.labels == hidden_labels[chosen.rows])
        seen["class_shares"] = (sizes / len(chosen.rows)).tolist()
    if len(chosen.rows) > 1 and "k" in loop.read:
        seen |= _wrong_edges(chosen, hidden_labels, loop)
    return seen


def _wrong_edges(chosen: Selection, hidden_labels: Tensor, loop: Settings) -> dict[str, float]:
    """The percentage of edges that have the wrong sign, in the whole graphs of S's batches and in their sub-graphs."""
    stream = batches(len(chosen.rows), loop.batch_size, torch.Generator().manual_seed(0))
    wrong: dict[str, list[Tensor]] = {"wrong_edges": [], "wrong_reliable_edges": []}
    for places in islice(stream, math.ceil(len(chosen.rows) / loop.batch_size)):
        batch = chosen.take(places)
        whole, truth = similarity_graph(batch.labels), similarity_graph(hidden_labels[batch.rows])
        graphs = whole, reliable_subgraph(whole, batch.reliability, loop.k)
        for found, graph in zip(wrong.values(), graphs, strict=True):
            found += [truth.negative[graph.positive], truth.positive[graph.negative]]
    return {name: percent(torch.cat(found)) for name, found in wrong.items()}


def separation(h: np.ndarray, labels: np.ndarray) -> float | None:
    """The silhouette of the true classes in h, from -1 to 1. It is not defined for one class, or for one text each."""
    return float(silhouette_score(h, labels)) if 1 < len(set(labels)) < len(labels) else None


def tsne(h: np.ndarray, labels: np.ndarray) -> Arrays:
    points = TSNE(perplexity=min(30, (len(h) - 1) / 3), max_iter=500, random_state=0).fit_transform(h)
    return {"points": points.astype(np.float16), "labels": labels.astype(np.int16)}
