"""A quick slice of the grid in `beyond_hard_pools`, and what the classifier says at its edges."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from fewlabel import CESTClassifier
from fewlabel.refine.picking import strange_groups
from fewlabel.runs.classifier_data import Cell, synthetic

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fitted(seed=0, parameters=None, **cell):
    train, is_labelled, test, *_ = synthetic(Cell(**cell), seed)
    drawn = SimpleNamespace(x=train.x, y=np.where(is_labelled, train.labels, -1), test_x=test.x, test_y=test.labels)
    return CESTClassifier(random_state=seed, **parameters or {}).fit(drawn.x, drawn.y), drawn


def plain(drawn):
    return LogisticRegression(max_iter=1000).fit(drawn.x[drawn.y >= 0], drawn.y[drawn.y >= 0])


def recall(model, drawn, label):
    return np.mean(model.predict(drawn.test_x[drawn.test_y == label]) == label)


@pytest.mark.parametrize(
    ("cell", "fallback"),
    [
        ({"pool": 0}, "no pool"),
        ({"pool": 1, "first_labels": 100, "labels": 2}, "no pool"),
        ({"pool": 30}, ""),
        ({"classes": 2, "pool": 200}, ""),
        ({"foreign": 1}, "foreign"),
        ({"foreign": 1, "labels": 1}, "foreign"),
        ({"copies": 0.8}, ""),
        ({"wrong": 0.2, "pool": 400}, ""),
        ({"classes": 1000, "labels": 1, "pool": 0}, "no pool"),
    ],
)
def test_never_clearly_worse_than_the_labels_alone(cell, fallback):
    model, drawn = fitted(100, **cell)
    assert model.fallback_ == fallback
    assert model.score(drawn.test_x, drawn.test_y) > plain(drawn).score(drawn.test_x, drawn.test_y) - 0.01


def test_a_class_with_one_label_is_kept_and_not_taken_for_a_novel_one():
    model, drawn = fitted(classes=3, labels=6, first_labels=1, apart=1 / 1.5, pool=300)
    assert recall(model, drawn, 0) == 1
    assert not strange_groups(model.model_, torch.tensor(drawn.x)[:, None])


@pytest.mark.parametrize(("cell", "least"), [({"classes": 200}, 0.85), ({"classes": 100, "first_labels": 1003}, 0.976)])
def test_many_classes(cell, least):
    model, drawn = fitted(labels=3, apart=0.35, pool=4400, **cell)
    assert model.score(drawn.test_x, drawn.test_y) > least


def test_a_rare_class_can_be_given_its_say():
    cell = {"classes": 2, "labels": 10, "skew": 19, "apart": 0.17}
    with pytest.warns(UserWarning, match="very unequal.*class_weight='balanced'"):
        usual, drawn = fitted(101, **cell)
    balanced, _ = fitted(101, {"class_weight": "balanced"}, **cell)
    assert recall(balanced, drawn, 1) > max(recall(usual, drawn, 1), recall(plain(drawn), drawn, 1) - 0.01)
    assert recall(usual, drawn, 0) >= recall(balanced, drawn, 0)


def test_classes_that_cut_across_the_clusters():
    random = np.random.RandomState(0)
    x, truth = random.normal(size=(900, 30)), random.randint(2, size=900)
    x[:, 0] += 2 * truth
    x[:, 1:] += 3 * random.normal(size=(8, 29))[random.randint(8, size=900)]
    model = CESTClassifier(random_state=0).fit(x, np.where(np.arange(900) < 200, truth, -1))
    alone = LogisticRegression().fit(x[:200], truth[:200])
    assert model.score(x[200:], truth[200:]) > alone.score(x[200:], truth[200:]) - 0.03


def test_with_one_label_a_class_it_says_what_it_cannot_tell():
    model, drawn = fitted(labels=1, pool=100)
    with pytest.warns(UserWarning, match="cannot tell what is novel"):
        assert np.isnan(model.novelty(drawn.test_x)).all()


def test_real_news_with_a_pool_of_banking_questions(checkout):
    folder = Path(checkout.parent, "shared/data/text")
    if not folder.is_dir():
        pytest.skip("no real data")
    news = pd.read_parquet(folder / "ag_news/train.parquet").groupby("label").head(10)
    pool = pd.read_parquet(folder / "banking77/train.parquet").sample(200, random_state=0)
    model = CESTClassifier("intfloat/e5-small-v2", backend="torch", max_tokens=24, random_state=0)
    with pytest.warns(UserWarning, match="pool looks foreign"):
        model.fit([*news["text"], *pool["text"]], [*news["label"], *[-1] * 200])
    with_the_pool = model.predict(pool["text"][:50])
    assert np.array_equal(with_the_pool, model.fit(news["text"], news["label"]).predict(pool["text"][:50]))


def test_the_model_says_how_many_rows_it_set_aside(tmp_path):
    cell = {"labels": 10, "apart": 0.4, "pool": 400}
    assert fitted(**cell)[0].n_set_aside_ < 10
    assert fitted(0, {"novel_safe": False}, foreign=0.5, **cell)[0].n_set_aside_ == 0
    fitted(foreign=0.5, **cell)[0].save(tmp_path)
    assert 190 <= CESTClassifier.load(tmp_path).n_set_aside_ < 230


@pytest.mark.parametrize("cell", [{}, {"foreign": 0.5}, {"classes": 2, "skew": 9}, {"classes": 40, "apart": 0.4}])
def test_one_label_for_each_class_gains_from_the_pool(cell):
    gains = []
    for seed in range(100, 105):
        model, drawn = fitted(seed, **{"labels": 1, "apart": 0.25, "pool": 600} | cell)
        gains.append(model.score(drawn.test_x, drawn.test_y) - plain(drawn).score(drawn.test_x, drawn.test_y))
    assert np.mean(gains) > 0.1 and min(gains) > -0.05


def test_one_label_for_each_class_may_come_in_any_order():
    _, drawn = fitted(100, labels=1, apart=0.4, pool=300)
    model = CESTClassifier(random_state=0).fit(drawn.x[::-1], drawn.y[::-1])
    assert not model.fallback_ and model.score(drawn.test_x, drawn.test_y) > 0.95
