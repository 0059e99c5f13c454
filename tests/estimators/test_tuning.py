import os
import pickle

import numpy as np
import pytest
import torch

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.encoders.encoder import Encoder, _opened
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.encoders.tuning import draw_batch, pair_loss, tune
from fewlabel.runs import tuned as tuned_runs


def test_pair_loss():
    # The cosines are 0.6 within the class, and 0 and 0.8 across; each pair counts twice among the nine.
    found = pair_loss(torch.tensor([[2.0, 0], [3, 4], [0, 1]]), torch.tensor([0, 0, 1]))
    assert found == pytest.approx(2 * (0.4**2 + 0.8**2) / 9)


@pytest.mark.parametrize(("sizes", "drawn"), [([50, 5], [4, 4]), ([9, 1, 9], [1, 2, 2]), ([3] * 20, [2] * 7)])
def test_a_batch_is_balanced(sizes, drawn):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    rows = draw_batch(labels)
    assert len(set(rows.tolist())) == len(rows) and sorted(labels[rows].unique(return_counts=True)[1].tolist()) == drawn


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "mpnet"])
def test_the_stored_changes_give_the_trained_encoder(make_encoder, reviews, architecture):
    settings, rows = EncoderSettings(make_encoder(architecture), "torch"), reviews(8)
    frozen, texts, labels = Encoder(settings), list(rows["text"]), torch.tensor(rows["label"])
    model, tokens, before = frozen.model(), frozen.tokens(texts), frozen.states(texts)
    torch.manual_seed(0)
    after = Encoder(settings, tune(model, "mean", tokens, labels, 20)).states(texts)
    trained = torch.stack([model.eval()(ids[None]).last_hidden_state[0].mean(0) for ids in tokens.items])
    assert (after - trained).norm() < 0.01 * (before - trained).norm()
    assert pair_loss(after, labels) < pair_loss(before, labels)


@pytest.mark.parametrize("backend", ["torch", "onnx-int8"])
def test_a_tuned_model_is_saved_with_its_encoder(tiny_encoder, reviews, tmp_path, monkeypatch, backend):
    monkeypatch.setattr("fewlabel.encoders.tuning.RATE", 1e-3)  # a random encoder needs more to show a change
    rows = reviews(60)
    x, y = rows["text"], rows["label"].mask(rows.index >= 20)
    model = CESTClassifier(tiny_encoder, backend=backend, iterations=1, random_state=0)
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
    (frozen,) = text_study.pool_runs(["safe"], labels_per_class=20)
    found = text_study.collect([tuned_runs.specify(frozen)]).iloc[0]
    assert found["accuracy"] > 85 and found["labelled"] == 40 and os.environ["FEWLABEL_CACHE"] == cache
