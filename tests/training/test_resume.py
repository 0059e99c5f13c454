"""A long run that is stopped goes on from its checkpoint, to the same record."""

import time

import pytest
import torch

from fewlabel.runs import text as text_runs
from fewlabel.training.descent import Descent
from fewlabel.training.resume import DEADLINE, checkpoint_of, resumable, saving_to

pytestmark = pytest.mark.usefixtures("one_job")


@pytest.fixture
def steps(monkeypatch):
    """Every run counts as long. Gradient steps are counted, and the one numbered `fatal` is interrupted."""
    count, real = {"taken": 0, "fatal": None}, Descent.step

    def step(*arguments):
        count["taken"] += 1
        if count["taken"] == count["fatal"]:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Descent, "step", step)
    monkeypatch.setattr("fewlabel.training.resume.SAVE_EVERY", 0)
    return count


def stop_near_the_end(study, runs, steps):
    """Returns the uninterrupted run's row, and its number of steps."""
    whole = study.collect(runs).iloc[0]
    next(study.store.folder.glob(f"runs/*/*-{whole['key']}.json")).unlink()
    text_runs._teachers.clear()  # or the first teacher's steps would be saved
    total = steps["taken"]
    steps.update(taken=0, fatal=total)
    with pytest.raises(KeyboardInterrupt):
        study.collect(runs)
    steps.update(taken=0, fatal=None)
    return whole, total


CASES = {
    "pseudo_label": lambda _, images: (images, images.image_runs("pseudo_label", "include_dirty", epochs=5)),
    "mean_teacher": lambda _, images: (images, images.image_runs("mean_teacher", "include_dirty", epochs=5, eta=0.9)),
    "openmatch": lambda _, images: (images, images.image_runs("openmatch", "include_dirty", epochs=5)),
    **{
        name: lambda _, images, name=name: (images, images.image_runs(name, "include_dirty", epochs=5))
        for name in ("flexmatch", "freematch", "softmatch")
    },
    "cest": lambda texts, _: (
        texts,
        texts.text_runs(
            "cest", trainable_layers=1, validation_per_class=3, iterations=3, teacher_steps=4, teacher_epochs=0
        ),
    ),
    "uda": lambda texts, _: (texts, texts.text_runs("uda", validation_per_class=3, rounds=3, steps_per_round=4)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_ends_the_same(text_study, image_study, steps, case):
    study, runs = CASES[case](text_study, image_study)
    whole, total = stop_near_the_end(study, runs, steps)
    resumed = study.collect(runs).iloc[0]
    assert 0 < steps["taken"] < total / 2
    assert (resumed["history"], resumed["accuracy"]) == (whole["history"], whole["accuracy"])
    assert not checkpoint_of(whole["key"], torch.device("cpu")).exists()


def test_a_damaged_checkpoint_starts_the_run_again(image_study, steps):
    study, runs = CASES["pseudo_label"](None, image_study)
    whole, total = stop_near_the_end(study, runs, steps)
    path = checkpoint_of(whole["key"], torch.device("cpu"))
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    with pytest.warns(UserWarning, match="checkpoint .* is damaged"):
        assert study.collect(runs)["history"][0] == whole["history"]
    assert steps["taken"] == total


def test_a_checkpoint_from_another_kind_of_device_is_not_loaded(image_study, steps, monkeypatch):
    study, runs = CASES["pseudo_label"](None, image_study)
    _, total = stop_near_the_end(study, runs, steps)
    for module in ("runtime.gpu", "training.resume"):  # as on an older GPU, whose loss scale a CPU's checkpoint lacks
        monkeypatch.setattr(f"fewlabel.{module}.half_type", lambda _: torch.float16)
    assert study.collect(runs)["status"][0] == "finished" and steps["taken"] == total


@pytest.mark.parametrize(("seconds_left", "saves"), [(5, True), (50, False)])
def test_a_loop_saves_itself_just_before_a_deadline(tmp_path, monkeypatch, seconds_left, saves):
    monkeypatch.setenv(DEADLINE, str(time.time() + seconds_left))
    with saving_to(tmp_path / "checkpoint"):
        list(resumable(range(2), []))
    assert (tmp_path / "checkpoint").exists() == saves
