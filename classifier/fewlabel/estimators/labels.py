"""Reading `y`, in which most rows have no label."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.validation import column_or_1d

from fewlabel.errors import FewlabelError
from fewlabel.spelling import is_blank, key, usual_spellings, worded


def given_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are labelled, and their labels. -1, None, NaN and a blank mark the others."""
    if y is None:
        raise FewlabelError("This estimator requires y to be passed, but the target y is None.")
    markers = ("-1", "nan") if isinstance(y, np.ndarray) and y.dtype.kind in "UT" else ()  # NumPy has made them text
    if not isinstance(y, np.ndarray) or y.dtype.kind == "T":  # scikit-learn cannot read NumPy's StringDType
        y = np.asarray(y, dtype=object)
    y = column_or_1d(y, warn=True)

    def is_label(value: Any) -> bool:
        if isinstance(value, str):
            return not (value in markers or is_blank(value))
        return not (isinstance(value, Real) and value == -1)

    known = ~pd.isna(y)
    known[known] = [is_label(value) for value in y[known]]
    labels = y[known]
    if labels.dtype == object and len(labels):
        is_text = [isinstance(label, str) for label in labels]
        if any(is_text) and not all(is_text):
            raise FewlabelError("y mixes text and numbers. Use one kind of label, and -1 or None for unlabelled rows.")
        labels = labels if all(is_text) else np.array(labels.tolist())
    return known, labels


def spelt_alike(labels: np.ndarray) -> np.ndarray:
    """Labels that differ only in case or spaces are one class, under its commonest spelling."""
    if labels.dtype.kind not in "OU":
        return labels
    usual = usual_spellings(labels.tolist())
    if odd := [f"{name!r} as {usual[name]!r}" for name in usual if usual[name] != name]:
        warnings.warn(f"Case and spaces are ignored in labels, so we read {', '.join(odd[:10])}.", stacklevel=4)
    return np.array([usual[name] for name in labels], dtype=labels.dtype)


def as_classes(labels: Iterable[Any], classes: np.ndarray) -> np.ndarray:
    """Each label as the model's class that it stands for: "1.0" and 1 are one. Any other stays as it is."""
    by_key, exact = {key(each): each for each in classes.tolist()}, {each: each for each in classes.tolist()}
    return np.array([exact.get(label, by_key.get(key(label), label)) for label in labels], dtype=object)


def warn_of_odd_labels(
    texts: Iterable[tuple[str, str]], labels: Collection[Any], named: Collection[Any], noun: str = "text"
) -> None:
    """Labels that people seldom mean. `named` are the classes that have a description.

    Each of the `texts` is what its copies share, and what a message calls it.
    """
    counts, by_text = Counter(labels), defaultdict(set)
    called: dict[str, str] = {}
    for (shared, name), label in zip(texts, labels, strict=True):
        by_text[called.setdefault(shared, name if noun == "picture" else shared)].add(label)
    keys, named_keys = set(map(key, [*counts, *named])), set(map(key, named))

    def is_a_list(name: str) -> bool:
        parts = re.split(r"[,/+&]", name)
        return bool(re.search(r"\S\s*[;|]\s*\S", name)) or (len(parts) > 1 and all(key(p) in keys for p in parts))

    unnamed = [name for name in counts if key(name) not in named_keys]
    doubts = {
        "One text has one class, so each of these counts as a class of its own: {}. Keep the main one.": [
            name for name in counts if is_a_list(str(name))
        ],
        "These labels are not among the named classes: {}.": unnamed if named else [],
        "Only one text has the label {}, so that class cannot be tested. Is it misspelt?": [
            name for name in unnamed if counts[name] == 1
        ],
        "These texts have more than one label: {}.": [
            text if noun == "picture" else text[:40] for text, each in by_text.items() if len(each) > 1
        ],
    }
    for message, names in doubts.items():
        if names:
            warnings.warn(worded(message, noun).format(", ".join(map(repr, sorted(names)[:10]))), stacklevel=4)


class LabelledKFold(StratifiedKFold):
    """`StratifiedKFold` over the labelled rows. The unlabelled ones (-1, None or NaN) are in every training part.

    `n_splits`, `shuffle` and `random_state` are as in `StratifiedKFold`.
    """

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        known, labels = given_labels(y)
        rows = np.flatnonzero(known)
        for _, held in super().split(rows, labels):
            yield np.delete(np.arange(len(known)), rows[held]), rows[held]
