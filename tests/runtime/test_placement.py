"""The GPU path without a GPU: the loops run on torch's `meta` device, which has shapes and no values."""

import copy
import sys
from functools import partial

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fewlabel.cest.loop import self_train, train_teacher
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.pretraining import Pretraining, pretrain
from fewlabel.cest.settings import Settings
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.layers import Bottom
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError
from fewlabel.interface.flat import Settings as NovelSettings
from fewlabel.interface.flat import configured
from fewlabel.methods import IMAGE_METHODS as METHODS
from fewlabel.novel.networks import network_a
from fewlabel.runs import text as text_runs
from fewlabel.runtime import devices, gpu
from fewlabel.sweep import tasks as sweep
from fewlabel.training.data import Data
from fewlabel.training.descent import Descent
from fewlabel.training.loop import fit
from fewlabel.training.stack import Member, fit_stack
from fewlabel.uda.training import UdaSettings, train_uda

META, aten = torch.device("meta"), torch.ops.aten


class Gpu(TorchDispatchMode):
    """Refuses a step that mixes devices, and counts those at which the host would wait for a GPU."""

    waits = 0

    def __torch_dispatch__(self, step, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        kinds = {each.device.type for each in tree_leaves((args, kwargs)) if torch.is_tensor(each) and each.dim()}
        first = args[0] if args and torch.is_tensor(args[0]) else torch.zeros(())
        if step is aten._to_copy.default and kwargs.get("device", first.device) != first.device:
            self.waits += first.is_meta or not kwargs.get("non_blocking")
            if first.is_meta:
                return torch.rand(first.shape).to(kwargs.get("dtype", first.dtype))
        elif step is aten._local_scalar_dense.default and first.is_meta:
            self.waits += 1
            return True if first.dtype == torch.bool else 1.0
        elif step is aten._unique2.default and first.is_meta:
            self.waits += 1
            return first, first, first
        elif step.__name__.startswith("_fused_") and "meta" in kinds:
            return None
        else:
            assert len(kinds) < 2, f"{step} mixes {kinds}"
        return step(*args, **kwargs)


@pytest.fixture(autouse=True)
def fused_on_meta(monkeypatch):
    monkeypatch.setattr(
        sys.modules["torch.optim.optimizer"], "_get_fused_kernels_supported_devices", lambda: ["meta", "cpu"]
    )


def waits(train, *arguments):
    with Gpu() as watched:
        train(*arguments)
    return watched.waits


def test_the_watch_sees_a_wait_and_a_stray_tensor():
    assert waits(lambda: torch.ones(2).to(META).sum().item()) == 2
    with pytest.raises(AssertionError, match="mixes"):
        waits(lambda: torch.ones(2, device=META)[torch.tensor([0])])


@pytest.mark.parametrize("method", METHODS)
def test_an_image_step_never_waits(method):
    images = torch.ones(60, 1, 28, 28, device=META)
    data = Data(images[:10], torch.zeros(10, dtype=torch.long, device=META), images, torch.ones(60, device=META))

    def train(steps):
        settings = NovelSettings(epochs=2, steps_per_epoch=steps, ramp_start=0, ramp_end=0, unlabelled_batch=10)
        fit(configured(METHODS[method], settings), network_a(15, 0.1).to(META), data, settings)

    def train_stacked(steps):
        settings = NovelSettings(epochs=2, steps_per_epoch=steps, ramp_start=0, ramp_end=0, unlabelled_batch=10)
        chosen = configured(METHODS[method], settings)
        fit_stack([Member(chosen, network_a(15, 0.1).to(META), data, settings) for _ in range(2)])

    assert waits(train, 1) == waits(train, 3) and waits(train_stacked, 1) == waits(train_stacked, 3)


@pytest.fixture
def on_meta(tiny_encoder, reviews, monkeypatch):
    """Makes a body and eight labelled texts for it."""
    monkeypatch.setattr("transformers.PreTrainedModel.train", torch.nn.Module.train)  # its own refuses this device

    def make(layers, pooling):
        encoder = Encoder(EncoderSettings(tiny_encoder, "torch", layers, 32, pooling))
        inputs = gpu.resident(encoder.states(list(reviews(8)["text"])), META)
        return encoder.top(), Labelled(inputs, torch.arange(8) % 2)

    return make


@pytest.mark.parametrize(
    ("layers", "pooling", "method"),
    [
        *((0, "mean", "cest"), (1, "cls", "cest"), (1, "mean", "cest"), ("all", "cls", "cest")),
        *(("all", "mean", "cest"), ("all", "padded_mean", "cest"), (0, "mean", "uda"), ("all", "mean", "uda")),
    ],
)
def test_a_text_step_never_waits_though_it_is_validated(on_meta, layers, pooling, method):
    body, known = on_meta(layers, pooling)

    def train(steps):
        settings = Settings(iterations=1, teacher_steps=steps, teacher_epochs=0, student_epochs=steps, passes=steps + 1)
        settings = settings.changed(check_every=1, authors_graph=pooling == "padded_mean")
        model = TextModel(Head(32, 2, settings), copy.deepcopy(body)).to(META)
        if method == "uda":
            uda = UdaSettings(rounds=1, steps_per_round=steps)
            train_uda(model, known, known.inputs, known.inputs, settings, uda, known)
        else:
            self_train(model, known, known.inputs, settings, known)

    assert waits(train, 1) == waits(train, 2)


def test_early_stopping_asks_the_device_only_when_it_could_stop(on_meta):
    _, known = on_meta(0, "mean")

    def train(steps):
        settings = Settings(teacher_steps=steps, teacher_epochs=0, check_every=1, patience=10)
        train_teacher(TextModel(Head(32, 2, settings)).to(META), known, settings, known)

    assert waits(train, 1) == waits(train, 10) == waits(train, 11) - 1


def test_a_step_of_pretraining_never_waits(on_meta, tiny_encoder, reviews):
    encoder = Encoder(EncoderSettings(tiny_encoder, "torch", "all"))
    model, rows = encoder.model(transformers.AutoModelForMaskedLM), encoder.tokens(list(reviews(8)["text"])).items
    train = partial(pretrain, model.to(META), encoder.tokenizer, rows)
    assert waits(train, Pretraining(1, mlm_batch_tokens=64)) == waits(train, Pretraining(3, mlm_batch_tokens=64))


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta"])
def test_a_padded_batch_with_a_ready_mask_equals_single_texts(make_encoder, reviews, architecture, monkeypatch):
    encoder, texts = Encoder(EncoderSettings(make_encoder(architecture), "torch", 1)), list(reviews(6)["text"])
    alone = encoder.states(texts).items
    monkeypatch.setattr("fewlabel.encoders.layers.attention_mask", lambda _, mask: mask[:, None, None, :])
    together = Bottom(encoder.model(), encoder.cut).together(encoder.tokens(texts))
    assert torch.allclose(torch.cat(together), torch.cat(alone), atol=1e-5)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_half_precision_takes_nearly_the_same_step(half, monkeypatch):
    torch.manual_seed(0)
    start, inputs = torch.nn.Linear(20, 3), torch.randn(30, 20)

    def moved():
        model = copy.deepcopy(start)
        descent = Descent(torch.device("cpu"), [torch.optim.SGD(model.parameters(), 1e5)])
        with gpu.mixed_precision(inputs.device):
            outputs = model(inputs).float()
        descent.step([{"loss": 1e-6 * outputs.square().mean()}])  # unscaled, fp16 would round it to 0
        return (model.weight - start.weight).detach()

    exact = moved()
    monkeypatch.setattr(gpu, "half_type", lambda _: half)
    assert 0 < (moved() - exact).norm() < 0.02 * exact.norm()


def test_image_runs_keep_full_precision_where_there_is_half(image_study, one_job, monkeypatch):
    """Mean Teacher learns from the small difference between two networks, which bfloat16 would blur."""
    runs = image_study.image_runs("mean_teacher", "include_pure")
    exact = image_study.collect(runs)["history"][0]
    monkeypatch.setattr(gpu, "half_type", lambda _: torch.bfloat16)
    assert image_study.collect(runs, again=True)["history"][0] == exact


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (9.02 GiB)")])
def test_running_out_of_memory_names_the_remedy(text_study, one_job, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(text_runs, "self_train", fail)
    with pytest.raises(FewlabelError, match="too little memory.*batch_size"):
        text_study.collect(text_study.text_runs("cest"))


def test_small_runs_share_each_gpu(monkeypatch):
    monkeypatch.setattr(sweep, "pick_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(sweep, "cores", lambda: 16)
    assert (sweep.default_jobs(small=True), sweep.default_jobs(small=False)) == (8, 2)


def test_mps_gets_plain_attention(tiny_encoder, monkeypatch):
    encoder = Encoder(EncoderSettings(tiny_encoder, "torch", 2))
    monkeypatch.setattr("fewlabel.encoders.encoder.pick_device", lambda: torch.device("mps"))
    assert encoder.top().model.config._attn_implementation == "eager"


@pytest.mark.parametrize(
    ("capability", "device", "said"), [((6, 1), "cpu", "too new for the Card"), ((8, 9), "cuda", "Card")]
)
def test_a_card_that_is_too_old_is_passed_over(monkeypatch, capability, device, said):
    monkeypatch.delenv("FEWLABEL_DEVICE")
    answers = {"is_available": True, "get_arch_list": ["sm_75", "sm_90a", "compute_120"]}
    for name, answer in (answers | {"get_device_capability": capability, "get_device_name": "Card"}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    assert devices.pick_device().type == device and said in devices.device_and_why()
