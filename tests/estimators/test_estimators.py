import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import hadamard
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from fewlabel import CESTClassifier, FewlabelError, MeanTeacherClassifier, PseudoLabelClassifier
from fewlabel.estimators import storage
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.discriminant import Affine, Found
from fewlabel.refine.picking import unnamed_groups
from fewlabel.refine.shares import estimate_shares, sharpness

SHORT = {"epochs": 6, "steps_per_epoch": 6, "lr": 0.02, "random_state": 0}
each_estimator = pytest.mark.parametrize(
    "model",
    [CESTClassifier(iterations=2, random_state=0), PseudoLabelClassifier(**SHORT), MeanTeacherClassifier(**SHORT)],
    ids=lambda model: type(model).__name__,
)


def blobs(sizes, labelled=8, seed=0, gap=3.0):
    """Vectors with a common offset, like an encoder's; their classes; and `labelled` labels for each class."""
    truth = np.repeat(range(len(sizes)), sizes)
    x = np.random.RandomState(seed).normal(size=(len(truth), 64)) + gap * hadamard(64)[1 + truth] / 8 + 5
    first = np.concatenate([np.arange(size) < labelled for size in sizes])
    return x, truth, np.where(first, truth, -1)


@each_estimator
@pytest.mark.filterwarnings("ignore:There are no unlabelled rows")
def test_scikit_learns_checks(model):
    checks = [(each, check) for each, check in estimator_checks_generator(model)]
    assert len(checks) > 40
    for each, check in checks:
        name = check.func.__name__
        if name not in ("check_classifiers_classes", "check_supervised_y_no_nan", "check_array_api_input"):
            check(each)  # the first two take -1 and NaN for classes, which here mark unlabelled rows


@each_estimator
def test_every_way_to_mark_an_unlabelled_row_gives_one_model(model):
    x, truth, y = blobs([40, 40], gap=4)
    expected = model.fit(x, y).predict_proba(x)
    names = [["no", "yes"][label] if label >= 0 else None for label in y]
    marked = [names, [name or -1 for name in names], np.array([name or -1 for name in names]), pd.Series(names)]
    marked += [pd.Series(names, dtype="category"), np.where(y < 0, np.nan, y), pd.Series(y, dtype="Int64").mask(y < 0)]
    for each in marked:
        assert np.array_equal(model.fit(pd.DataFrame(x), each).predict_proba(x), expected)
    assert model.fit(x, names).classes_.tolist() == ["no", "yes"]
    assert model.score(x, [["no", "yes"][label] for label in truth]) > 0.97


@each_estimator
def test_pipelines_grid_search_pickle_and_save(model, tmp_path):
    x, _, y = blobs([40, 40], gap=6)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model), {f"{type(model).__name__.lower()}__random_state": [0, 1]}, cv=2
    )
    assert search.fit(x, y).best_score_ > 0.9
    state = torch.get_rng_state()
    model.fit(x, y).save(tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), type(model).load(tmp_path / "model")):
        assert np.array_equal(copy.predict_proba(x), model.predict_proba(x))
        assert copy.get_params() == model.get_params()
    assert torch.equal(state, torch.get_rng_state())


@each_estimator
def test_bad_labels(model):
    x, truth, _ = blobs([10, 10])
    for y, message in (([-1] * 20, "No row has a label"), ([1, -1] * 10, "one class"), (["a", 1] * 10, "mixes text")):
        with pytest.raises(FewlabelError, match=message):
            model.fit(x, y)
    with pytest.warns(UserWarning, match="no unlabelled rows"):
        assert model.fit(x, truth).score(x, truth) > 0.9


def test_texts(tiny_encoder, reviews, tmp_path):
    rows, new = reviews(120), reviews(60, seed=1)
    model = CESTClassifier(tiny_encoder, backend="torch", random_state=0).fit(
        rows["text"], rows["label"].mask(rows.index >= 40)
    )
    assert model.score(new[["text"]], new["label"]) > 0.9
    model.save(tmp_path / "model")
    assert np.array_equal(
        CESTClassifier.load(tmp_path / "model").novelty(list(new["text"])), model.novelty(new["text"])
    )
    for x, message in (
        ("good film", "one text"),
        (["good", None], "Row 1"),
        (new, "one column"),
        (np.ones((2, 32)), "on texts"),
    ):
        with pytest.raises(FewlabelError, match=message):
            model.predict(x)


def test_images_and_a_network_of_your_own(tmp_path):
    truth = np.arange(60) % 2
    images = np.random.RandomState(0).randint(0, 99, (60, 28, 28)) + 150 * truth[:, None, None] * np.eye(28)
    y = np.where(np.arange(60) < 10, truth, -1)
    small = SHORT | {"epochs": 3, "lr": 1e-3, "beta": 2}
    assert PseudoLabelClassifier(**small).fit(images[..., None], y).score(images[..., None], truth) > 0.9
    own = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(784, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 2)
    )
    before = own[1].weight.clone()
    model = MeanTeacherClassifier(own, **SHORT).fit(images, y)
    assert model.score(images, truth) > 0.9 and torch.equal(own[1].weight, before)
    model.save(tmp_path / "model")
    with pytest.raises(FewlabelError, match="network=module"):
        MeanTeacherClassifier.load(tmp_path / "model")
    assert np.array_equal(
        MeanTeacherClassifier.load(tmp_path / "model", network=own).predict_proba(images), model.predict_proba(images)
    )
    with pytest.raises(FewlabelError, match="3 logits"):
        MeanTeacherClassifier(own).fit(images, np.where(y < 0, -1, np.arange(60) % 3))


def test_shares_solve_the_mixture_when_the_means_are_known():
    x, truth, _ = blobs([700, 200, 100], gap=30)
    x, truth = torch.tensor(x), torch.tensor(truth)
    rows = torch.cat([torch.arange(20) + start for start in (0, 700, 900)])
    assert estimate_shares(x[rows], truth[rows], x, x.mean(0)).tolist() == pytest.approx([0.7, 0.2, 0.1], abs=0.02)


def test_sharpness():
    # The leads are 1 and 3, so a = 2. Each row is off by (1/2, -1/2), so v = 1/2, and the floor adds 0.08.
    assert sharpness(torch.tensor([[1.0, 0], [0, 3]])) == pytest.approx(2 / 0.58)


@pytest.mark.parametrize("seed", range(3))
def test_an_unbalanced_pool_is_not_cut_in_half(seed):
    x, truth, y = blobs([900, 100], seed=seed)
    model = CESTClassifier(iterations=4, random_state=0).fit(x, y)
    alone = CESTClassifier(iterations=0, random_state=0).fit(x, y)
    assert model.predict(x).mean() < 0.25
    assert f1_score(truth, model.predict(x), average="macro") > f1_score(truth, alone.predict(x), average="macro")


@pytest.mark.parametrize("seed", range(3))
def test_the_discriminant_sees_through_noise_that_the_head_cannot(seed, monkeypatch):
    x, truth, y = blobs([300] * 4, seed=seed, gap=4)
    x += np.random.RandomState(seed).normal(size=(len(x), 2)) @ (hadamard(64)[[1, 3]] + hadamard(64)[[9, 10]]) / 6
    both = CESTClassifier(iterations=3, random_state=0).fit(x[::2], y[::2]).score(x[1::2], truth[1::2])
    monkeypatch.setattr("fewlabel.refine.recipe.DISCRIMINANT_WEIGHT", 0)
    assert both > CESTClassifier(iterations=3, random_state=0).fit(x[::2], y[::2]).score(x[1::2], truth[1::2]) + 0.01


def test_the_head_alone_gains_from_its_own_guesses(monkeypatch):
    monkeypatch.setattr("fewlabel.refine.recipe.DISCRIMINANT_WEIGHT", 0)
    x, truth, y = blobs([300] * 3, labelled=4)
    alone, taught = (CESTClassifier(iterations=count, random_state=0).fit(x, y).score(x, truth) for count in (0, 5))
    assert taught > alone + 0.05


def test_a_discriminant_that_finds_other_classes_gets_no_say(monkeypatch):
    x, truth, y = blobs([100, 100], gap=4)
    elsewhere = Found(Affine(torch.eye(64)[:, :2] * 1000, torch.zeros(2)), torch.tensor([0.9, 0.1]), torch.zeros(16, 2))
    monkeypatch.setattr("fewlabel.refine.discriminant.Discriminant.fit", lambda *_: elsewhere)
    model = CESTClassifier(iterations=1, random_state=0).fit(x, y)
    assert not model.fallback_ and model.score(x, truth) > 0.95
    assert model.class_shares_ == pytest.approx([0.5, 0.5], abs=0.1)


def test_the_discriminant_reads_the_inner_layer():
    (last, truth, y), (inner, _, _) = blobs([300, 300], 40, gap=2.4), blobs([300, 300], seed=1, gap=2.4)
    scores = []
    for layers in ([last], [last, inner]):
        x = torch.tensor(np.stack(layers, 1)).float()
        model = CESTClassifier(iterations=3, random_state=0).fit(Encoded(x[::2]), y[::2])
        scores.append(model.score(Encoded(x[1::2]), truth[1::2]))
    assert scores[1] > scores[0] + 0.02


def test_a_saved_model_with_no_discriminant_is_its_head(tmp_path):
    x, truth, y = blobs([40, 40], gap=6)
    CESTClassifier(iterations=1, random_state=0).fit(x, y).save(tmp_path)
    description, tensors = storage.read(tmp_path)
    del description["weights"], tensors["weight"], tensors["bias"], tensors["inner_centre"]
    storage.write(tmp_path, description, tensors)
    loaded = CESTClassifier.load(tmp_path)
    assert not loaded.model_.weight.any() and loaded.score(x, truth) > 0.95


def test_a_novel_class_is_found_and_weighted_down():
    x, truth, y = blobs([150, 150, 300], gap=5)
    y[truth == 2] = -1
    safe, plain = (CESTClassifier(iterations=3, novel_safe=flag, random_state=0).fit(x, y) for flag in (True, False))
    assert roc_auc_score(truth == 2, safe.novelty(x)) > 0.95
    middle = x[truth < 2].mean(0)
    assert (
        np.linalg.norm(safe.model_.centre.numpy() - middle) < np.linalg.norm(plain.model_.centre.numpy() - middle) / 2
    )
    groups = unnamed_groups(
        safe.model_, torch.tensor(x)[:, None], [["known", "known", "strange"][label] for label in truth]
    )
    assert groups and all(group.words[0] == "strange" for group in groups)
    advised = safe.suggest(x[:300], 10)
    assert len(set(advised)) == 10
    assert safe.predict_proba(x[advised]).max(1).mean() < safe.predict_proba(x[:300]).max(1).mean()


def test_novel_rows_do_not_fill_the_suggestions():
    x, truth, y = blobs([150, 150, 300], gap=8)
    y[truth == 2] = -1
    model = CESTClassifier(iterations=1, random_state=0).fit(x, y)
    least_sure = model.predict_proba(x).max(1).argsort()[:20]
    assert (truth[least_sure] == 2).sum() >= 18
    for strategy in ("spread_margin", "margin"):
        picks = model.suggest(x, 20, strategy)
        assert len(set(picks)) == 20 and (truth[picks] == 2).sum() == 5
    assert (truth[model.suggest(x, 100, "random")] == 2).sum() > 35
    mostly_novel = x[298:]  # which has two rows of a known class
    assert len(picks := set(model.suggest(mostly_novel, 20))) == 20 and picks & {0, 1}


@pytest.mark.parametrize("method", ["encode", "unreadable", "was_labelled", "suggest", "novelty", "audit"])
def test_a_method_says_that_it_needs_a_fit(method):
    with pytest.raises(NotFittedError):
        getattr(CESTClassifier(), method)(["a text"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.eye(2), [0, 1]),
        (np.eye(3), [0, 1, -1]),
        (np.ones((9, 4)), [0, 1, -1] * 3),
        (np.ones((30, 4)), [0, 1, -1] * 10),
        (np.eye(30), [0, 1, *[-1] * 28]),
        (np.arange(30.0)[:, None], [*range(10), *[-1] * 20]),
        (np.eye(3)[[0, 1, *[2] * 20]], [0, 1, *[-1] * 20]),
        (np.eye(2)[[0, 1] * 20], [0, 1, *[-1] * 38]),
    ],
)
def test_the_smallest_problems_give_probabilities(x, y):
    model = CESTClassifier(iterations=2, random_state=0).fit(x, y)
    assert model.predict_proba(x).sum(1) == pytest.approx(1)
    assert (np.isfinite(model.novelty(x)) == model.knows_novelty_).all()


def test_saving_is_careful(tmp_path, monkeypatch):
    x, _, y = blobs([20, 20])
    first, second = (CESTClassifier(iterations=1, random_state=seed).fit(x, y) for seed in (0, 1))
    folder = tmp_path / "model"
    first.save(folder)
    with pytest.raises(FewlabelError, match="not a fewlabel model"):
        first.save(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("fewlabel.estimators.storage.write_text", lambda *_: 1 / 0)
        second.save(folder)
    assert CESTClassifier.load(folder).random_state == 0
    second.save(folder)
    assert CESTClassifier.load(folder).random_state == 1 and len(list(folder.iterdir())) == 2
    with pytest.raises(FewlabelError, match="holds a CESTClassifier"):
        PseudoLabelClassifier.load(folder)
    (weights,) = folder.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(FewlabelError, match="damaged"):
        CESTClassifier.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": storage.FORMAT + 1}))
    with pytest.raises(FewlabelError, match="newer fewlabel"):
        CESTClassifier.load(folder)
