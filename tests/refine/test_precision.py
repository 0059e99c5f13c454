"""What a fitted model accepts, with an audit and without."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.audit import surest
from fewlabel.refine.ranking import surprise


def test_a_surprise_is_minus_the_log_of_a_tail():
    assert np.exp(-surprise(np.array([0, 2, 2.5, 9]), np.array([1, 2, 3]))) == pytest.approx(
        [7 / 8, 1 / 2, 3 / 8, 1 / 8]
    )


@pytest.fixture(autouse=True)
def one_shuffle(request, monkeypatch):
    """A model's own shuffle follows from the last bits of its weights, which differ between machines."""
    if "another_model" not in request.node.name:
        monkeypatch.setattr("fewlabel.estimators.auditing.seed_of", lambda _: 0)


def audited(model, x, truth, most=np.inf):
    """What is accepted once the audit asks for no more labels, or has had `most`."""
    labels = {}
    while len(labels) < most and (rows := model.audit(x, 0.95, labels=labels)):
        rows = rows if len(labels) + len(rows) <= most else model.audit(x, 0.95, most - len(labels), labels)
        labels |= {row: truth[row] for row in rows}
    return model.accepted(x, 0.95, labels)


def fitted(shares, apart, novel=0.0):
    """A model with 80 labels and a pool, and a function that draws batches. A novel row has the class -1."""
    random = np.random.RandomState(0)
    centres = apart * random.normal(size=(len(shares) + 1, 64))

    def batch(shares, novel=0.0, size=900):
        y = np.where(random.rand(size) < novel, -1, random.choice(len(shares), size, p=shares))
        return centres[y] + random.normal(size=(size, 64)), y

    (labelled, y), (pool, _) = batch(shares, size=80), batch(shares, novel, 600)
    return CESTClassifier(iterations=1, random_state=0).fit(np.concatenate([labelled, pool]), [*y, *[-1] * 600]), batch


EVEN = [1 / 8] * 8


@pytest.fixture(scope="module")
def clean():
    model, batch = fitted(EVEN, 0.6)
    return model, batch, *batch(EVEN)


@pytest.mark.filterwarnings("ignore:The classes seem", "ignore:The audit found")
@pytest.mark.parametrize(
    ("at_the_fit", "apart", "in_the_batch", "novel"),
    [([0.9, 0.1], 0.24, [0.5, 0.5], 0), (EVEN, 0.6, EVEN, 1 / 3)],
    ids=["a class of a tenth is now half", "a third is novel"],
)
def test_where_confidence_misleads_only_an_audit_accepts(at_the_fit, apart, in_the_batch, novel):
    model, batch = fitted(at_the_fit, apart, novel)
    x, truth = batch(in_the_batch, novel)
    confidence, right = model.predict_proba(x).max(1), model.predict(x) == truth
    order = np.argsort(-confidence)
    assert right[order[: surest(confidence[order], 0.95)]].mean() < 0.9
    with pytest.warns(UserWarning, match=r"nothing is accepted. Label the 100 rows that model.audit\(X, 0.95\)"):
        assert not model.accepted(x, 0.95).any()
    accepted = audited(model, x, truth)
    assert accepted.mean() > 0.2 and right[accepted].mean() >= 0.95


def test_pictures_of_which_a_third_are_novel():
    pixels, digits = load_digits(return_X_y=True)
    order = np.random.RandomState(0).permutation(len(digits))
    pixels, digits = pixels[order], np.where(digits < 7, digits, -1)[order]
    model = CESTClassifier(iterations=1, random_state=0).fit(pixels[:800], [*digits[:100], *[-1] * 700])
    x, truth = pixels[800:], digits[800:]
    with pytest.warns(UserWarning, match="Only an audit accepts"):
        assert not model.accepted(x, 0.95).any()
    accepted = audited(model, x, truth)
    assert accepted.mean() > 0.3 and (model.predict(x) == truth)[accepted].mean() >= 0.95


@pytest.mark.filterwarnings("ignore:.*nothing is accepted")
def test_novel_rows_are_not_accepted_in_batches_of_five_either(clean):
    model, batch, _, _ = clean
    x, truth = batch(EVEN, 0.5, 50)
    for rows in np.arange(50).reshape(10, 5):
        assert not model.accepted(x[rows], 0.95).any() and not model.accepted(x[rows], 0, {}).any()
        assert np.array_equal(audited(model, x[rows], truth[rows]), model.predict(x[rows]) == truth[rows])


def test_a_failed_audit_says_how_many_more_and_keeps_its_labels(clean):
    model, _, x, truth = clean
    rows = model.audit(x, 0.95)
    labels = dict(zip(rows, model.predict(x)[rows], strict=True)) | dict.fromkeys(rows[::25], "other")
    more = model.audit(x, 0.95, labels=labels)
    with pytest.warns(UserWarning, match=f"4 of 100 predictions wrong.*Label {len(more)} more rows"):
        assert not model.accepted(x, 0.95, labels).any()
    assert more and not set(more) & set(rows)
    labels |= {row: truth[row] for row in model.audit(x, 0.95, 200, labels)}
    accepted = model.accepted(x, 0.95, labels)
    assert len(labels) == 300 and accepted.mean() > 0.6 and not accepted[rows[::25]].any()


def test_a_second_try_draws_the_same_rows_but_another_model_draws_others(clean, tmp_path):
    model, _, x, truth = clean
    model.save(tmp_path / "model")
    rows = model.audit(x, 0.95)
    for same in (CESTClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert same.audit(x, 0.95) == rows
    taught = CESTClassifier(iterations=0).fit(x, np.where(np.isin(np.arange(900), rows), truth, -1))
    assert len(set(taught.audit(x, 0.95)) & set(rows)) < 40
    with pytest.raises(FewlabelError, match="each row that audit gave"):
        taught.accepted(x, 0.95, {row: truth[row] for row in rows})


@pytest.mark.filterwarnings("ignore:The audit found")
def test_odd_labels_of_an_audit_are_named(clean):
    model, _, x, truth = clean
    labels = {row: truth[row] for row in model.audit(x, 0.95, 200)}
    first, second, third = list(labels)[:3]
    with pytest.warns(UserWarning, match=r"match no class.*: 88 \(1 row[^,]*\)\.$"):
        assert not model.accepted(x, 0.95, labels | {first: 88, second: "Other", third: -1})[first]
    for odd, message in (({first: None}, f"no label for row {first}"), ({900: 1}, "from 0 to 899; got 900")):
        with pytest.raises(FewlabelError, match=message):
            model.accepted(x, 0.95, labels | odd)


def test_evaluate_tries_the_audit_that_a_person_would_get(clean):
    model, _, x, truth = clean
    rows = model.evaluate(x, truth, 0.95).rows
    assert np.array_equal(rows["accepted"], audited(model, x, truth)) and rows["accepted"].mean() > 0.8
    assert rows["audited"][model.audit(x, 0.95)].all() and rows["audited"].mean() < 0.3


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
@pytest.mark.parametrize(("novel", "least"), [(0, 0.8), (130, 0.5)])
def test_eight_real_intents_alone_and_with_a_fifth_of_others(banking, novel, least):
    """`least` is a share of what the best threshold on confidence would accept."""
    counts = []
    for seed in range(3):
        model, x, truth, right = banking_case(banking, novel, seed)
        accepted = audited(model, x, truth, most=200)
        assert right[accepted].sum() >= 0.95 * accepted.sum()
        counts.append((accepted.sum(), surest(right[np.argsort(-model.predict_proba(x).max(1))], 0.95)))
    accepted, best = np.sum(counts, axis=0)
    assert accepted > least * best > 0
