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
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.audit import certified, rows_needed
from fewlabel.refine.problem import prepare
from fewlabel.refine.routing import Reference, excess_of, labels_needed, select, surest, surprise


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


@pytest.mark.parametrize(
    ("labels", "excess", "far", "left_out"), [(25, 0, 1, 0.4), (400, 0.05, 1, 0.15), (100, -0.1, 1.12, 0.2)]
)
def test_the_share_left_out_is_the_excess_plus_two_standard_errors(labels, excess, far, left_out):
    """The last batch has an excess of its own: 0.12 on 100 texts, beside 20 usual ones, is 0.1."""
    reference = Reference(*[None] * 4, torch.tensor(excess), torch.tensor([labels, 1000]))
    odder = (np.arange(100) + 0.5) / 100  # the share of the fit's texts that are odder than each row
    batch = np.rec.fromarrays([np.full(100, 0.99), np.full(100, far), -np.log(odder)], names="cautious,far,odd")
    assert np.array_equal(select(batch, 0.95, reference.novel_share(excess_of(batch))), odder > left_out)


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


@pytest.mark.parametrize(
    ("in_pool", "in_batch", "sign"), [(0.3, 0.3, "The pool .* shows"), (0, 0.2, "These texts show")]
)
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


@pytest.fixture(scope="module")
def banking(checkout):
    """The vectors and classes of 600 questions on eight intents, and then of 150 on others, whose class is -1."""
    if not (file := Path(checkout.parent, "shared/data/text/banking77/train.parquet")).exists():
        pytest.skip("no real data")
    rows = pd.read_parquet(file).sample(frac=1, random_state=0)
    is_known = rows["label"].isin(rows["label"].unique()[:8])
    rows = pd.concat([rows[is_known][:600], rows[~is_known][:150].assign(label=-1)])
    encoder = Encoder(EncoderSettings("intfloat/e5-small-v2", "torch", 0, 24))
    return encoder.states(list(rows["text"]), inner=True), rows["label"].to_numpy()


def banking_case(banking, novel, seed):
    """Ten labels for each intent, and the other rows as a pool and a batch, with `novel` novel rows between them."""
    (vectors, truth), random = banking, np.random.RandomState(seed)
    known = random.permutation(600)
    labelled = pd.Series(known).groupby(truth[known]).head(10).to_numpy()
    others = np.concatenate([np.setdiff1d(known, labelled), 600 + random.permutation(150)[:novel]])
    pool, batch = np.array_split(random.permutation(others), 2)
    model = CESTClassifier(random_state=seed)
    model.fit(Encoded(vectors[[*labelled, *pool]]), [*truth[labelled], *[-1] * len(pool)])
    x = Encoded(vectors[batch])
    return model, x, truth[batch], model.predict(x) == truth[batch]


@pytest.mark.filterwarnings("ignore:.*nothing is accepted")
def test_eight_real_intents_with_a_fifth_of_others_in_the_pool_and_the_batch(banking):
    shares = []
    for seed in range(3):
        model, x, truth, right = banking_case(banking, 130, seed)
        assert right[surest(model.predict_proba(x).max(1), 0.95)].mean() < 0.93  # so confidence alone would fail
        audited = model.accepted(x, 0.95, {row: truth[row] for row in model.audit(x, 0.95)})
        for accepted in (model.accepted(x, 0.95), audited):
            assert right[accepted].sum() >= 0.93 * accepted.sum()
        shares.append(audited.mean())
    assert np.median(shares) >= 1 / 3  # an audit that fails accepts nothing at all


def test_the_same_intents_with_no_others_are_mostly_accepted(banking):
    """To accept nothing would pass the test above."""
    shares = []
    for seed in range(3):
        model, x, _, right = banking_case(banking, 0, seed)
        accepted = model.accepted(x, 0.95)
        assert right[accepted].sum() >= 0.95 * accepted.sum()
        shares.append(accepted.mean())
    assert np.mean(shares) > 0.5
