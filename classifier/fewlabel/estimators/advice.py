"""Looking a pool over with a fitted `CESTClassifier`, and cross-validating its settings by whole fits."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor
from tqdm import tqdm

from fewlabel.estimators.assessment import Accuracy
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.held_out import FOLDS
from fewlabel.refine.picking import strange_groups
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.devices import seeded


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
    """`model.suggest`, for the vectors of `survey`."""
    return model.suggest(Encoded(vectors), count)


class Group(NamedTuple):
    rows: list[int]  # the most central first
    words: list[str]  # common in the group, and rare outside it


def unnamed_groups(model: CESTClassifier, vectors: Tensor, texts: list[str]) -> list[Group]:
    """Clusters of the pool that lie far from every labelled class, the largest first."""
    with seeded(0):
        strange = strange_groups(model.model_, vectors)
    if not strange:
        return []
    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"[^\W\d_]{3,}")
    present = counter.fit_transform([*texts, "padding"])[:-1]  # so that there is always one word
    groups = []
    for rows in strange:
        inside = np.asarray(present[rows].sum(0)).ravel()
        telling = inside**2 / np.maximum(np.asarray(present.sum(0)).ravel(), 1)
        words = [
            counter.get_feature_names_out()[place] for place in np.argsort(-telling, kind="stable")[:5] if inside[place]
        ]
        groups.append(Group(rows, words))
    return groups
