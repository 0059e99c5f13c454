"""Cross-validation when most rows have no label."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from fewlabel.estimators.base import given_labels


class LabelledKFold(StratifiedKFold):
    """`StratifiedKFold` over the labelled rows. The unlabelled ones (-1, None or NaN) are in every training part."""

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        known, labels = given_labels(y)
        rows = np.flatnonzero(known)
        for _, held in super().split(rows, labels):
            yield np.delete(np.arange(len(known)), rows[held]), rows[held]
