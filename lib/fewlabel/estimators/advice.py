"""How good a fitted `CESTClassifier` is likely to be, and what to label next."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from fewlabel.cest.certainty import bald
from fewlabel.estimators.cest import CESTClassifier, Encoded
from fewlabel.refine.novelty import spherical_k_means
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.devices import seeded

FOLDS = 5
BLOCK = 2000  # texts whose dropout passes are held at once
STRANGE = 2.0  # a group is reported if its middle text is this many deviations out from the labelled texts


class Accuracy(NamedTuple):
    right: int
    tested: int

    def __str__(self) -> str:
        low, high = binomtest(self.right, self.tested).proportion_ci(method="wilson")
        return f"{self.right / self.tested:.1%} (95% interval {low:.1%} to {high:.1%})"


def _folds(texts: list[str], y: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Each fold's rows, as a mask."""
    same = np.unique([" ".join(text.casefold().split()) for text in texts], return_inverse=True)[1]
    different = {name: len(set(same[y == name])) for name in set(y[known])}
    rows = np.flatnonzero([different.get(label, 0) > 1 for label in y])
    if not len(rows):
        return []
    splitter = StratifiedGroupKFold(min(FOLDS, max(different.values())))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        folds = splitter.split(rows, np.unique(y[rows], return_inverse=True)[1], same[rows])
        return [np.isin(same, same[rows[held]]) for _, held in folds]


def cross_validate(model: CESTClassifier, texts: list[str], labels: list[Any]) -> dict[str, Accuracy]:
    """The accuracy of `model`'s settings on held-out labels, with self-training and without. Empty if none can be.

    Copies of a text share a fold, and a held-out text leaves the pool too. A class with one text is never held out.
    The encoder is always the frozen one, since a tuned one has seen every label.
    """
    vectors, y = model.encode(texts, tuned=False), np.array(labels, dtype=object)
    known, right, tested = np.array([label is not None for label in labels]), {"CEST": 0, "Few labels alone": 0}, 0
    for held in tqdm(_folds(texts, y, known), "Cross-validating", disable=not model.verbose, delay=1):
        if not (held & known).any() or len(set(y[~held & known])) < 2:
            continue
        tested += int((held & known).sum())
        for name, iterations in zip(right, (model.iterations, 0), strict=True):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the fit itself has given them
                fitted = clone(model).set_params(iterations=iterations, encoder_steps=0)
                fitted.fit(Encoded(vectors[~held]), y[~held])
            right[name] += int((fitted.predict(Encoded(vectors[held & known])) == y[held & known]).sum())
    return {name: Accuracy(count, tested) for name, count in right.items() if tested}


def survey(model: CESTClassifier, texts: list[str]) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """Each text's vectors (layers, width), predicted class and novelty. The texts of a fit come from its cache."""
    vectors, fitted = model.encode(texts), model.model_
    logits, strangeness = in_blocks(lambda block: (fitted(block), fitted.strangeness(block)), vectors)
    return vectors, model.classes_[logits.argmax(1).numpy()], strangeness.sigmoid().numpy()


def worth_labelling(model: CESTClassifier, vectors: Tensor, count: int) -> list[int]:
    """The rows that dropout passes disagree on most (BALD), one from each of `count` clusters of the doubtful ones."""
    fitted = model.model_

    def gain(block: Tensor) -> Tensor:
        return bald(torch.stack([fitted(block, dropout=True).softmax(1) for _ in range(20)]))

    with seeded(0):
        gains = torch.cat([gain(block) for block in vectors.split(BLOCK)])
    ranked = gains.argsort(descending=True, stable=True)[: 10 * count]
    inputs = fitted.inputs(vectors[ranked]).numpy()
    distinct = np.sort(np.unique(inputs, axis=0, return_index=True)[1])
    ranked = ranked[distinct]
    groups = KMeans(min(count, len(ranked)), n_init=1, random_state=0).fit_predict(inputs[distinct])
    return ranked[np.sort(np.unique(groups, return_index=True)[1])].tolist()


class Group(NamedTuple):
    rows: list[int]  # the most central first
    words: list[str]  # common in the group, and rare outside it


def unnamed_groups(model: CESTClassifier, vectors: Tensor, texts: list[str]) -> list[Group]:
    """Clusters of the pool that lie far from every labelled class, the largest first."""
    fitted = model.model_
    directions, strangeness = in_blocks(
        lambda block: (normalize(block[:, 0] - fitted.novelty.mean).float(), fitted.strangeness(block)), vectors
    )
    with seeded(0):
        centres = spherical_k_means(directions, min(len(texts) // 15 + 1, 2 * len(model.classes_) + 12))
    closeness, cluster = (directions @ centres.T).max(1)
    members = [(cluster == each).nonzero()[:, 0] for each in cluster.unique()]
    strange = [rows for rows in members if len(rows) >= 5 and strangeness[rows].median() > STRANGE]
    if not strange:
        return []
    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"[^\W\d_]{3,}")
    present = counter.fit_transform([*texts, "padding"])[:-1]  # so that there is always one word
    groups = []
    for rows in sorted(strange, key=len, reverse=True):
        inside = np.asarray(present[rows.numpy()].sum(0)).ravel()
        telling = inside**2 / np.maximum(np.asarray(present.sum(0)).ravel(), 1)
        words = [
            counter.get_feature_names_out()[place] for place in np.argsort(-telling, kind="stable")[:5] if inside[place]
        ]
        groups.append(Group(rows[closeness[rows].argsort(descending=True)].tolist(), words))
    return groups
