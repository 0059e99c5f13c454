"""Paper 2's equations against values worked out by hand, and the two methods on points in the plane."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.distance import cdist
from torch import nn

from fewlabel.interface.flat import Settings, configured
from fewlabel.later.networks import perceptron
from fewlabel.novel import mean_teacher as mt
from fewlabel.novel import pseudo_label as pl
from fewlabel.novel.networks import network_a, network_b
from fewlabel.novel.vae import convolutional_vae, dense_vae, train_vae, vae_loss
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.training import loop
from fewlabel.training.data import Data, drawn_rows, predict

both = pytest.mark.parametrize("method", [pl.PseudoLabel(), mt.MeanTeacher()])
SHORT = {"epochs": 5, "steps_per_epoch": 6, "ramp_start": 1, "ramp_end": 3, "eta": 0.8}


def plane(count, seed):
    labels = torch.arange(count) % 2
    return torch.randn(count, 2, generator=torch.Generator().manual_seed(seed)) + 4 * labels[:, None] - 2, labels


def fit(method, pool, weights, **changes):
    torch.manual_seed(0)
    settings, data = Settings(**SHORT | changes), Data(*plane(6, 0), pool, weights)
    model, history = loop.fit(configured(method, settings), perceptron(2, 2, 8), data, settings)
    return model, history, nn.utils.parameters_to_vector(model.parameters())


def test_ramps():
    assert [pl.linear_ramp(t, 3, 2, 30) for t in (0, 2, 9, 30, 49)] == [0, 0, 0.75, 3, 3]
    assert [pl.linear_ramp(t, 3, 2, 2) for t in (1, 2)] == [0, 3]
    # 50 exp(-5) = 0.336897 and 50 exp(-1.25) = 14.32524
    assert [mt.gaussian_ramp(t, 50, 10) for t in (0, 5, 10, 11)] == approx([0.336897, 14.32524, 50, 50], rel=1e-5)


def test_the_teacher_is_a_plain_average_and_then_a_moving_one():
    teacher, student = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    nn.init.zeros_(teacher.weight)
    seen = []
    for step, value in enumerate([2, 4, 6, 11], start=1):
        nn.init.constant_(student.weight, value)
        mt.update_teacher(teacher, student, mt.ema_decay(step, eta=0.75))
        seen.append(teacher.weight.item())
    assert seen == approx([1, 2, 3, 0.75 * 3 + 0.25 * 11])


def test_the_unlabelled_losses():
    logits, weights = torch.tensor([[0.8, 0.2], [0.5, 0.5]]).log(), torch.tensor([1, 0.5])
    # (-ln 0.8 - 0.5 ln 0.5) / 2
    assert pl.pseudo_label_loss(logits, torch.tensor([0, 1]), weights) == approx(0.284859, abs=1e-6)
    # (2 * 0.2^2 + 0.5 * 2 * 0.4^2) / (2 * 2)
    assert mt.consistency_loss(logits, torch.tensor([[0.6, 0.4], [0.1, 0.9]]).log(), weights) == approx(0.06)


def test_a_zero_weight_gives_no_gradient_and_the_teacher_gets_none():
    student, teacher = torch.eye(2).requires_grad_(), (-torch.eye(2)).requires_grad_()
    weights = torch.tensor([0.0, 1.0])
    for loss in (
        pl.pseudo_label_loss(student, torch.tensor([0, 0]), weights),
        mt.consistency_loss(student, teacher, weights),
    ):
        of_student, of_teacher = torch.autograd.grad(loss, [student, teacher], allow_unused=True)
        assert (of_student != 0).tolist() == [[False, False], [True, True]]
        assert of_teacher is None


@both
def test_images_of_weight_zero_leave_the_training_alone(method):
    pool, weights = plane(100, 1)[0], (torch.arange(100) < 50).float()
    moved = torch.cat([pool[:50], pool[50:] * -3])
    assert torch.equal(fit(method, pool, weights)[2], fit(method, moved, weights)[2])
    assert not torch.equal(fit(method, pool, torch.ones(100))[2], fit(method, moved, torch.ones(100))[2])


@both
def test_a_method_learns(method):
    model, history, _ = fit(method, plane(100, 1)[0], torch.ones(100), a=2)
    points, labels = plane(200, 2)
    assert (predict(model, points).argmax(1) == labels).float().mean() > 0.95
    assert (history[-1]["a"], history[-1]["steps"]) == (2, 30)
    assert history[-1]["unsupervised"] > 0


def test_pseudo_labels_are_renewed_once_an_epoch(monkeypatch):
    calls = []
    monkeypatch.setattr(pl, "predict", lambda model, inputs: calls.append(1) or predict(model, inputs))
    fit(pl.PseudoLabel(), plane(100, 1)[0], torch.ones(100))
    assert len(calls) == 3  # epochs 2, 3 and 4; a(t) is 0 before


def test_labelled_batches_do_not_depend_on_the_pool():
    def labelled_rows(pool_size):
        torch.manual_seed(0)
        data = Data(*plane(20, 0), torch.zeros(pool_size, 2), torch.ones(pool_size))
        return [
            rows.tolist()
            for steps in drawn_rows(data, Settings(**SHORT, labelled_batch=5).training)
            for rows, _ in steps
        ]

    assert labelled_rows(60) == labelled_rows(500)


def test_weights():
    distances = nearest_labelled_distance(torch.tensor([[3, 4], [10, 1], [0, 0]]), torch.tensor([[0, 0], [10, 0]]))
    assert distances.tolist() == approx([5, 1, 0])
    assert distance_weights(distances, 2, divide_by_max=False).tolist() == approx([4.539993e-5, 0.1353353, 1])
    assert distance_weights(distances, 2).tolist() == approx([0.1353353, 0.6703200, 1])
    assert distance_weights(torch.zeros(2), 2).tolist() == [1, 1]


@given(st.integers(0, 10_000), st.integers(1, 40))
def test_distances_agree_with_scipy_whatever_the_block(seed, block):
    torch.manual_seed(seed)
    pool, labelled = (torch.randint(256, (count, 3, 4, 4), dtype=torch.uint8) for count in (30, 7))
    expected = cdist(pool.flatten(1), labelled.flatten(1)).min(1)
    assert nearest_labelled_distance(pool, labelled, block).tolist() == approx(expected, rel=1e-5)


def test_vae_loss():
    # Two pixels at p = 1/2 cost 2 ln 2. N(1, 4) is (1 + 4 - 1 - ln 4) / 2 = 1.306853 from N(0, 1).
    loss = vae_loss(
        torch.zeros(3, 2), torch.tensor([[0.0, 1.0]] * 3), torch.ones(3, 1), torch.full((3, 1), math.log(4))
    )
    assert loss == approx(1.386294 + 1.306853)


@pytest.mark.parametrize(
    ("make", "shape", "code"), [(dense_vae, (1, 28, 28), 10), (convolutional_vae, (3, 32, 32), 20)]
)
def test_a_vae_learns(make, shape, code):
    torch.manual_seed(0)
    images, vae = torch.rand(4, *shape) * 0.2, make()

    def loss():
        logits, mean, log_variance = vae(images)
        return vae_loss(logits, images, mean, log_variance)

    before = loss()
    assert train_vae(vae, images, 30).codes(images).shape == (4, code)
    assert loss() < 0.9 * before


@pytest.mark.parametrize(
    ("network", "shape", "weights"),
    [
        (network_a, (1, 28, 28), 520 + 25_050 + 400_500 + 2505),
        (network_b, (3, 32, 32), 896 + 9248 + 18_496 + 36_928 + 1_180_160 + 2565),
    ],
)
def test_the_architectures_are_those_of_tables_1_and_2(network, shape, weights):
    assert sum(each.numel() for each in network(5).parameters()) == weights
    assert network(5)(torch.zeros(2, *shape)).shape == (2, 5)
