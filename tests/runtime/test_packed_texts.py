"""A GPU's way with texts, computed on the CPU in float64, beside transformers' padded batches of the usual size."""

import copy

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils import parameters_to_vector

from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.pretraining import Pretraining, pretrain
from fewlabel.cest.settings import Settings
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.layers import Top, tokens_at_once
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.encoders.unpadded import UnpaddedTop
from fewlabel.runtime.sequences import Sequences, fill_rows, packing
from fewlabel.study.recipes import RELEASED
from fewlabel.uda.training import UdaSettings, train_uda

CPU = torch.device("cpu")
A_TOKEN = 100 * 32 * 3  # the bytes that one takes in the tiny encoder
SMALL = {"teacher_steps": 4, "teacher_epochs": 0, "iterations": 2, "student_epochs": 2, "passes": 2, "batch_size": 4}
SMALL |= {"check_every": 1, "first_check": 0, "encoder_lr": 1e-3, "input_dropout": 0, "hidden_dropout": 0}


def test_rows_by_hand():
    """Three rows of 8: the texts of 7 and 1 tokens, those of 5 and 3, and that of 2."""
    assert fill_rows([3, 7, 2, 5, 1], 8) == ([13, 0, 16, 8, 7], 3)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=40))
def test_each_token_has_a_slot_of_its_own_and_attends_to_its_text_alone(lengths):
    texts = Sequences.of([torch.full((length,), text) for text, length in enumerate(lengths)])
    (owners, mask), packed = texts.padded(CPU, -1), packing(texts.lengths, CPU)
    assert torch.equal(packed.sources[packed.slots[mask]], mask.flatten().nonzero()[:, 0])
    by_slot = torch.full_like(packed.sources, -1).index_put((packed.slots[mask],), owners[mask])
    rows = by_slot.view(len(packed.attends), 1, -1)
    assert torch.equal(packed.attends, rows[..., None] == rows[..., None, :]) and rows.shape[2] in (32, 64, 96)
    assert [(rows == text).any(2).sum() for text in range(len(lengths))] == [1] * len(lengths)


def test_picking_rows_copies_no_token():
    texts = Sequences.of([torch.tensor([1, 2]), torch.tensor([3]), torch.tensor([4, 5, 6])])
    picked = texts[torch.tensor([2, 1, 2])]
    assert picked.values is texts.values and picked.padded(CPU, 0, 4)[0].tolist() == [
        [4, 5, 6, 0],
        [3, 0, 0, 0],
        [4, 5, 6, 0],
    ]


@pytest.fixture
def problem(make_encoder, reviews, monkeypatch):
    """Makes our model, its twin in plain transformers, and 60 labelled texts. Nothing is dropped out."""
    monkeypatch.setattr("fewlabel.runtime.cpu.Dropout.forward", lambda _, values: values)

    def make(settings, architecture="bert", layers="all", pooling="mean"):
        folder = make_encoder(
            architecture, hidden_dropout_prob=0, attention_probs_dropout_prob=0, initializer_range=0.2
        )
        encoder, rows = Encoder(EncoderSettings(folder, "torch", layers, 16, pooling)), reviews(60)
        texts, head = encoder.states(list(rows["text"])), Head(32, 2, settings)
        texts = Sequences.joined(texts.values.double(), texts.lengths) if encoder.cut else texts
        plain = Top(encoder.model(), encoder.cut, pooling, 16 if pooling == "padded_mean" else 0)
        models = [TextModel(copy.deepcopy(head), body).double() for body in (encoder.top(), plain)]
        return *models, Labelled(texts, torch.tensor(rows["label"]))

    return make


def part(known, start, end):
    return Labelled(known.inputs[torch.arange(start, end)], known.labels[start:end])


def assert_same(histories, models, texts):
    for ours, plain in zip(*histories, strict=True):
        assert ours == pytest.approx(plain, abs=1e-9)
    assert torch.allclose(*(model.read(texts)[1] for model in models), atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("architecture", "layers", "pooling", "recipe"),
    [
        ("bert", "all", "mean", {"warmup_steps": 3}),
        ("roberta", "all", "cls", {}),
        ("bert", 2, "mean", {"variance_weights": True}),
        ("bert", "all", "mean", RELEASED | {"labelled_weight": 0}),
        ("bert", "all", "padded_mean", RELEASED | {"patience": 1}),
    ],
)
def test_a_whole_run_is_the_same(problem, as_a_gpu, architecture, layers, pooling, recipe):
    settings = Settings.of(recipe | SMALL | {"scored": 30})
    ours, plain, known = problem(settings, architecture, layers, pooling)
    start, pool = plain.read(known.inputs)[1], part(known, 20, 60).inputs

    def train(model):
        torch.manual_seed(0)
        return self_train(model, part(known, 0, 10), pool, settings, part(known, 10, 20))

    expected = train(plain)
    as_a_gpu(memory=300 * A_TOKEN)  # so that scoring takes several blocks, and a pass holds several batches
    assert_same([train(ours), expected], [ours, plain], known.inputs)
    assert (ours.read(known.inputs)[1] - start).abs().mean() > 0.01


def test_uda_in_parts_is_the_same(problem, as_a_gpu):
    settings, uda = Settings(**SMALL), UdaSettings(rounds=2, steps_per_round=2, unlabelled_ratio=5, confidence=0)
    ours, plain, known = problem(settings)
    pool, altered = part(known, 20, 40).inputs, part(known, 40, 60).inputs

    def train(model):
        torch.manual_seed(0)
        return train_uda(model, part(known, 0, 10), pool, altered, settings, uda, part(known, 10, 20))

    expected = train(plain)
    as_a_gpu(memory=80 * A_TOKEN)
    assert ours.texts_in_a_pass(altered) < 10
    assert_same([train(ours), expected], [ours, plain], known.inputs)


def test_pretraining_is_the_same(tiny_encoder, reviews, as_a_gpu):
    encoder = Encoder(EncoderSettings(tiny_encoder, "torch", "all"))
    rows, settings = encoder.tokens(list(reviews(30)["text"])).items, Pretraining(5, mlm_batch_tokens=90, mlm_lr=0.01)

    def train():
        model = encoder.model(transformers.AutoModelForMaskedLM).double()
        torch.manual_seed(0)
        return pretrain(model, encoder.tokenizer, rows, settings)[0], parameters_to_vector(model.parameters())

    expected_losses, expected_weights = train()
    as_a_gpu()
    losses, weights = train()
    assert losses == pytest.approx(expected_losses, abs=1e-9) and torch.allclose(weights, expected_weights, atol=1e-9)


def test_a_step_for_a_whole_pass_reads_many_batches_at_once(problem, as_a_gpu):
    settings = Settings.of(RELEASED | SMALL | {"teacher_steps": 1, "iterations": 0})
    (model, _, known), sizes = problem(settings), []
    model.centre.mean += 1
    model.body.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    as_a_gpu()
    self_train(model, known, known.inputs, settings)
    assert sizes == [60]


def test_packed_attention_drops_out_like_transformers(make_encoder, reviews, as_a_gpu):
    folder = make_encoder(hidden_dropout_prob=0, attention_probs_dropout_prob=0.5, initializer_range=0.2)
    encoder = Encoder(EncoderSettings(folder, "torch", "all", pooling="mean"))
    texts = encoder.tokens(list(reviews(2)["text"]))[torch.arange(2).repeat_interleave(1000)]
    as_a_gpu()
    with torch.no_grad():
        ours, plain = (top.train()(texts).view(2, 1000, -1) for top in (encoder.top(), Top(encoder.model(), 0, "mean")))
    assert ours.std(1).mean() > 0.1
    assert (ours.mean(1) - plain.mean(1)).abs().mean() < 0.02 > (ours.std(1) - plain.std(1)).abs().mean()


def test_a_pass_of_bert_base_fits_a_card_of_16_gb(as_a_gpu):
    """It counts the bytes that one layer keeps for the way back, in mixed precision and with dropout."""
    as_a_gpu(memory=16e9)
    layer = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, vocab_size=9))
    top, kept = UnpaddedTop(layer, 0, "mean").train(), {}
    for module in top.modules():
        if isinstance(getattr(module, "dropout", None), torch.nn.Dropout):  # a GPU's fused attention keeps no mask
            module.dropout = torch.nn.Dropout(0.0 if hasattr(module, "query") else 0.1)

    def note(saved):
        kept[saved.untyped_storage().data_ptr()] = saved.untyped_storage()
        return saved

    def kept_bytes(texts):
        kept.clear()
        with torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved), torch.autocast("cpu", torch.bfloat16):
            top(Sequences.of([torch.ones(32, dtype=torch.long)] * texts))
        return sum(each.nbytes() for each in kept.values())

    a_token = 12 * (kept_bytes(2) - kept_bytes(1)) / 32
    weights = 9 * 440e6  # with their gradients, AdamW's two moments, their half-precision copy and three checkpoints
    assert 4e9 < a_token * tokens_at_once(transformers.BertConfig(), CPU) < 14e9 - weights
