"""What to label next, and groups of texts that look like a class nobody has named."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from torch import Tensor
from torch.nn.functional import normalize

from fewlabel.cest.certainty import bald
from fewlabel.refine.novelty import looks_novel, spherical_k_means
from fewlabel.refine.vector_model import VectorModel
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.devices import seeded

STRATEGIES = ("spread_margin", "margin", "bald", "random")  # the first is the default
CANDIDATES = {"spread_margin": 3, "bald": 10}  # for each pick, when the picks are spread over clusters
MOST_NOVEL = 0.25  # the share of the picks that may look novel
PASSES = 20  # of dropout, for BALD
STRANGE = 2.0  # a group's middle text must be this many deviations out from the labelled texts, and two errors more
LEAST_GROUP = 5


def _worth(model: VectorModel, vectors: Tensor, strategy: str) -> Tensor:
    if strategy == "random":
        return torch.rand(len(vectors))
    if strategy == "bald":
        return bald(torch.stack([model(vectors, dropout=True).softmax(1) for _ in range(PASSES)]))
    first, second = model(vectors).softmax(1).topk(2).values.T
    return second - first


def _best(model: VectorModel, vectors: Tensor, order: Tensor, count: int, strategy: str) -> list[int]:
    """Up to `count` rows from the front of `order`, no two of them copies.

    The margin is the lead of the likeliest class over the next. Texts with a small one tend to be alike, so a strategy
    with CANDIDATES clusters the best texts, and takes the best of each cluster.
    """
    distinct: dict[bytes, int] = {}
    for row in order.tolist():
        distinct.setdefault(vectors[row, 0].numpy().tobytes(), row)
        if len(distinct) == CANDIDATES.get(strategy, 1) * count:
            break
    ranked = torch.tensor(list(distinct.values()))
    if len(ranked) <= count:
        return ranked.tolist()
    groups = KMeans(count, n_init=1, random_state=0).fit_predict(model.inputs(vectors[ranked]).numpy())
    return ranked[np.sort(np.unique(groups, return_index=True)[1])].tolist()


def pick(model: VectorModel, vectors: Tensor, count: int, strategy: str, labelled: int) -> list[int]:
    """Up to `count` rows, the most useful first, for a model that has learnt from so many `labelled` texts.

    A model is least sure of texts that fit none of its classes, so they would take nearly every pick. A few of them are
    enough to show that a class is missing, so they get more than MOST_NOVEL only if the other texts run out.
    """
    worth, strangeness = in_blocks(lambda block: (_worth(model, block, strategy), model.strangeness(block)), vectors)
    order, is_novel = worth.argsort(descending=True, stable=True), looks_novel(strangeness, labelled)
    rows, most = _best(model, vectors, order, count, strategy), int(MOST_NOVEL * count)
    novel = [row for row in rows if is_novel[row]]
    if len(novel) <= most or strategy == "random":
        return rows
    return [*_best(model, vectors, order[~is_novel[order]], count - most, strategy), *novel][:count]


def strange_groups(model: VectorModel, vectors: Tensor) -> list[list[int]]:
    """Clusters far from every labelled class, the largest first, each from its most central row.

    The cluster nearest to a class is that class's, however badly its few labels stand for it.
    """
    novelty = model.novelty
    directions, strangeness = in_blocks(
        lambda block: (normalize(block[:, 0] - novelty.mean).float(), model.strangeness(block)), vectors
    )
    with seeded(0):
        centres = spherical_k_means(directions, min(len(vectors) // 15 + 1, 2 * len(model.shares) + 12))
    closeness, cluster = (directions @ centres.T).max(1)
    named = (novelty.centres.float() @ centres.T).argmax(1)
    groups = []
    for each in cluster.unique():
        rows = (cluster == each).nonzero()[:, 0]
        is_large = len(rows) >= max(LEAST_GROUP, len(vectors) / len(centres) / 2)  # any pool has a few strays
        if is_large and each not in named and strangeness[rows].median() > STRANGE + 2 / len(rows) ** 0.5:
            groups.append(rows[closeness[rows].argsort(descending=True)].tolist())
    return sorted(groups, key=len, reverse=True)


class Group(NamedTuple):
    rows: list[int]  # the most central first
    words: list[str]  # common in the group, and rare outside it


def unnamed_groups(model: VectorModel, vectors: Tensor, texts: list[str]) -> list[Group]:
    """The clusters of these texts that lie far from every labelled class, each with words that describe it."""
    clusters = strange_groups(model, vectors)
    if not clusters:
        return []
    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"[^\W\d_]{3,}")
    present = counter.fit_transform([*texts, "padding"])[:-1]  # so that there is always one word
    words, everywhere, groups = counter.get_feature_names_out(), np.ravel(present.sum(0)).clip(min=1), []
    for rows in clusters:
        inside = np.ravel(present[rows].sum(0))
        telling = np.argsort(-(inside**2) / everywhere, kind="stable")[:5]
        groups.append(Group(rows, [words[place] for place in telling if inside[place]]))
    return groups
