"""Further pre-training, against transformers' own loss and as a run uses it."""

from itertools import islice

import pandas as pd
import pytest
import torch
import transformers

from fewlabel.cest.pretraining import NOT_MASKED, batches_of, masked, masked_loss
from fewlabel.report.provenance import budget_and_machine
from fewlabel.runs import pretrained, text_data
from fewlabel.runtime.sequences import Sequences
from fewlabel.training.descent import Descent

pytestmark = pytest.mark.usefixtures("one_job")
SHORT = {"mlm_steps": 30, "mlm_batch_tokens": 128, "mlm_lr": 0.01, "trainable_layers": 1, "pooling": "cls"}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    pretrained._latest.clear()
    text_data._recent.clear()


def rows_of(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer, Sequences.of([torch.tensor(ids) for ids in tokenizer(list(texts))["input_ids"]])


@pytest.mark.parametrize(
    ("architecture", "is_cpu"),
    [("bert", True), ("bert", False), ("roberta", True), ("roberta", False), ("distilbert", True)],
)
def test_the_loss_and_its_gradients_are_those_of_transformers(make_encoder, reviews, as_a_gpu, architecture, is_cpu):
    if not is_cpu:
        as_a_gpu()
    folder = make_encoder(architecture)
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()
    tokenizer, batch = rows_of(folder, reviews(6)["text"])
    inputs, targets = masked(batch, tokenizer, 0.4)
    input_ids, mask = inputs.padded(torch.device("cpu"), 0)
    labels = torch.full_like(input_ids, NOT_MASKED).masked_scatter(mask, targets)
    theirs = model(input_ids=input_ids, attention_mask=mask.long(), labels=labels).loss
    ours = masked_loss(model, inputs, targets)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    for mine, plain in zip(
        *(torch.autograd.grad(loss, list(model.parameters())) for loss in (ours, theirs)), strict=True
    ):
        assert torch.allclose(mine, plain, atol=1e-5)


def test_masking_hides_its_share_of_the_words_and_no_special_token(tiny_encoder, reviews):
    tokenizer, batch = rows_of(tiny_encoder, reviews(400)["text"])
    before = torch.cat(batch.items)
    inputs, targets = masked(batch, tokenizer, 0.3)
    is_word, is_hidden = before > 4, targets != NOT_MASKED
    assert is_hidden[is_word].float().mean() == pytest.approx(0.3, abs=0.02) and not is_hidden[~is_word].any()
    assert torch.equal(targets[is_hidden], before[is_hidden]) and torch.equal(torch.cat(batch.items), before)
    assert (torch.cat(inputs.items)[is_hidden] == tokenizer.mask_token_id).float().mean() == pytest.approx(
        0.8, abs=0.04
    )


def test_batches_fit_their_tokens_and_go_through_the_rows():
    rows = [torch.full((length,), length) for length in range(1, 12)]
    batches = list(islice(batches_of(rows, 10), 20))
    assert all(sum(map(len, batch.items)) <= 10 or len(batch) == 1 for batch in batches)
    assert sorted([len(row) for batch in batches for row in batch.items][:11]) == list(range(1, 12))


def test_it_trains_all_layers_once_and_leaves_the_baselines_plain(text_study, monkeypatch):
    calls, real = [], pretrained.pretrain
    monkeypatch.setattr(pretrained, "pretrain", lambda *arguments: calls.append(1) or real(*arguments))
    text_study.seeds, methods = [0, 1], ["supervised", "full", "pretrained", "cest", "uda"]
    asked = text_study.text_runs(methods, rounds=1, steps_per_round=2, **SHORT)
    runs = text_study.collect(asked).set_index("method")
    assert len(calls) == 1 and runs.loc[methods[:2], "pretrained_weights"].isna().all()
    assert runs.loc[methods[2:], "pretrained_weights"].nunique(dropna=False) == 1
    cest, teacher, plain = (runs.loc[method].iloc[0] for method in ("cest", "pretrained", "supervised"))
    assert cest["mlm_losses"][-1] < cest["mlm_losses"][0] and 30 * 115 < cest["pretraining_tokens"] <= 30 * 128
    assert cest["history"][0] == teacher["history"][0] != plain["history"][0]
    assert asked[0].key == text_study.text_runs("supervised", trainable_layers=1, pooling="cls")[0].key

    first, last = text_study.store.bind_to_data([asked[0], asked[-1]])
    changes = text_data.pretrained_of(last).tuning.changes
    assert all(changes[f"encoder.layer.{layer}.output.dense.weight"].any() for layer in range(3))
    assert not torch.allclose(*(text_data.states_of(run, "test").inputs.items[0] for run in (first, last)), atol=1e-3)


def test_a_caption_says_if_runs_of_one_seed_start_from_different_weights(text_study):
    text_study.seeds = [0, 1]
    runs = text_study.collect(text_study.text_runs(["supervised", "pretrained", "cest"], **SHORT))

    def is_flagged(rows, **changed):
        elsewhere = runs.query(rows).assign(pretrained_weights="another machine's", **changed)
        return "different weights" in budget_and_machine(pd.concat([runs.query(f"not ({rows})"), elsewhere]))

    assert "different weights" not in budget_and_machine(runs)
    assert is_flagged("method == 'cest'")
    assert not is_flagged("seed == 1 and method != 'supervised'")
    for other in ({"mlm_share": 0.2}, {"prefix": "query: "}, {"kept_tokens": "start"}, {"encoder_files": "edited"}):
        assert not is_flagged("method == 'cest'", **other)


@pytest.mark.parametrize("block", [0, 16])
def test_it_reads_the_pool_alone_and_in_blocks_its_whole_texts(text_study, data, monkeypatch, tiny_encoder, block):
    seen, real = [], pretrained.pretrain
    monkeypatch.setattr(pretrained, "pretrain", lambda *arguments: seen.extend(arguments[2]) or real(*arguments))
    text_study.collect(text_study.text_runs("pretrained", mlm_steps=1, mlm_block=block, max_tokens=8))
    _, pool = rows_of(tiny_encoder, pd.read_parquet(data / "text/sst2/train.parquet")["text"])
    whole = sum(map(len, pool.items))
    assert [len(row) for row in seen] == ([16] * (whole // 16) if block else [8] * len(pool))


@pytest.mark.parametrize(("scored_on", "texts"), [("test", 120), ("held_out", 100)])
def test_it_may_read_all_training_texts_but_none_that_is_scored(text_study, monkeypatch, scored_on, texts):
    seen, real = [], pretrained.pretrain
    monkeypatch.setattr(pretrained, "pretrain", lambda *arguments: seen.append(len(arguments[2])) or real(*arguments))
    sizes = {"mlm_steps": 1, "pool_size": 40, "test_size": 20, "scored_on": scored_on}
    runs = text_study.text_runs("pretrained", mlm_texts=["pool", "all"], **sizes)
    text_study.collect(runs)
    assert sorted(seen) == [40, texts]
    assert bool({*text_data.rows_of(runs[1], "pretraining")} & {*text_data.rows_of(runs[1], "held_out")}) == (
        texts == 120
    )


def test_it_says_its_cost_and_goes_on_after_an_interruption_to_the_same_weights(
    text_study, tmp_path, monkeypatch, capsys
):
    runs = text_study.text_runs("pretrained", **SHORT)
    monkeypatch.setattr("fewlabel.training.resume.SAVE_EVERY", 0)
    monkeypatch.setattr("fewlabel.sweep.estimate.measure", lambda *_: {1: 10})
    whole = text_study.collect(runs)["pretrained_weights"][0]
    assert "further pre-training" in capsys.readouterr().out

    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "another"))
    pretrained._latest.clear()
    steps, real = [], Descent.step

    def step(self, parts):
        steps.extend([1] if self.clip else [])  # only pre-training clips
        if len(steps) == 28:
            steps.append(1)
            raise KeyboardInterrupt
        return real(self, parts)

    monkeypatch.setattr(Descent, "step", step)
    with pytest.raises(KeyboardInterrupt):
        text_study.collect(runs, again=True)
    assert text_study.collect(runs, again=True)["pretrained_weights"][0] == whole and len(steps) == 29 + 5
