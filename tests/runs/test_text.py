import pandas as pd
import pytest
import torch

from fewlabel.errors import FewlabelError
from fewlabel.gallery.notebooks import find
from fewlabel.runs import text as text_runs
from fewlabel.study.study import Study

pytestmark = pytest.mark.usefixtures("one_job")


@pytest.fixture
def trained_weights(monkeypatch):
    """The weights that each run ends with."""
    seen, real = [], text_runs.self_train

    def spy(model, *arguments):
        history = real(model, *arguments)
        seen.append(torch.cat([weight.flatten() for weight in model.state_dict().values()]))
        return history

    monkeypatch.setattr(text_runs, "self_train", spy)
    return seen


@pytest.mark.parametrize("changes", [{}, {"trainable_layers": 1, "validation_per_class": 3, "warmup_steps": 5}])
def test_no_test_text_or_hidden_label_reaches_training(
    text_study, data, reviews, trained_weights, monkeypatch, changes
):
    (run,) = text_study.text_runs("cest", **changes)
    before = text_study.collect([run])

    reviews(60, seed=5).to_parquet(data / "text/sst2/test.parquet")
    real = text_runs.draw

    def spoil_hidden_labels(run):
        labels, labelled, validation, unlabelled = real(run)
        labels[unlabelled] = 1 - labels[unlabelled]
        return labels, labelled, validation, unlabelled

    monkeypatch.setattr(text_runs, "draw", spoil_hidden_labels)
    text_runs._teachers.clear()
    after = text_study.collect([run])
    assert torch.equal(*trained_weights)
    accuracies = [frame["history"][0][-1]["pseudo_label_accuracy"] for frame in (before, after)]
    assert sum(accuracies) == pytest.approx(100, abs=1e-3)  # the observer did see the change


def test_a_tuning_run_encodes_no_test_text(text_study, data, monkeypatch):
    from fewlabel.encoders.encoder import Encoder

    read, real = [], Encoder.states
    monkeypatch.setattr("fewlabel.runs.text_data._recent", {})
    monkeypatch.setattr(
        Encoder, "states", lambda self, texts, **options: read.extend(texts) or real(self, texts, **options)
    )
    text_study.collect(text_study.text_runs("cest", tuning=True))
    assert set(read) == set(pd.read_parquet(data / "text/sst2/train.parquet")["text"])


def test_a_seed_repeats_and_another_differs(text_study, trained_weights):
    text_study.seeds = [0, 1]
    for _ in range(2):
        text_study.collect(text_study.text_runs("cest"), again=True)
    assert torch.equal(trained_weights[0], trained_weights[2])
    assert not torch.equal(trained_weights[0], trained_weights[1])


def test_scoring_only_at_the_end_changes_nothing_else(text_study, trained_weights):
    runs = text_study.collect(text_study.text_runs("cest", iterations=2, scored_each_iteration=[True, False]))
    assert torch.equal(*trained_weights)
    often, once = runs["history"]
    assert often[-1] == once[-1] and runs["accuracy"].tolist() == [often[-1]["test_accuracy"]] * 2
    assert ["test_accuracy" in entry for entry in once] == [False, False, True]


def test_label_budgets_are_recorded(text_study):
    runs = text_study.collect(
        text_study.text_runs(["full", "supervised", "logistic_regression"], validation_per_class=4)
    )
    assert runs[["labelled", "validation_labels", "unlabelled"]].values.tolist() == [
        [112, 8, 0],
        [10, 8, 102],
        [10, 0, 110],
    ]
    assert runs["accuracy"][0] > 90


def test_the_paper_profile_is_the_paper():
    settings = Study("paper").text_runs("cest")[0].settings
    paper = {"encoder": "google-bert/bert-base-uncased", "trainable_layers": "all", "validation_per_class": 30}
    paper |= {
        "passes": 30,
        "scored": 8000,
        "selected_share": 0.25,
        "iterations": 30,
        "labelled_weight": 0,
        "pool_size": 0,
    }
    paper |= {"k": 2, "margin": 1, "lam": 0.75, "tau": 10, "batch_size": 32, "max_tokens": 256, "encoder_lr": 1e-5}
    assert {name: settings[name] for name in paper} == paper


def test_the_paper_profile_compares_what_the_authors_compare():
    study = Study("paper", seeds=1, datasets="sst2")
    full, alone, standard, cest = study.text_runs(["full", "supervised", "self_training", "cest"])
    assert [run.settings["mlm_epochs"] for run in (full, alone, standard, cest)] == [0, 0, 5, 5]
    assert not full.settings["step_per_pass"] and full.settings["teacher_epochs"] == 3
    draws = [[run.settings[name] for name in ("by_class", "replacement", "texts_return")] for run in (standard, cest)]
    assert draws == [[False, False, True], [True, True, False]]


def test_at_paper_each_figure_has_the_part_that_it_tests(checkout):
    needs = {each.name: each.needs({"profile": "paper"}) for each in find(checkout / "notebooks", ["cest"])}
    assert not any(run.read.get("equal_reliability") for run in needs["cest_figure3"])
    assert all(run.read["phce_trains"] for run in needs["cest_figure4"] if run.method.startswith("cest"))
    assert {run.settings["by_class"] for run in needs["cest_table2"] if run.method.startswith("cest")} == {True, False}


def test_too_few_examples_of_a_class(text_study):
    with pytest.raises(FewlabelError, match="'negative' has 60 examples, but 61"):
        text_study.collect(text_study.text_runs("cest", labels_per_class=61))
    with pytest.raises(FewlabelError, match="use up the whole pool"):
        text_study.collect(text_study.text_runs("cest", labels_per_class=60))


def test_a_recalled_teacher_gives_the_same_run_as_a_trained_one(text_study, monkeypatch):
    trained, real = [], text_runs.train_teacher
    monkeypatch.setattr(text_runs, "train_teacher", lambda *arguments: trained.append(1) or real(*arguments))
    changes = {"trainable_layers": 1, "pooling": "cls", "validation_per_class": 3}
    other, run = text_study.text_runs(["ust", "cest"], **changes)
    text_study.collect([other])
    recalled = text_study.collect([run]).iloc[0]
    text_runs._teachers.clear()
    assert text_study.collect([run], again=True)["history"][0] == recalled["history"] and len(trained) == 2


def test_the_history_has_balds_histogram_and_the_pools_accuracy(text_study):
    last = text_study.collect(text_study.text_runs("cest"))["history"][0][-1]
    assert sum(last["bald_right"]) + sum(last["bald_wrong"]) == 110 == 2 * last["selected"]
    assert last["guess_accuracy"] == pytest.approx(100 * sum(last["bald_right"]) / 110, abs=1e-3)


def test_the_students_encoder_has_a_rate_of_its_own(text_study, trained_weights):
    changes = {"trainable_layers": 1, "pooling": "cls", "encoder_lr": 0.01}
    for method, share in (("supervised", 1), ("cest", 0), ("cest", 0.2)):
        text_study.overrides["student_encoder_share"] = share
        text_study.collect(text_study.text_runs(method, **changes))
    teacher, still, moved = (weights[-5000:] for weights in trained_weights)
    assert torch.equal(teacher, still) and not torch.equal(teacher, moved)
