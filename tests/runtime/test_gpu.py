"""The GPU beside the CPU. These run wherever there is a CUDA or an Apple GPU."""

import pytest
import torch

from fewlabel import CESTClassifier
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.methods import IMAGE_METHODS
from fewlabel.novel.weights import nearest_labelled_distance
from fewlabel.runs import pretrained, text_data
from fewlabel.study.study import Study

GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
pytestmark = [pytest.mark.skipif(GPU is None, reason="no GPU"), pytest.mark.usefixtures("one_job")]


@pytest.fixture
def on_both(monkeypatch):
    def results(work):
        for device in ("cpu", GPU):
            monkeypatch.setenv("FEWLABEL_DEVICE", device)
            yield work(device)

    return results


def test_distances(on_both):
    pool, labelled = torch.rand(500, 64), torch.rand(20, 64)
    cpu, gpu = on_both(lambda device: nearest_labelled_distance(pool.to(device), labelled.to(device)).cpu())
    assert torch.allclose(cpu, gpu, atol=1e-4)


def test_encoded_texts(on_both, tiny_encoder, reviews):
    texts = list(reviews(20)["text"])
    cpu, gpu = on_both(lambda _: Encoder(EncoderSettings(tiny_encoder, "torch")).states(texts, cache=False))
    assert torch.cosine_similarity(cpu, gpu).min() > 0.999


def test_a_tuned_encoder(on_both, tiny_encoder, reviews):
    rows = reviews(60)
    model = CESTClassifier(tiny_encoder, backend="torch", encoder_steps=5, iterations=0, random_state=0)
    cpu, gpu = on_both(lambda _: model.fit(rows["text"], rows["label"].mask(rows.index >= 40)).novelty(rows["text"]))
    assert gpu == pytest.approx(cpu, abs=0.1)


def test_a_model_from_the_gpu_opens_on_the_cpu(tiny_encoder, reviews, tmp_path, monkeypatch):
    rows = reviews(60)
    monkeypatch.setenv("FEWLABEL_DEVICE", GPU)
    model = CESTClassifier(tiny_encoder, backend="torch", encoder_steps=5, iterations=1, random_state=0)
    chances = model.fit(rows["text"], rows["label"].mask(rows.index >= 40)).predict_proba(rows["text"])
    model.save(tmp_path / "model")
    monkeypatch.setenv("FEWLABEL_DEVICE", "cpu")
    assert CESTClassifier.load(tmp_path / "model").predict_proba(rows["text"]) == pytest.approx(chances, abs=0.1)


def test_further_pretraining(on_both, text_study, tmp_path, monkeypatch):
    def losses(device):
        monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / device / "cache"))
        pretrained._latest.clear()
        text_data._recent.clear()
        study = Study("laptop", tmp_path / device, 1, "sst2", text_study.overrides)
        short = {"mlm_steps": 30, "mlm_batch_tokens": 128, "mlm_lr": 0.01, "trainable_layers": "all"}
        return study.collect(study.text_runs("pretrained", **short))["mlm_losses"][0]

    cpu, gpu = on_both(losses)
    assert gpu == pytest.approx(cpu, rel=0.1) and gpu != cpu and gpu[-1] < gpu[0]


@pytest.mark.parametrize("algorithm", IMAGE_METHODS)
def test_image_losses(on_both, image_study, tmp_path, algorithm):
    """Both devices draw the same weights and batches, so only rounding parts them."""

    def losses(device):
        study = Study("laptop", tmp_path / device, 1, "mnist", image_study.overrides | {"optimizer": "sgd"})
        return [
            epoch["supervised"]
            for epoch in study.collect(study.image_runs(algorithm, "with_weights_raw"))["history"][0]
        ]

    cpu, gpu = on_both(losses)
    assert gpu == pytest.approx(cpu, rel=0.03)


@pytest.mark.parametrize(("method", "layers"), [("cest", 0), ("cest", 1), ("cest", "all"), ("uda", 0)])
def test_text_accuracy(on_both, text_study, tmp_path, method, layers):
    """Each device draws its own dropout, so the scores are only close."""

    def accuracy(device):
        study = Study("laptop", tmp_path / device, 3, "sst2", text_study.overrides | {"labels_per_class": 20})
        return study.collect(study.text_runs(method, trainable_layers=layers))["accuracy"].mean()

    cpu, gpu = on_both(accuracy)
    assert gpu == pytest.approx(cpu, abs=7) and gpu > 60
