"""What the three estimators share: their classes, seeding, predicting, saving and pickling."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from fewlabel.errors import FewlabelError
from fewlabel.estimators import storage
from fewlabel.estimators.labels import as_classes, given_labels, spelt_alike
from fewlabel.runtime.devices import ONE_GENERATOR, seeded


@contextmanager
def training() -> Iterator[None]:
    """Around a fit: gradients are on, whatever the caller has set, and no other thread's fit draws random numbers."""
    with ONE_GENERATOR, torch.inference_mode(False), torch.enable_grad():
        yield


class FewLabelClassifier(ClassifierMixin, BaseEstimator):
    """A subclass provides `fit`, `_logits`, `_state` and `_restore`."""

    random_state: Any

    def _read_labels(self, rows: Any, y: Any, named: Sequence[Any] = ()) -> tuple[torch.Tensor, torch.Tensor]:
        """Sets `classes_`. Returns which rows are labelled, and the class numbers of those and then of `named`."""
        known, labels = given_labels(y)
        check_consistent_length(rows, known)
        if named:
            labels = given_labels([*labels.tolist(), *named])[1]
        if not len(labels):
            raise FewlabelError("No row has a label. Label a few examples of each class.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # few labels for each are our trade
            check_classification_targets(labels)
        classes, numbers = np.unique(spelt_alike(labels), return_inverse=True)
        if len(classes) < 2:
            raise FewlabelError(f"All labels are of one class, {classes.tolist()[0]!r}. Label at least two classes.")
        if known.all():
            warnings.warn("There are no unlabelled rows, so the model learns from the labels alone.", stacklevel=3)
        self.classes_ = classes
        return torch.from_numpy(known), torch.from_numpy(numbers)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _logits(self, X: Any) -> torch.Tensor:
        raise NotImplementedError

    def _state(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        raise NotImplementedError

    def _restore(self, facts: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each of `classes_`."""
        check_is_fitted(self, "model_")
        return self._logits(X).double().softmax(1).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the rows that have a label, so that cross-validation works on partly labelled data."""
        known, labels = given_labels(y)
        if not known.any():
            raise FewlabelError("No row to be scored has a label. Shuffle the rows, or use fewer folds.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        guesses = self.predict(X)
        check_consistent_length(guesses, known)
        return float(np.average(as_classes(labels, self.classes_) == guesses[known], weights=weights))

    def save(self, folder: str | PathLike) -> None:
        """Write the fitted model as JSON and safetensors. A model that is there stays whole until this one is."""
        check_is_fitted(self, "model_")
        storage.write(Path(folder), *self._description())

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what `save` puts in the folder, and none of our inner objects, which may change."""
        state = super().__getstate__()
        inner = {"model_", "_reader", "_tuning", "_evidence", "_reference", "_labelled"}
        state = {name: state[name] for name in state.keys() - inner}
        return state | {"_saved": self._state() if hasattr(self, "model_") else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("_saved", None)
        super().__setstate__(state)
        if saved:
            with seeded(0):
                self._restore(*saved)

    def _description(self) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        facts, tensors = self._state()
        plain = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in self.get_params().items()
        }
        plain = {name: str(value) if isinstance(value, PathLike) else value for name, value in plain.items()}
        names = getattr(self, "feature_names_in_", None)
        description = {
            "estimator": type(self).__name__,
            "parameters": {name: value for name, value in plain.items() if isinstance(value, str | Real | None)},
            "classes": self.classes_.tolist(),
            "features": getattr(self, "n_features_in_", None),
            "feature_names": None if names is None else names.tolist(),
            "facts": facts,
        }
        return description, tensors

    @classmethod
    def load(cls, folder: str | PathLike, **parameters: Any) -> Self:
        """Read what `save` wrote; no code is run from it. A model with a `network` of your own needs that again."""
        description, tensors = storage.read(Path(folder))
        if description["estimator"] != cls.__name__:
            raise FewlabelError(f"{folder} holds a {description['estimator']}, not a {cls.__name__}.")
        loaded, classes = cls(**description["parameters"] | parameters), description["classes"]
        loaded.classes_ = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
        if description["features"] is not None:
            loaded.n_features_in_ = description["features"]
        if description["feature_names"] is not None:
            loaded.feature_names_in_ = np.array(description["feature_names"], dtype=object)
        with seeded(0):  # a new network draws its first weights
            loaded._restore(description["facts"], tensors)
        return loaded
