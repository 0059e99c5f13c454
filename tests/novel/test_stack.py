"""Seeds that are trained in one stack, beside the same seeds trained alone."""

import pytest
import torch

from fewlabel.errors import FewlabelError
from fewlabel.methods import IMAGE_METHODS
from fewlabel.novel.networks import network_a
from fewlabel.novel.settings import Settings
from fewlabel.novel.stack import Stack
from fewlabel.novel.stacked_loop import Member, fit_stack
from fewlabel.novel.training import Data
from fewlabel.runtime import resume
from fewlabel.runtime.devices import seeded

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
SHORT = {"epochs": 4, "steps_per_epoch": 0, "labelled_batch": 4, "unlabelled_batch": 9, "ramp_start": 1, "ramp_end": 3}


def start(device, scale=1.0):
    """In float64, so that rounding hides nothing. Neither batch size divides its number of images."""
    images = scale * torch.rand(41, 1, 28, 28).double()
    data = Data(images[:10], torch.randint(3, (10,)), images[10:], torch.rand(31).double())
    return network_a(3, 0.1).double().to(device), Data(*(each.to(device) for each in data))


def stacked(method, settings, device, scales=(1, 1, 1)):
    members = []
    for seed, scale in enumerate(scales):
        with seeded(seed):
            members.append(Member(IMAGE_METHODS[method], *start(device, scale), settings))
    return fit_stack(members)


def assert_same(first, second):
    torch.testing.assert_close(first[0].state_dict(), second[0].state_dict(), atol=1e-5, rtol=0)
    assert first[1] == [pytest.approx(epoch, rel=1e-4) for epoch in second[1]]


def test_each_network_reads_its_own_images():
    networks, images = [network_a(5, 0.2) for _ in range(3)], torch.rand(3, 4, 1, 28, 28)
    expected = torch.stack([each(own) for each, own in zip(networks, images, strict=True)])
    torch.testing.assert_close(Stack(networks)(images), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("pseudo_label", {}),
        ("pseudo_label", {"optimizer": "rmsprop", "lr": 1e-4, "first_epoch": 1, "steps_per_epoch": 3}),
        ("mean_teacher", {"a": 30, "eta": 0.8, "own_start": True, "mean_over_classes": True}),
        ("mean_teacher", {"optimizer": "adam", "lr": 1e-3, "a": 5}),
    ],
)
def test_a_stack_takes_each_seeds_own_steps(method, changes, device):
    settings = Settings(**SHORT | changes)
    for seed, result in enumerate(stacked(method, settings, device)):
        with seeded(seed):
            assert_same(result, IMAGE_METHODS[method](*start(device), settings))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["pseudo_label", "mean_teacher"])
def test_an_interrupted_stack_goes_on_to_the_same_result(method, device, tmp_path, monkeypatch):
    settings = Settings(**SHORT, optimizer="adam", lr=1e-3)
    monkeypatch.setattr(resume, "SAVE_EVERY", 0)
    with resume.saving_to(tmp_path / "checkpoint"):  # it is left as it was before the last epoch
        whole = stacked(method, settings, device)
    steps, step = [], torch.optim.Adam.step
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: steps.append(step(self)))
    with resume.saving_to(tmp_path / "checkpoint"):
        resumed = stacked(method, settings, device)
    assert_same(whole[1], resumed[1])
    assert len(steps) == 4 or device == "cuda"  # one epoch's. A replayed step does not pass through Python


def test_a_seed_that_diverges_leaves_the_others_alone():
    good, bad = (stacked("mean_teacher", Settings(**SHORT), "cpu", (1, scale)) for scale in (1, torch.inf))
    assert_same(good[0], bad[0])
    assert not torch.tensor(bad[1][1][0]["supervised"]).isfinite()


@pytest.fixture
def stacks_of_three(one_job, monkeypatch):
    monkeypatch.setattr("fewlabel.sweep.tasks.largest_stack", lambda: 3)


def stack_sizes(study, runs):
    return [study.store.read(run).get("stacked_seeds", 1) for run in study.store.bind_to_data(runs)]


@pytest.mark.parametrize("method", ["pseudo_label", "mean_teacher"])
def test_the_sweep_stores_the_same_runs_from_stacks(image_study, stacks_of_three, monkeypatch, method):
    runs = image_study.image_runs(method, "exclude,with_weights_raw", seeds=4, optimizer="sgd")
    together = image_study.collect(runs)
    assert stack_sizes(image_study, runs) == [2] * 8
    monkeypatch.setattr("fewlabel.sweep.tasks.largest_stack", lambda: 1)
    alone = image_study.collect(runs, again=True)
    assert stack_sizes(image_study, runs) == [1] * 8
    differing = ["seconds", "cpu_seconds", "history"]
    assert together.drop(columns=differing).equals(alone.drop(columns=differing))
    assert [each[-1] for each in together["history"]] == [
        pytest.approx(each[-1], rel=1e-3) for each in alone["history"]
    ]


@pytest.mark.parametrize("changes", [{"dropout": 0.5}, {"input_noise": 0.1}, {"scored_each_epoch": True}])
def test_other_runs_are_trained_alone(image_study, stacks_of_three, changes):
    runs = image_study.image_runs("mean_teacher", "include_pure", seeds=2, **changes)
    runs += image_study.image_runs("pi_model", "include_pure", seeds=2)
    image_study.collect(runs)
    assert stack_sizes(image_study, runs) == [1] * 4


def test_a_stacks_diverged_runs_are_recorded(image_study, stacks_of_three):
    runs = image_study.collect(
        image_study.image_runs("mean_teacher", "include_pure", seeds=2, optimizer="sgd", lr=1e30)
    )
    assert runs["status"].tolist() == ["diverged"] * 2


def test_a_stack_that_does_not_fit_names_the_remedy(image_study, stacks_of_three, monkeypatch):
    def fail(_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("fewlabel.runs.image.fit_stack", fail)
    with pytest.raises(FewlabelError, match="2 seeds at once.*--jobs 1"):
        image_study.collect(image_study.image_runs("mean_teacher", "include_pure", seeds=2))
