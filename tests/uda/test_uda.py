import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.errors import FewlabelError
from fewlabel.uda import augment, translate
from fewlabel.uda.training import UdaSettings, annealed_loss, annealing_threshold, consistency_loss, train_uda


def test_annealing_schedules():
    # Halfway, with four classes: 1/4 + 3/4 * (0.5, 1 - e^-2.5, e^-2.5, 1).
    found = [annealing_threshold(0.5, 4, name) for name in ("linear", "log", "exp", "none")]
    assert found == pytest.approx([0.625, 0.938436, 0.311564, 1], abs=1e-6)


def test_annealing_drops_the_texts_that_are_learnt():
    logits = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]).log().requires_grad_()
    loss = annealed_loss(logits, torch.zeros(3, dtype=torch.long), 0.7)
    assert loss.item() == pytest.approx(-(math.log(0.6) + math.log(0.2)) / 2)
    assert torch.autograd.grad(loss, logits)[0][0].abs().sum() == 0
    assert annealed_loss(logits, torch.zeros(3, dtype=torch.long), 0.1) == 0


def test_consistency_is_sharpened_masked_and_one_way():
    original = torch.tensor([[0.8, 0.2], [0.6, 0.4]]).log().requires_grad_()
    altered = torch.tensor([[0.7, 0.3], [0.1, 0.9]]).log().requires_grad_()
    loss = consistency_loss(original, altered, threshold=0.7, temperature=0.5)
    # At a temperature of 1/2, (0.8, 0.2) becomes (16/17, 1/17). The second text is masked, but counts in the mean.
    assert loss.item() == pytest.approx(-(16 * math.log(0.7) + math.log(0.3)) / 17 / 2)
    loss.backward()
    assert original.grad is None and altered.grad[0].abs().sum() > 0 == altered.grad[1].abs().sum()


def test_replacement_chances():
    # The gaps to the top score are 0, 2 and 4, with a mean of 2.
    assert augment.replacement_chances(np.array([5.0, 3, 1]), 0.7).tolist() == pytest.approx([0, 0.7, 1])
    assert augment.replacement_chances(np.array([2.0, 2]), 0.7).tolist() == [0, 0]


def test_keywords_stay_and_dull_words_go():
    texts = [f"the of key{number} and it" for number in range(400)]
    altered = [text.split() for text in augment.replace_dull_words(texts, 0.2)]
    assert [words[2] for words in altered] == [f"key{number}" for number in range(400)]
    assert np.mean([words[0] != "the" for words in altered]) == pytest.approx(0.25 * 3 / 4, abs=0.05)


@given(st.lists(st.text("ab É\n", max_size=12), min_size=1, max_size=5), st.floats(0, 1))
def test_replacement_keeps_the_lengths_and_repeats(texts, share):
    altered = augment.replace_dull_words(texts, share)
    assert [len(text.split()) for text in altered] == [len(text.split()) for text in texts]
    assert altered == augment.replace_dull_words(texts, share)


def test_back_translation_keeps_each_sentence_with_its_text(monkeypatch):
    """A stand-in translator marks each way."""

    class Batch(dict):
        def to(self, _):
            return self

    class Translator:
        device = "cpu"

        def __call__(self, prompts, **_):
            return Batch(input_ids=np.array(prompts)[:, None])

        def generate(self, input_ids, do_sample=False, **_):
            tasks = (prompt.split(": ", 1) for prompt in input_ids[:, 0])
            return [f"{task[-6:]}{'*' * do_sample}({text})" for task, text in tasks]

        def batch_decode(self, written, **_):
            return written

    monkeypatch.setattr(translate, "load_translator", lambda _: (Translator(), Translator()))
    assert translate.back_translate(["A long one. Hi!", "So"], "any") == [
        "nglish*(German(A long one.)) nglish*(German(Hi!))",
        "nglish*(German(So))",
    ]
    assert translate.back_translate(["So"], "any", samples_both=True) == ["nglish*(German*(So))"]


def test_a_missing_translator_is_named():
    with pytest.raises(FewlabelError, match="Cannot load the translator '/no/such/model'"):
        translate.back_translate(["Hello."], "/no/such/model")


def test_consistency_improves_on_the_labels_alone():
    def blobs(count):
        labels = torch.arange(count) % 3
        return Labelled(torch.randn(count, 48) + 0.8 * (torch.arange(48) % 3 == labels[:, None]) - 0.27, labels)

    def accuracy(weight):
        torch.manual_seed(0)
        known, pool, test, model = blobs(9), blobs(600).inputs, blobs(600), TextModel(Head(48, 3, Settings()))
        uda = UdaSettings(steps_per_round=15, consistency_weight=weight)
        train_uda(model, known, pool, pool + 0.5 * torch.randn_like(pool), Settings(), uda)
        return (model.read(test.inputs)[0].argmax(1) == test.labels).float().mean()

    assert accuracy(3) > accuracy(0) + 0.05


@pytest.mark.parametrize("dropout", [False, True])
def test_the_target_may_be_predicted_with_dropout(dropout):
    model, pool, modes = TextModel(Head(4, 2, Settings()), centre=False), torch.randn(8, 4), []
    model.register_forward_pre_hook(lambda *_: modes.append((torch.is_grad_enabled(), model.training)))
    uda = UdaSettings(rounds=1, steps_per_round=1, target_dropout=dropout)
    train_uda(model, Labelled(pool, torch.arange(8) % 2), pool, pool, Settings(), uda)
    assert modes == [(False, dropout), (True, True), (True, True)]


def test_a_run_reads_its_altered_copies(text_study, one_job):
    runs = [
        text_study.text_runs("uda", labels_per_class=20, steps_per_round=10, replaced_share=share)[0]
        for share in (0.1, 1)
    ]
    mild, harsh = text_study.collect(runs).itertuples()
    assert harsh.history[-1]["consistency_loss"] != mild.history[-1]["consistency_loss"]
