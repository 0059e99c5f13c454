"""The estimators among scikit-learn's and torch's other tools, and beside other threads."""

import pickle
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from fewlabel import CESTClassifier, FewlabelError, LabelledKFold, MeanTeacherClassifier, PseudoLabelClassifier
from fewlabel.estimators import storage
from fewlabel.estimators.labels import given_labels

TRUTH = np.arange(60) % 2
X = np.random.RandomState(0).normal(size=(60, 8)) + 8 * np.eye(8)[TRUTH]
Y = np.where(np.arange(60) < 16, TRUTH, -1)
SHORT = {"epochs": 4, "steps_per_epoch": 5, "lr": 0.05, "random_state": 0}
each_estimator = pytest.mark.parametrize(
    "model",
    [CESTClassifier(iterations=1, random_state=0), PseudoLabelClassifier(**SHORT), MeanTeacherClassifier(**SHORT)],
    ids=lambda model: type(model).__name__,
)


@pytest.mark.parametrize("y", [Y, np.where(Y < 0, np.nan, Y), [["no", "yes", None][label] for label in Y]])
def test_unlabelled_rows_are_only_ever_trained_on(y):
    folds = list(LabelledKFold(2).split(X, y))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(16))
    assert all(sorted([*trained, *held]) == list(range(60)) for trained, held in folds)
    model = CESTClassifier(iterations=1, random_state=0)
    assert cross_val_score(model, X, y, cv=LabelledKFold(2), scoring="accuracy").tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [None, np.dtypes.StringDType(), np.dtypes.StringDType(na_object=np.nan)])
def test_markers_in_numpys_strings(dtype):
    known, labels = given_labels(np.array(["a", np.nan, -1, "b"], dtype=dtype))
    assert known.tolist() == [True, False, False, True] and labels.tolist() == ["a", "b"]


@each_estimator
def test_a_fit_is_the_same_without_gradients_and_in_threads(model):
    expected = clone(model).fit(X, Y).predict_proba(X)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert np.array_equal(clone(model).fit(X, Y).predict_proba(X), expected)
    with ThreadPoolExecutor(3) as threads:
        for fitted in threads.map(lambda _: clone(model).fit(X, Y), range(3)):
            assert np.array_equal(fitted.predict_proba(X), expected)


class Wrapped(torch.nn.Sequential):
    def __init__(self, names):
        super().__init__(torch.nn.Linear(8, 6), torch.nn.BatchNorm1d(6), torch.nn.Linear(6, 2))
        self.names = names

    def forward(self, rows):
        logits = super().forward(rows)
        return dict(zip(self.names, (-logits, logits), strict=True)) if self.names else (logits, rows)


@pytest.mark.filterwarnings("ignore:There are no unlabelled rows")
@pytest.mark.parametrize("kind", [PseudoLabelClassifier, MeanTeacherClassifier])
@pytest.mark.parametrize(("names", "rows"), [(("other", "logits"), 60), ((), 17), ((), 16)])
def test_any_ordinary_network_fits_any_number_of_rows(kind, names, rows):
    model = kind(Wrapped(names).double(), **SHORT).fit(X[:rows], Y[:rows])
    assert pickle.loads(pickle.dumps(model)).score(X, TRUTH) > 0.9  # it may have seen only 16 rows
    with pytest.raises(FewlabelError, match="dict's 'logits'"):
        kind(Wrapped(("this", "that")), **SHORT).fit(X, Y)


def test_any_text_gets_a_prediction(tiny_encoder, reviews):
    rows, odd = reviews(20), ["good \ud83d", "\0", "", "\u200b" * 50_000]
    model = CESTClassifier(tiny_encoder, backend="torch", iterations=1).fit(
        [*rows["text"], *odd], [*rows["label"], *[-1] * 4]
    )
    assert model.predict_proba(odd).sum(1) == pytest.approx(1)


def test_two_saves_at_once_leave_a_model_with_the_old_permissions(tmp_path, monkeypatch):
    first, *others = (CESTClassifier(iterations=0, random_state=seed).fit(X, Y) for seed in range(3))
    first.save(tmp_path)
    for file in tmp_path.iterdir():
        file.chmod(0o640)
    both, real = threading.Barrier(2), storage.write_text

    def meet_after_writing(path, text):
        real(path, text)
        with suppress(threading.BrokenBarrierError):  # which it is if they take turns
            both.wait(timeout=0.5)

    monkeypatch.setattr(storage, "write_text", meet_after_writing)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda model: model.save(tmp_path), others))
    assert CESTClassifier.load(tmp_path).random_state in (1, 2)
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o640] * 2
