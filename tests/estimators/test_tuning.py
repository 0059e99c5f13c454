import os
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.encoders.encoder import Encoder, _opened
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.refine.calibration import matching_factor
from fewlabel.refine.tuning import Lesson, class_loss, lesson, surer_guesses, surer_rows, tune


def test_class_loss():
    # From (1, 1) the vector lies along (0.6, 0.8), so its logits are 6 and 8, and its class is the first.
    found = class_loss(torch.tensor([[4.0, 5]]), torch.tensor([0]), torch.ones(2), torch.eye(2))
    assert found == pytest.approx(np.log(1 + np.e**2))


def test_the_surer_guesses_are_taken_class_by_class():
    guesses = torch.tensor([0] * 10 + [1] * 3 + [2])
    confidence = torch.cat([torch.linspace(0.9, 0.99, 10), torch.tensor([0.6, 0.4, 0.5, 0.35])])
    assert sorted(surer_rows(confidence, guesses).tolist()) == [3, 4, 5, 6, 7, 8, 9, 10, 12, 13]


def test_a_lesson_is_balanced_and_points_at_its_classes():
    torch.manual_seed(0)
    truth = torch.tensor([0, 1] * 10 + [0] * 240 + [1] * 40)
    x = 5 + torch.randn(300, 8) + 6 * torch.eye(8)[truth]
    y = truth.masked_fill(torch.arange(300) >= 20, -1)
    model = CESTClassifier(iterations=1, class_weight="balanced", random_state=0).fit(x.numpy(), y.numpy())
    fitted, pool = model.model_.float(), x[20:, None]
    taught = lesson(pool, fitted.centre, *surer_guesses(fitted, pool), 400)
    assert torch.equal(taught.classes, truth[20:][taught.rows]) and 160 < taught.classes.sum() < 240
    assert taught.directions[0] @ torch.tensor([1.0, -1, 0, 0, 0, 0, 0, 0]) / 2**0.5 > 0.95
    assert torch.allclose(taught.directions[0], -taught.directions[1], atol=1e-6)


def test_tuning_on_guesses_moves_texts_toward_their_class(tiny_encoder, reviews, monkeypatch):
    monkeypatch.setattr("fewlabel.refine.tuning.PEAK_RATE", 1e-3)
    settings, rows = EncoderSettings(tiny_encoder, "torch"), reviews(240)
    frozen, texts, guesses = Encoder(settings), list(rows["text"]), torch.tensor(rows["label"])
    before = frozen.states(texts)
    axis = before[guesses == 1].mean(0) - before[guesses == 0].mean(0)
    places = before.mean(0), torch.stack([-axis, axis]) / axis.norm()

    def loss_after(taught):
        torch.manual_seed(0)
        tuning = tune(frozen.model(), "mean", frozen.tokens(texts), Lesson(torch.arange(240), taught, *places))
        return class_loss(Encoder(settings, tuning).states(texts), guesses, *places)

    assert loss_after(guesses) < class_loss(before, guesses, *places) < loss_after(1 - guesses)


def test_matching_factor():
    # Logits 8 apart give a confidence of 1 / (1 + e^-2) at a quarter of their size.
    assert matching_factor(torch.tensor([[8.0, 0], [-3, 5]]), 1 / (1 + np.e**-2)) == pytest.approx(0.25)


@pytest.mark.parametrize("iterations", [1, 0])
def test_a_tuned_model_claims_no_more_than_the_frozen_one(tiny_encoder, reviews, monkeypatch, iterations):
    rows, taught = reviews(200), []
    x, y = rows["text"], rows["label"].mask(rows.index >= 20)

    def watched(model, pooling, texts, given, title):
        taught.extend(given.rows.tolist())
        return tune(model, pooling, texts, given, title)

    monkeypatch.setattr("fewlabel.estimators.with_encoder.tune", watched)
    monkeypatch.setattr("fewlabel.refine.tuning.PEAK_RATE", 1e-3)
    frozen = CESTClassifier(tiny_encoder, backend="torch", iterations=iterations, random_state=0).fit(x, y)
    tuned = clone(frozen).set_params(encoder_steps=30).fit(x, y)
    assert len(taught) == 240 and (max(taught) >= 20) == bool(iterations)  # with no iterations, only labels teach
    assert tuned.assessment().rows.equals(frozen.assessment().rows)
    before, after = frozen.predict_proba(x), tuned.predict_proba(x)
    assert after.max(1).mean() == pytest.approx(before.max(1).mean(), abs=0.01) and abs(after - before).max() > 0.05


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "mpnet"])
def test_the_stored_changes_give_the_trained_encoder(make_encoder, reviews, architecture):
    settings, rows = EncoderSettings(make_encoder(architecture), "torch"), reviews(8)
    frozen, texts, labels = Encoder(settings), list(rows["text"]), torch.tensor(rows["label"])
    model, tokens, before = frozen.model(), frozen.tokens(texts), frozen.states(texts)
    torch.manual_seed(0)
    taught = lesson(before[:, None], before.mean(0), torch.arange(8), labels, 160)
    after = Encoder(settings, tune(model, "mean", frozen.tokens([texts[row] for row in taught.rows]), taught))
    after = after.states(texts)
    trained = torch.stack([model.eval()(ids[None]).last_hidden_state[0].mean(0) for ids in tokens.items])
    assert (after - trained).norm() < 0.01 * (before - trained).norm()


@pytest.mark.parametrize(("backend", "iterations"), [("torch", 0), ("onnx-int8", 1)])
def test_a_tuned_model_is_saved_with_its_encoder(tiny_encoder, reviews, tmp_path, monkeypatch, backend, iterations):
    monkeypatch.setattr("fewlabel.refine.tuning.PEAK_RATE", 1e-3)  # a random encoder needs more to show a change
    rows = reviews(60)
    x, y = rows["text"], rows["label"].mask(rows.index >= 20)
    model = CESTClassifier(tiny_encoder, backend=backend, iterations=iterations, random_state=0)
    frozen = model.fit(x, y).novelty(x)
    tuned = model.set_params(encoder_steps=10).fit(x, y).novelty(x)
    assert not np.allclose(tuned, frozen, atol=1e-3)
    model.save(tmp_path / "model")
    _opened.cache_clear()
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "empty"))
    for copy in (CESTClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model.fit(x, y)):
        assert np.array_equal(copy.novelty(x), tuned)
    assert np.array_equal(model.set_params(encoder_steps=0).fit(x, y).novelty(x), frozen)


def test_bad_steps():
    for steps, message in ((3, "needs texts"), (-1, "encoder_steps"), (0.5, "encoder_steps")):
        with pytest.raises(FewlabelError, match=message):
            CESTClassifier(encoder_steps=steps).fit(np.eye(3), [0, 1, -1])


def test_a_tuned_run(text_study, one_job):
    cache = os.environ["FEWLABEL_CACHE"]
    found = text_study.collect(text_study.pool_runs("tuned", labels_per_class=20)).iloc[0]
    assert found["accuracy"] > 85 and found["labelled"] == 40 and os.environ["FEWLABEL_CACHE"] == cache
