"""What each release stored opens with today's code. `make.py` made the models."""

import json
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.preprocessing import normalize

from fewlabel import CESTClassifier
from fewlabel.sweep.records import Store

HERE = Path(__file__).parent
MADE = runpy.run_path(str(HERE / "make.py"))


@pytest.mark.parametrize("release", ["aa11878", "ff4e283", "7d351e6", "1357c1f", "e6ecd07"])
@pytest.mark.parametrize("name", MADE["models"]())
def test_saved_and_pickled_models_predict_the_same_and_can_be_stored_again(release, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MADE["make_encoder"]("encoder")
    (model, x), stored = MADE["models"]()[name], HERE / release
    expected = np.load(stored / "expected.npz")[name]
    own_network = {"network": model.network} if hasattr(model, "network") else {}
    loaded = type(model).load(stored / name, **own_network)
    for opened in (loaded, pickle.loads((stored / f"{name}.pickle").read_bytes())):
        opened.save("again")
        for each in (opened, type(model).load("again", **own_network), pickle.loads(pickle.dumps(opened))):
            assert np.allclose(each.predict_proba(x), expected, atol=1e-4)
        if isinstance(opened, CESTClassifier):
            labels = {row: expected[row].argmax() for row in opened.audit(x, 0.8)}  # no prediction is wrong
            assert CESTClassifier.load("again").accepted(x, 0.8, labels).sum() >= 20
        if release != "aa11878" and name in ("vectors", "texts"):
            assert opened.assessment().accuracy().tested == 12
    assert clone(loaded).fit(x, MADE["LABELS"]).score(x, MADE["TRUTH"]) > 0.8


@pytest.mark.parametrize("release", ["ff4e283", "7d351e6"])
def test_a_models_hashes_leave_its_folder_and_it_accepts_only_with_an_audit(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MADE["make_encoder"]("encoder")
    shutil.copytree(HERE / release / "texts", "model")
    hashes, texts = json.loads(Path("model/model.json").read_text())["facts"]["labelled"], MADE["TEXTS"]
    for opened in (CESTClassifier.load("model"), pickle.loads((HERE / release / "texts.pickle").read_bytes())):
        opened.save("model")
        assert hashes and not any(each in Path("model/model.json").read_text() for each in hashes)
        again = CESTClassifier.load("model")
        assert again.was_labelled(texts[0]) and not again.was_labelled("a new text")
        with pytest.warns(UserWarning, match="nothing is accepted"):
            assert not again.accepted(texts, 0.8).any()
        assert again.accepted(texts, 0.8, {row: MADE["TRUTH"][row] for row in again.audit(texts, 0.8)}).any()


def test_a_record_opens_whole(tmp_path):
    (tmp_path / "runs/mnist").mkdir(parents=True)
    shutil.copy(HERE / "aa11878/record.json", tmp_path / "runs/mnist/image-seed0-d9e2df88b6e7d6ff.json")
    (record,) = Store(tmp_path).everything("mnist", "image")
    assert (record["scores"], len(record["history"])) == ({"accuracy": 90.0175}, 50)


@pytest.mark.parametrize("release", ["aa11878", "ff4e283", "7d351e6", "1357c1f", "e6ecd07"])
def test_a_models_novelty_is_what_its_release_gave(release):
    stored, x = HERE / release / "vectors", MADE["models"]()["vectors"][1]
    weights = load_file(next(stored.glob("*.safetensors")))
    mean, centres, clusters, usual = (weights[f"novelty.{name}"] for name in ("mean", "centres", "clusters", "usual"))
    directions = normalize(x - mean)
    around = softmax(20 * directions @ clusters.T, axis=1) @ (clusters @ centres.T).max(1)
    expected = expit((usual[0] - ((directions @ centres.T).max(1) + around) / 2) / usual[1])
    for opened in (CESTClassifier.load(stored), pickle.loads(stored.with_suffix(".pickle").read_bytes())):
        assert np.allclose(opened.novelty(x), expected, atol=1e-4)
