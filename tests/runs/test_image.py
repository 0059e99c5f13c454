import numpy as np
import pytest
import torch

from fewlabel.data import sources
from fewlabel.data.splits import split_images
from fewlabel.novel.mean_teacher import gaussian_ramp
from fewlabel.novel.pseudo_label import linear_ramp
from fewlabel.study.profile import OURS, read_profile
from fewlabel.study.study import Study
from fewlabel.training import loop

pytestmark = pytest.mark.usefixtures("one_job")


@pytest.mark.parametrize("pool_size", [0, 40])
def test_novel_images_are_only_in_the_dirty_pool(data, pool_size):
    images = sources.load("mnist")
    split = split_images(images, labels=10, pool_size=pool_size, validation_size=50, seed=3)
    for rows in (split.labelled, split.pure, split.validation):
        assert set(images.train_labels[rows]) == {0, 1, 2, 3, 4}
    assert set(images.test_labels[split.test]) == {0, 1, 2, 3, 4}
    assert set(images.train_labels[split.novel]) == {5, 6, 7, 8, 9}
    assert np.bincount(images.train_labels[split.labelled]).tolist() == [2] * 5
    everything = np.concatenate([split.labelled, split.dirty, split.validation])
    assert len(set(everything)) == len(everything) == (10 + 80 + 25 if pool_size else 375)


@pytest.fixture
def given_to_methods(monkeypatch):
    seen, real = [], loop.fit

    def spy(method, model, data, *rest):
        seen.append((torch.cat([weight.detach().flatten() for weight in model.parameters()]), data))
        return real(method, model, data, *rest)

    monkeypatch.setattr(loop, "fit", spy)
    return seen


@pytest.mark.parametrize("algorithm", ["pseudo_label", "mean_teacher"])
def test_scenarios_share_labels_first_weights_known_pool_and_steps(image_study, given_to_methods, algorithm):
    steps = [image_study.collect([run])["steps"][0] for run in image_study.image_runs(algorithm)]
    assert steps == [6] * 5
    (start, exclude), (_, pure), (_, dirty), (_, raw), (_, vae) = given_to_methods
    for weights, each in given_to_methods:
        assert torch.equal(weights, start) and torch.equal(each.labelled, exclude.labelled)
    assert len(dirty.unlabelled) > len(pure.unlabelled) and (dirty.weights == 1).all()
    for each in (dirty, raw, vae):
        assert torch.equal(each.unlabelled[: len(pure.unlabelled)], pure.unlabelled)
    assert raw.weights[: len(pure.unlabelled)].min() > raw.weights[len(pure.unlabelled) :].max()
    assert not torch.equal(raw.weights, vae.weights)


def test_the_constant_weight_is_the_mean(image_study, given_to_methods):
    for constant in (False, True):
        image_study.collect(image_study.image_runs("pseudo_label", "with_weights_raw", constant_weight=constant))
    (_, real), (_, control) = given_to_methods
    assert control.weights.unique().tolist() == [real.weights.mean().item()]


@pytest.mark.parametrize(("equal", "expected"), [(False, [3, 12, 21]), (True, [12, 12, 12])])
def test_the_authors_schedule_and_its_switch(image_study, equal, expected):
    runs = image_study.image_runs(
        "pseudo_label", "exclude,include_pure,include_dirty", steps_per_epoch=0, equal_steps=equal
    )
    assert image_study.collect(runs)["steps"].tolist() == expected  # 10 labels; pools of 165 and 340; 3 epochs


@pytest.mark.parametrize("profile", OURS)
def test_the_unlabelled_loss_reaches_its_full_weight(profile):
    for run in Study(profile, seeds=1).image_runs("pseudo_label", "include_pure"):
        s = run.settings
        assert linear_ramp(s["epochs"] - 1, s["a"], s["ramp_start"], s["ramp_end"]) == s["a"] > 0
    for run in Study(profile, seeds=1).image_runs("mean_teacher", "include_pure"):
        s = run.settings  # the authors' MNIST ramp ends with the run, at 0.998
        assert gaussian_ramp(s["epochs"] - 1 + s["first_epoch"], s["a"], s["ramp_end"]) > 0.99 * s["a"]


@pytest.mark.parametrize("profile", ["laptop", "night", "paper"])
def test_mean_teacher_follows_the_supplement(profile):
    runs = Study(profile, seeds=1).image_runs("mean_teacher", "include_pure")
    assert [run.settings["a"] for run in runs] == [5, 50, 100] and runs[0].settings["lr"] == 0.3
    recipe = {"standardise": False, "own_start": True, "mean_over_classes": True, "input_noise": 0, "epochs": 50}
    assert all(run.pick(*recipe) == recipe for run in runs)


def test_a_mixed_pool_keeps_its_size(image_study, given_to_methods):
    for share in (0, 0.25, 1):
        mixed = {"mixed_pool": True, "novel_share": share, "pool_images": 40}
        image_study.collect(image_study.image_runs("fixmatch", "include_dirty", **mixed))
        rows = given_to_methods[-1][1].unlabelled[:, 0, :, 0].argmax(1)  # the bright row gives the class away
        assert len(rows) == 40 and (rows >= 14).sum() == 40 * share


@pytest.mark.parametrize("algorithm", ["pseudo_label", "mean_teacher"])
@pytest.mark.parametrize("dataset", read_profile("laptop").images)
def test_a_short_runs_baseline_differs_only_by_its_pool(algorithm, dataset):
    exclude, pure = Study(seeds=1, datasets=dataset).image_runs(algorithm, "exclude,include_pure")
    changed = {name for name, value in exclude.settings.items() if pure.settings[name] != value}
    assert changed - {"algorithm"} == {"scenario", "a"}


def test_a_diverged_run_is_recorded(image_study, record_of):
    (row,) = image_study.collect(
        image_study.image_runs("pseudo_label", "exclude", optimizer="sgd", lr=1e20)
    ).itertuples()
    assert row.status == "diverged" and np.isnan(row.accuracy)
    assert '"status": "diverged"' in record_of(image_study, row.key).read_text()


def test_student_and_teacher_are_both_scored_and_noise_reaches_the_loss(image_study):
    shared = {"scenarios": "include_pure", "steps_per_epoch": 6, "eta": 0.99, "lr": 0.0005, "own_start": False}
    runs = image_study.image_runs("mean_teacher", scored_network="teacher", **shared)
    runs += image_study.image_runs("mean_teacher", scored_network="student", **shared)
    teacher, student = image_study.collect(runs).itertuples()
    assert teacher.accuracy == student.teacher_accuracy != student.accuracy == teacher.student_accuracy
    for noise in ({"input_noise": 0.3}, {"dropout": 0.5}, {}):  # with eta = 0 the teacher is the student
        (history,) = image_study.collect(image_study.image_runs("mean_teacher", "include_pure", eta=0, **noise))[
            "history"
        ]
        assert (history[-1]["unsupervised"] > 1e-9) == bool(noise)
