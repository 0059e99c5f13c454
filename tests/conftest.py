"""Small data sets and a tiny encoder, made here so that most tests need no download."""

import gzip
import os
import shutil
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import settings

from fewlabel.cest.settings import Settings
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runs import text as text_runs
from fewlabel.study.profile import read_profile
from fewlabel.study.study import Study
from fewlabel.sweep import estimate

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

WORDS = {
    0: ["bad", "dull", "poor", "awful", "weak", "boring"],
    1: ["good", "fine", "great", "lovely", "strong", "moving"],
}
FILLER = ["the", "a", "film", "plot", "was", "and", "very", "quite", "it", "this", "story", "cast"]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads the user's cache or data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWLABEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FEWLABEL_DEVICE", "cpu")
        patch.setenv("MPLBACKEND", "agg")
        patch.delenv("FEWLABEL_DATA", raising=False)
        yield


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    """So that comparisons with transformers hold on a CPU with bfloat16 too."""
    monkeypatch.setattr("fewlabel.runtime.cpu.has_bfloat16", lambda: False)


@pytest.fixture
def as_a_gpu(monkeypatch):
    """After a call, texts are computed on the CPU in the way that a GPU with so many bytes of `memory` would."""

    def switch(memory=8e9):
        for module in ("cest.model", "encoders.unpadded"):
            monkeypatch.setattr(f"fewlabel.{module}.is_gpu", lambda _: True)
        monkeypatch.setattr("fewlabel.encoders.layers.memory_of", lambda _: memory)

    return switch


@pytest.fixture(autouse=True)
def same_random_numbers():
    """A network that a test makes has the same first weights, whichever tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def reviews():
    """Makes `count` different toy reviews, each with so many `clues`: words that give its label away."""

    def make(count, seed=0, clues=3):
        random = np.random.RandomState(seed)
        labels = np.arange(count) % 2
        words = [[*random.choice(WORDS[y], clues), *random.choice(FILLER, random.randint(4, 9))] for y in labels]
        return pd.DataFrame({"text": [" ".join(random.permutation(each)) for each in words], "label": labels})

    return make


@pytest.fixture(scope="session")
def make_encoder(tmp_path_factory):
    """Saves a three-layer encoder with random weights, and returns its folder."""
    import transformers

    def make(architecture="bert", **config):
        folder = tmp_path_factory.mktemp(architecture)
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS[0], *WORDS[1], *FILLER]
        transformers.BertTokenizer(vocab={word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
        sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
        sizes |= {"vocab_size": len(vocabulary), "max_position_embeddings": 64, "pad_token_id": 0}
        torch.manual_seed(0)
        made = transformers.AutoConfig.for_model(architecture, **sizes | config)
        transformers.AutoModelForMaskedLM.from_config(made).save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def tiny_vision_model():
    def make(folder, kind="dinov2"):
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16, "patch_size": 8}
        torch.manual_seed(0)
        model = {
            "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**sizes)),
            "vit": lambda: transformers.ViTForImageClassification(
                transformers.ViTConfig(**sizes, intermediate_size=32)
            ),
            "resnet": lambda: transformers.ResNetModel(
                transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
            ),
        }[kind]().eval()
        model.save_pretrained(folder)
        transformers.BitImageProcessor(size={"shortest_edge": 18}, crop_size=16).save_pretrained(folder)
        return model

    return make


@pytest.fixture(scope="session")
def tiny_encoder(make_encoder):
    return make_encoder()


@pytest.fixture(scope="session")
def idx_files():
    """torchvision's four MNIST files, of noisy images in which a bright row gives the class away."""
    random, files = np.random.RandomState(0), {}
    for prefix, count in (("train", 400), ("t10k", 100)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = random.randint(0, 60, (count, 28, 28)).astype(np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        for kind, header, values in (
            ("images-idx3", [2051, count, 28, 28], images),
            ("labels-idx1", [2049, count], labels),
        ):
            files[f"{prefix}-{kind}-ubyte.gz"] = gzip.compress(np.array(header, ">i4").tobytes() + values.tobytes())
    return files


@pytest.fixture
def data(tmp_path, monkeypatch, reviews, idx_files):
    """A data folder with toy stand-ins under the names sst2 and mnist."""
    texts, images = tmp_path / "data/text/sst2", tmp_path / "data/images/MNIST/raw"
    for folder in (texts, images):
        os.makedirs(folder)
    (texts / "classes.txt").write_text("negative\npositive\n")
    reviews(120).to_parquet(texts / "train.parquet")
    reviews(60, seed=1).to_parquet(texts / "test.parquet")
    for name, content in idx_files.items():
        (images / name).write_bytes(content)
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def text_study(data, tmp_path, tiny_encoder):
    small = {"encoder": tiny_encoder, "backend": "torch", "labels_per_class": 5, "teacher_steps": 20, "iterations": 2}
    text_runs._teachers.clear()
    defaults = Settings().values | asdict(EncoderSettings())
    frozen = {name: defaults[name] for name in read_profile("laptop").model if name in defaults}
    return Study("laptop", tmp_path / "results", 1, "sst2", frozen | small | {"passes": 3, "mlm_steps": 0})


@pytest.fixture
def image_study(data, tmp_path):
    small = {"labels": 10, "validation_images": 50, "width": 0.2, "vae_steps": 3, "optimizer": "adam", "lr": 0.01}
    return Study(
        "laptop",
        tmp_path / "results",
        1,
        "mnist",
        small | {"epochs": 3, "steps_per_epoch": 2, "ramp_start": 1, "ramp_end": 2, "first_epoch": 0},
    )


@pytest.fixture(scope="session")
def record_of():
    """The file behind a row that `collect` gave."""
    return lambda study, key: next(study.store.folder.glob(f"runs/*/*-{key}.json"))


@pytest.fixture(scope="session")
def trains():
    """Collects some runs, and gives the number of records that were written for them."""

    def count(study, runs, **options):
        def records():
            return {(path, path.stat().st_ino) for path in study.store.folder.glob("runs/*/[!.]*.json")}

        before = records()
        study.collect(runs, **options)
        return len(records() - before)

    return count


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    """A sweep times no steps beforehand, so a test that counts steps sees only those of its runs."""
    real = estimate.measure
    monkeypatch.setattr(estimate, "measure", lambda *_: {1: 0.001})
    return real


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition):
        for _ in range(15_000):
            if condition():
                return
            time.sleep(0.02)
        pytest.fail("It never happened.")

    return wait


@pytest.fixture
def two_jobs(monkeypatch):
    """Sweeps run in two workers, whatever the machine."""
    monkeypatch.setattr("fewlabel.sweep.tasks.default_jobs", lambda small=False: 2)


@pytest.fixture(scope="module")
def browser():
    """Chromium, which `.ci/run` installs. Only outside CI are its tests skipped without it."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("no Chromium")
    assert chromium
    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def one_job(monkeypatch):
    """Sweeps run in this process: no worker has to start, and a test can watch or break them."""
    monkeypatch.setattr("fewlabel.sweep.tasks.default_jobs", lambda small=False: 1)
