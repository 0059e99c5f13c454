"""Seeds that are trained in one stack, beside the same seeds trained alone."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from fewlabel.errors import FewlabelError
from fewlabel.interface.flat import Settings, configured
from fewlabel.later.networks import perturbed
from fewlabel.methods import IMAGE_METHODS, FixMatch, MeanTeacher, contrastive_loss
from fewlabel.novel.networks import network_a, network_b
from fewlabel.runtime.devices import seeded
from fewlabel.study.own import ImageMethod
from fewlabel.training import loop, products, resume, stack
from fewlabel.training.data import Data, drawn_rows
from fewlabel.training.stack import Member, fit_stack

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
SHORT = {"epochs": 3, "steps_per_epoch": 0, "labelled_batch": 4, "unlabelled_batch": 9, "ramp_start": 1, "ramp_end": 2}
NETWORKS = {"A": (partial(network_a, width=0.1), (1, 28, 28)), "B": (partial(network_b, width=0.06), (3, 32, 32))}
NETWORKS["noisy"] = lambda outputs: perturbed(network_a(outputs, 0.1), 0.1, 0.3), (1, 28, 28)
NETWORKS["other"] = (
    lambda outputs: nn.Sequential(
        *(nn.Conv2d(2, 4, (3, 2), 2, (1, 0), bias=False), nn.BatchNorm2d(4), nn.Tanh()),
        *(nn.Conv2d(4, 4, 2), nn.MaxPool2d(2), nn.Conv2d(4, 2, 1, groups=2), nn.Flatten(), nn.Linear(8, outputs)),
    ),
    (2, 11, 12),
)


@pytest.fixture(autouse=True)
def no_seed_by_seed_fallback(monkeypatch):
    """For an operation that it cannot batch, vmap would loop over the seeds. Even short epochs are replayed."""
    monkeypatch.setattr(stack, "STEPS_WORTH_A_GRAPH", 1)
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


def start(method, device="cpu", network="A", scale=1.0):
    """In float64, so that rounding hides nothing. Neither batch size divides its number of images."""
    make, shape = NETWORKS[network]
    images = scale * torch.rand(27, *shape).double()
    data = Data(images[:10], torch.randint(3, (10,)), images[10:], torch.rand(17).double())
    return make(3 * method.outputs_a_class).double().to(device), Data(*(each.to(device) for each in data))


def stacked(name, settings, device, scales=(1, 1, 1)):
    members, method = [], configured(IMAGE_METHODS[name], settings)
    for seed, scale in enumerate(scales):
        with seeded(seed):
            members.append(Member(method, *start(method, device, scale=scale), settings))
    return fit_stack(members, replay=True)


def assert_same(first, second, within=1e-5):
    torch.testing.assert_close(first[0].state_dict(), second[0].state_dict(), atol=within, rtol=0)
    assert first[1] == [pytest.approx(epoch, rel=1e-4) for epoch in second[1]]


@pytest.fixture
def same_draws(monkeypatch):
    """Trains a method on two seeds, in a stack and then alone. Every seed gets the same views, noise and dropout."""

    def own_rows(data, settings, generator=None):
        return drawn_rows(data, settings, torch.Generator().manual_seed(int(1e6 * data.weights[0])))

    monkeypatch.setattr(stack, "RANDOMNESS", "same")
    monkeypatch.setattr(stack, "drawn_rows", own_rows)
    monkeypatch.setattr(loop, "drawn_rows", own_rows)

    def train(method, network, **changes):
        settings = Settings(**SHORT | {"confidence": 0.3, "lr": 0.3} | changes)
        method, starts = configured(method, settings), []
        for seed in range(2):
            with seeded(seed):
                starts.append(start(method, network=network))
        with seeded(9):
            together = fit_stack([Member(*copy.deepcopy((method, *each)), settings) for each in starts])
        for result, each in zip(together, starts, strict=True):
            with seeded(9):
                assert_same(result, loop.fit(copy.deepcopy(method), *each, settings), within=1e-10)
        return together

    return train


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", IMAGE_METHODS)
def test_every_method_on_any_network_equals_its_single_runs(same_draws, name, network):
    (_, first), (_, second) = same_draws(IMAGE_METHODS[name], network, caution=0.5)
    assert 0 != first[-1]["unsupervised"] != second[-1]["unsupervised"]


def test_an_edit_to_a_methods_loss_reaches_its_stack(same_draws, monkeypatch):
    before = same_draws(MeanTeacher(), "A")[0][1][-1]["unsupervised"]
    monkeypatch.setattr("fewlabel.novel.mean_teacher.consistency_loss", lambda student, *_: student.square().mean())
    assert same_draws(MeanTeacher(), "A")[0][1][-1]["unsupervised"] > 2 * before


class Mine(FixMatch):
    """It keeps a number that becomes a tensor, a counter, and a module."""

    threshold, updates = 0.2, 0

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(50, 4)

    def mask(self, batch):
        self.threshold = 0.9 * self.threshold + 0.1 * batch.probabilities.amax(1).mean()
        return batch.probabilities.amax(1) >= self.threshold

    def unlabelled_loss(self, batch):
        self.note(updates=self.updates, head=self.head.weight.sum())
        term = contrastive_loss(self.head(batch.features), batch.probabilities.argmax(1), weights=batch.weights)
        return super().unlabelled_loss(batch) + term

    def after_step(self, steps):
        self.updates += steps % 2


def test_a_readers_method_is_stacked_with_its_state_and_its_modules(same_draws):
    history = same_draws(Mine(), "A")[0][1]
    assert [entry["updates"] for entry in history] == [0.5, 1.5, 2.5] and history[0]["head"] != history[-1]["head"]


@pytest.mark.parametrize("name", list(IMAGE_METHODS)[2:])
def test_seeds_have_views_of_their_own(name):
    settings = Settings(**SHORT, confidence=0)
    method = configured(IMAGE_METHODS[name], settings)
    members = []
    for _ in range(2):
        with seeded(0):
            members.append(Member(method, *start(method), settings))
    first, second = fit_stack(members)
    assert first[1][0]["unsupervised"] != second[1][0]["unsupervised"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("pseudo_label", {}),
        ("pseudo_label", {"optimizer": "rmsprop", "lr": 1e-4, "first_epoch": 1, "steps_per_epoch": 3}),
        ("mean_teacher", {"a": 30, "eta": 0.8, "own_start": True, "mean_over_classes": True}),
        ("mean_teacher", {"optimizer": "adam", "lr": 1e-3, "a": 5, "steps_per_epoch": 6}),
    ],
)
def test_a_replayed_stack_takes_each_seeds_own_steps(name, changes, device):
    settings = Settings(**SHORT | changes)
    method = configured(IMAGE_METHODS[name], settings)
    for seed, result in enumerate(stacked(name, settings, device)):
        with seeded(seed):
            assert_same(result, loop.fit(method, *start(method, device), settings))


class Kernels(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, step, types, args=(), kwargs=None):
        is_view = step.is_view or "_unsafe_view" in str(step) or "empty" in str(step)
        self.count += step.namespace == "aten" and not is_view
        return step(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("name", "most"), [("pseudo_label", (131, 1_261_146_000)), ("mean_teacher", (175, 1_448_419_200))]
)
def test_a_step_of_network_a_costs_no_more_than_the_one_that_an_h100_timed(name, most, monkeypatch):
    """The limits are the kernels and the operations of release e6ecd07, counted in the same way."""
    monkeypatch.setattr("fewlabel.novel.pseudo_label.is_gpu", lambda _: True)
    monkeypatch.setattr(stack, "optimiser_for", partial(loop.optimiser_for, fused=True))
    images = torch.rand(10, 1, 28, 28)
    data, copies_of_a_replay = Data(images, torch.arange(10) % 5, images, torch.ones(10)), 3

    def cost(steps):
        settings = Settings(epochs=1, steps_per_epoch=steps, ramp_start=0, ramp_end=0)
        members = [Member(configured(IMAGE_METHODS[name], settings), network_a(5), data, settings) for _ in range(3)]
        products.patch_places.cache_clear()
        with FlopCounterMode(display=False) as operations, Kernels() as kernels:
            fit_stack(members, replay=True)
        return torch.tensor([kernels.count, operations.get_total_flops()])

    kernels, operations = (cost(2) - cost(1)).tolist()
    assert 50 < kernels + copies_of_a_replay <= most[0] and 1e9 < operations <= most[1]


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
    assert len(steps) == 2 or device == "cuda"  # one epoch's. A replayed step does not pass through Python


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


def test_later_methods_and_noisy_or_watched_runs_are_stacked_too(image_study, stacks_of_three, monkeypatch):
    monkeypatch.setattr("fewlabel.sweep.tasks.largest_stack", lambda: 4)
    runs = image_study.image_runs("mean_teacher", "include_pure", seeds=2, dropout=0.5, scored_each_epoch=True)
    runs += image_study.image_runs("openmatch", "include_pure", seeds=2)
    runs += image_study.image_runs(ImageMethod("Mine", like="vat", loss=lambda b: b.logits.std()), "exclude", seeds=2)
    found = image_study.collect(runs)
    assert stack_sizes(image_study, runs) == [2] * 6
    assert [history[-1]["accuracy"] for history in found["history"][:2]] == pytest.approx(found["accuracy"][:2])


class Picks(MeanTeacher):
    def unlabelled_loss(self, batch):
        return batch.logits[batch.probabilities.amax(1) > 0].square().mean()


class Queues(MeanTeacher):
    def unlabelled_loss(self, batch):
        self.queue = [*getattr(self, "queue", []), batch.target_logits]
        return super().unlabelled_loss(batch)


class Measures(MeanTeacher):
    def start_epoch(self, rows):
        self.first = int(rows[0])


class Renews(MeanTeacher):
    def start_epoch(self, rows):
        self.teacher = copy.deepcopy(self.model)


@pytest.mark.parametrize(
    ("kind", "why"),
    [
        (Picks, "picks rows by a mask"),
        (Queues, "its queue is a list"),
        (Measures, "its first differs from seed to seed"),
        (Renews, "makes or freezes a module"),
    ],
)
def test_a_method_that_cannot_be_stacked_is_trained_alone(image_study, stacks_of_three, capsys, kind, why):
    runs = image_study.image_runs(ImageMethod("Mine", kind), "include_pure", seeds=2)
    found, said = image_study.collect(runs), capsys.readouterr().out
    assert stack_sizes(image_study, runs) == [1, 1] and (found["status"] == "finished").all()
    assert said.count("is trained one seed at a time, since") == 1 and why in said


def test_a_stacks_diverged_runs_are_recorded(image_study, stacks_of_three):
    runs = image_study.collect(
        image_study.image_runs("mean_teacher", "include_pure", seeds=2, optimizer="sgd", lr=1e30)
    )
    assert runs["status"].tolist() == ["diverged"] * 2


def test_a_stack_that_does_not_fit_names_the_remedy(image_study, stacks_of_three, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("fewlabel.runs.image.fit_stack", fail)
    with pytest.raises(FewlabelError, match="2 seeds at once.*--jobs 1"):
        image_study.collect(image_study.image_runs("mean_teacher", "include_pure", seeds=2))
