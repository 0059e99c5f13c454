"""What is accepted with an audit and without, against values worked out another way."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.cest.settings import Settings
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.audit import certified, rows_needed
from fewlabel.refine.problem import prepare
from fewlabel.refine.routing import Reference, labels_needed, surest, surprise


def test_the_most_rows_are_taken_whose_mean_confidence_is_enough():
    sure = np.array([0.99, 0.6, 0.97, 0.9])  # the means from the top are 0.99, 0.98, 0.953 and 0.865
    assert surest(sure, 0.95).tolist() == [True, False, True, True] and not surest(sure, 0.995).any()
    assert surest(np.array([0.99, 0.92, 0.92]), 0.95).tolist() == [True, False, False]
    assert [labels_needed(precision) for precision in (0.5, 0.95, 0.99)] == [15, 19, 99]
    assert [rows_needed(precision) for precision in (0.9, 0.95, 0.99)] == [50, 100, 500]


def test_a_surprise_is_minus_the_log_of_a_tail():
    assert np.exp(-surprise(np.array([0, 2, 2.5, 9]), np.array([1, 2, 3]))) == pytest.approx(
        [7 / 8, 1 / 2, 3 / 8, 1 / 8]
    )


def test_a_clean_pool_has_no_excess_over_labels_that_are_left_out_of_their_means():
    excesses, labels = [], torch.tensor([0] * 3 + [1] * 17)
    for _ in range(100):
        centres = 0.3 * torch.randn(2, 50) + 1
        labelled, pool = (centres[y] + torch.randn(len(y), 50) for y in (labels, labels.repeat(15)))
        problem = prepare(labelled[:, None], labels, pool[:, None], Settings(), novel_safe=True)
        with torch.no_grad():
            excesses.append(float(Reference.of(problem.blank, problem, labels >= 0, torch.zeros(20, 2), 1.0).excess))
    assert np.mean(excesses) == pytest.approx(0, abs=0.08) and np.std(excesses) == pytest.approx(20**-0.5, rel=0.35)


@pytest.mark.parametrize(("sampled", "errors", "passes"), [(44, 0, 0), (45, 0, 1), (76, 1, 0), (77, 1, 1)])
def test_a_large_batch_needs_the_binomial_number_of_rows(sampled, errors, passes):
    """0.95 ** 45 is the first power under 0.1, and 77 the first n with 0.95 ** n + 0.05 n 0.95 ** (n - 1) under it."""
    rows = np.arange(1_000_000)
    assert certified(rows < sampled, rows < errors, 0.95) == passes * len(rows)


def test_the_threshold_stops_before_the_errors():
    rows = np.arange(4000)
    assert 2400 <= certified(rows % 10 == 0, (rows % 20 == 0) & (rows >= 3000), 0.95) <= 3300


@given(st.sets(st.integers(0, 10), min_size=3), st.integers(8, 10))
def test_over_all_samples_an_audit_passes_too_little_precision_one_time_in_ten_at_most(wrong, count):
    wrong, precision = np.isin(np.arange(11), list(wrong)), 0.45
    samples = [np.isin(np.arange(11), sample) for sample in combinations(range(11), count)]
    passed = [certified(sample, sample & wrong, precision) for sample in samples]
    assert np.mean([size > 0 and 1 - wrong[:size].mean() < precision for size in passed]) <= 0.1


def drawn(in_pool, in_batch, seed):
    """A model of eight classes with ten labels each, and a batch. Rows of the next 30 classes are novel."""
    random = np.random.RandomState(seed)
    centres = 0.6 * random.normal(size=(38, 64))
    truth = [np.arange(80) % 8]
    for share in (in_pool, in_batch):
        truth.append(np.where(random.rand(600) < share, random.randint(8, 38, 600), random.randint(8, size=600)))
    labelled, pool, batch = (centres[y] + random.normal(size=(len(y), 64)) for y in truth)
    model = CESTClassifier(iterations=1, random_state=0).fit(np.concatenate([labelled, pool]), [*truth[0], *[-1] * 600])
    return model, batch, truth[2]


def test_most_of_a_clean_batch_is_accepted():
    model, x, truth = drawn(0, 0, seed=0)
    accepted = model.accepted(x, 0.95)
    assert accepted.mean() > 0.7 and (model.predict(x) == truth)[accepted].mean() > 0.95
    assert model.routing(0.95).share == pytest.approx(accepted.mean(), abs=0.1)


@pytest.mark.parametrize(("in_pool", "in_batch", "sign"), [(0.3, 0.3, "The pool shows"), (0, 0.2, "These texts show")])
def test_with_a_sign_of_other_classes_only_an_audit_accepts(in_pool, in_batch, sign):
    model, x, truth = drawn(in_pool, in_batch, seed=0)
    with pytest.warns(UserWarning, match=f"{sign} a sign.*100 rows"):
        assert not model.accepted(x, 0.95).any()
    labels, right = {row: truth[row] for row in model.audit(x, 0.95)}, model.predict(x) == truth
    accepted = model.accepted(x, 0.95, labels)
    assert len(labels) == 100 and accepted.mean() > 1 / 3 and right[accepted].mean() >= 0.95
    wrong = next(row for row in labels if accepted[row])
    assert not model.accepted(x, 0.95, labels | {wrong: -1})[wrong]
    with pytest.raises(FewlabelError, match="each row that audit"):
        model.accepted(x, 0.95, {row: truth[row] for row in np.flatnonzero(right)[:100]})


@pytest.mark.filterwarnings("ignore:The pool shows")
def test_eight_real_intents_with_a_fifth_of_others_in_the_pool_and_the_batch(checkout):
    if not (file := Path(checkout.parent, "shared/data/text/banking77/train.parquet")).exists():
        pytest.skip("no real data")
    rows = pd.read_parquet(file).sample(frac=1, random_state=0)
    is_known = rows["label"].isin(rows["label"].unique()[:8])
    labelled = rows[is_known].groupby("label").head(10)
    others = pd.concat([rows[is_known].drop(labelled.index)[:480], rows[~is_known][:120]]).sample(
        frac=1, random_state=0
    )
    pool, batch = others[:300], others[300:]
    model = CESTClassifier("intfloat/e5-small-v2", backend="torch", max_tokens=24, random_state=0)
    model.fit([*labelled["text"], *pool["text"]], [*labelled["label"], *[-1] * len(pool)])
    x, truth = Encoded(model.encode(list(batch["text"]))), batch["label"].to_numpy()
    right, audited = model.predict(x) == truth, model.accepted(x, 0.95, {row: truth[row] for row in model.audit(x)})
    for accepted in (model.accepted(x, 0.95), audited):
        assert right[accepted].sum() >= 0.93 * accepted.sum()
    assert right[surest(model.predict_proba(x).max(1), 0.95)].mean() < 0.93
