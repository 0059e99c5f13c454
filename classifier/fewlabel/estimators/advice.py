"""Looking a pool over with a fitted `CESTClassifier`."""

from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from torch import Tensor

from fewlabel.estimators.cest import CESTClassifier
from fewlabel.refine.picking import strange_groups
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.devices import seeded


def survey(model: CESTClassifier, texts: list[str]) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """Each text's vectors (layers, width), predicted class and novelty. The texts of a fit come from its cache."""
    vectors, fitted = model.encode(texts), model.model_
    logits, strangeness = in_blocks(lambda block: (fitted(block), fitted.strangeness(block)), vectors)
    return vectors, model.classes_[logits.argmax(1).numpy()], strangeness.sigmoid().numpy()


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
