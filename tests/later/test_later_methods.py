"""The methods that came after the paper, against values worked out by hand, and on toy images."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn

from fewlabel.later import openmatch, vat
from fewlabel.methods import (
    IMAGE_METHODS,
    VAT,
    Batch,
    FixMatch,
    FlexMatch,
    FreeMatch,
    PiModel,
    SoftMatch,
    predict,
    train,
)
from fewlabel.novel.networks import network_a
from fewlabel.training.data import Data
from fewlabel.training.views import strong_view, unchanged, weak_view


def started(method, pool=4, model=None, **settings):
    data = Data(None, torch.zeros(1, dtype=torch.long), torch.zeros(pool, 1), torch.ones(pool))
    method = method.changed(model=model, data=data, note=lambda **_: None, **settings)
    method.start()
    return method


def batch_of(weak, strong=None, weights=None, rows=None):
    """A batch whose views have these probabilities."""
    count = len(weak)
    weights, rows = torch.tensor(weights or [1.0] * count), torch.tensor(rows or range(count))
    batch = Batch(None, None, None, None, rows, weights, unchanged, unchanged)
    batch.target_logits, batch.logits = torch.tensor(weak).log(), torch.tensor(strong or weak).log().requires_grad_()
    return batch


def detectors(*inside):
    chances = torch.tensor([inside])
    return torch.stack([chances, 1 - chances], 1).log()


def test_fixmatchs_loss_is_masked_and_weighted():
    batch = batch_of([[0.96, 0.04], [0.9, 0.1], [0.02, 0.98]], [[0.5, 0.5], [0.1, 0.9], [0.75, 0.25]], [1, 1, 0.5])
    loss = started(FixMatch()).unlabelled_loss(batch)
    assert loss.item() == approx((math.log(2) + 0.5 * math.log(4)) / 3)
    loss.backward()
    assert batch.logits.grad.abs().sum(1).bool().tolist() == [True, False, True]


def test_flexmatchs_thresholds_follow_the_confident_predictions():
    method = started(FlexMatch(), pool=6, confidence=0.9)
    assert method.mask(batch_of([[0.95, 0.05], [0.92, 0.08], [0.4, 0.6]])).all()  # nothing is learnt yet
    # Two of class 0 against four unused: 0.9 * 0.5 / 1.5.
    assert method.thresholds(2).tolist() == approx([0.3, 0])
    method.mask(batch_of([[0.6, 0.4], [0.99, 0.01], [0.01, 0.99]], rows=[0, 3, 4]))  # row 0 keeps its class
    # Three, one and two unused: the second class has 0.9 * (1/3) / (5/3).
    assert method.thresholds(2).tolist() == approx([0.9, 0.18])
    assert method.mask(batch_of([[0.8, 0.2], [0.45, 0.55]])).tolist() == [False, True]


def test_freematchs_threshold_and_fairness():
    weak, strong = [[0.9, 0.1], [0.6, 0.4], [0.4, 0.6], [0.9, 0.1]], [[0.8, 0.2], [0.5, 0.5], [0.4, 0.6], [0.6, 0.4]]
    method = started(FreeMatch(), eta=0.5, fairness=2)
    loss = method.unlabelled_loss(batch_of(weak, strong))
    # Halfway from 0.5 to the batch: the confidence is 0.625, and the classes have 0.6 and 0.4 and win 5/8 and 3/8.
    # So the thresholds are 0.625 and 0.417.
    assert method.kept.tolist() == [True, False, True, True]
    # SumNorm(0.96, 1.0667) = (9/19, 10/19). The kept strong views sum to (1.8, 1.2) and win (2, 1): (3/7, 4/7).
    fairness = 9 / 19 * math.log(3 / 7) + 10 / 19 * math.log(4 / 7)
    assert loss.item() == approx(-math.log(0.8 * 0.6 * 0.6) / 4 + 2 * fairness)


def test_softmatchs_weights():
    # The classes' mean probabilities are equal, so nothing is scaled. The confidences have the mean 0.75 and the
    # variance 0.03. Halfway from 0.5 and 1 that is 0.625 and 0.515, and 0.6 falls short by 0.025.
    weights = started(SoftMatch(), eta=0.5).mask(batch_of([[0.9, 0.1], [0.1, 0.9], [0.6, 0.4], [0.4, 0.6]]))
    assert weights.tolist() == approx([1, 1] + 2 * [math.exp(-(0.025**2) / (2 * 0.515 / 4))], abs=1e-6)
    # With the shares 0.8 and 0.2, the rows become (9/13, 4/13) and (7/19, 12/19), a standard deviation / sqrt(2) apart
    # from their mean.
    weights = started(SoftMatch(), eta=0).mask(batch_of([[0.9, 0.1], [0.7, 0.3]]))
    assert weights.tolist() == approx([1, math.exp(-1)], abs=1e-4)


def test_the_pi_model_averages_over_all_images_and_classes():
    second = torch.tensor([[0.6, 0.4], [0.1, 0.9]]).log().requires_grad_()
    batch = batch_of([[0.5, 0.5]], weights=[0.5])
    batch.labelled, batch.unlabelled, batch.labels = torch.zeros(1), torch.zeros(1), torch.zeros(1)
    batch.labelled_logits = torch.tensor([[0.8, 0.2]]).log()
    loss = started(PiModel(), model=lambda _: second).unlabelled_loss(batch)
    assert loss.item() == approx((0.2**2 + 0.5 * 0.4**2) / 2)
    assert all(each.abs().sum() > 0 for each in torch.autograd.grad(loss, [batch.logits, second]))


def test_vat_moves_straight_across_a_linear_boundary():
    model = nn.Linear(2, 2, bias=False)
    model.weight.data = torch.tensor([[0.6, 0.8], [0, 0]])
    points = torch.tensor([[0.8, -0.6], [-0.8, 0.6]])  # on the boundary
    change = vat.worst_change(model, points, torch.full((2, 2), 0.5), torch.tensor(2.0))
    assert change.abs().flatten().tolist() == approx([1.2, 1.6] * 2, abs=1e-3)
    # The inputs' standard deviation is sqrt(2/3), so this radius moves the logit by 2: KL = ln cosh(1).
    batch = Batch(model, None, None, points, None, torch.tensor([1, 0.5]), unchanged, unchanged)
    loss = started(VAT(), model=model, radius=math.sqrt(3)).unlabelled_loss(batch)
    assert loss.item() == approx(0.75 * math.log(math.cosh(1)), rel=1e-4)


@given(st.floats(0, 200))
def test_vats_change_is_never_too_long_however_confident_the_network(margin):
    model, point = nn.Linear(2, 2, bias=False), torch.tensor([[margin, 0.0]])
    model.weight.data = torch.tensor([[1.0, 0], [0, 0]])
    assert vat.worst_change(model, point, model(point).detach().softmax(1), torch.tensor(2.0)).norm() < 2.001


def test_openmatchs_losses():
    found, half = detectors(0.8, 0.6, 0.1), torch.tensor([0.5])
    # Inside its own class with 0.8, and outside the hardest other one with 0.4.
    assert openmatch.one_against_all_loss(found, torch.tensor([0])) == approx(-math.log(0.8 * 0.4))
    # H(0.8) = 0.500402, H(0.6) = 0.673012 and H(0.1) = 0.325083
    assert openmatch.open_entropy(found, half) == approx(0.5 * 1.498497 / 3)
    assert openmatch.soft_consistency(found, detectors(0.5, 0.6, 0.3), half) == approx(0.5 * 2 * (0.09 + 0.04))
    assert openmatch.outlier_chance(torch.tensor([[0.0, 1, 0]]), found).item() == approx(0.4)


@given(st.integers(0, 1000))
def test_the_strong_view_changes_more_and_both_stay_images(seed):
    torch.manual_seed(seed)
    images = torch.linspace(0, 1, 28).expand(32, 1, 28, 28)
    weak, strong = weak_view(images), strong_view(images)
    assert 0 < (weak - images).abs().mean() < (strong - images).abs().mean()
    assert strong.shape == images.shape and 0 <= strong.min() <= strong.max() <= 1


@given(st.integers(0, 1000), st.integers(5, 30), st.floats(0.1, 100), st.floats(-5, 5))
def test_the_views_take_any_shape_and_scale(seed, width, scale, shift):
    images = torch.rand(4, 3, 12, width)
    for view in (weak_view, strong_view):
        torch.manual_seed(seed)
        expected = scale * view(images) + shift
        torch.manual_seed(seed)
        assert torch.allclose(view(scale * images + shift), expected, atol=1e-3)


@pytest.mark.parametrize("name", list(IMAGE_METHODS)[2:])
def test_a_method_learns_and_uses_its_pool(name):
    labels = torch.arange(100) % 2
    images = 0.2 * torch.rand(100, 1, 28, 28)
    images[labels == 0, :, 12:16] = images[labels == 1, :, :, 12:16] = 1
    sizes = {"epochs": 3, "steps_per_epoch": 10, "labelled_batch": 10, "unlabelled_batch": 10, "lr": 0.01}

    def trained(weight):  # the same views are drawn, whatever the weight
        torch.manual_seed(0)
        network, weights = network_a(6 if name == "openmatch" else 2, 0.2), torch.full((100,), weight)
        model, _ = train(network, IMAGE_METHODS[name], (images[:10], labels[:10]), images, weights=weights, **sizes)
        return predict(model, images)

    logits = trained(1.0)
    assert (logits.argmax(1) == labels).float().mean() > 0.95 and not torch.allclose(logits, trained(0.0), atol=0.01)
