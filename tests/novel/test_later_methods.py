"""FixMatch and OpenMatch against values worked out by hand, and on toy images."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from fewlabel.novel import openmatch
from fewlabel.novel.fixmatch import fixmatch, fixmatch_loss, strong_view, weak_view
from fewlabel.novel.networks import network_a
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, predict


def detectors(*inside):
    chances = torch.tensor([inside])
    return torch.stack([chances, 1 - chances], 1).log()


def test_fixmatchs_loss_is_masked_weighted_and_one_way():
    weak = torch.tensor([[0.96, 0.04], [0.9, 0.1], [0.02, 0.98]]).log().requires_grad_()
    strong = torch.tensor([[0.5, 0.5], [0.1, 0.9], [0.75, 0.25]]).log().requires_grad_()
    loss = fixmatch_loss(weak, strong, torch.tensor([1, 1, 0.5]), 0.95)
    assert loss.item() == approx((math.log(2) + 0.5 * math.log(4)) / 3)
    loss.backward()
    assert weak.grad is None and strong.grad.abs().sum(1).bool().tolist() == [True, False, True]


def test_openmatchs_losses():
    found = detectors(0.8, 0.6, 0.1)
    # Inside its own class with 0.8, and outside the hardest other one with 0.4.
    assert openmatch.one_against_all_loss(found, torch.tensor([0])) == approx(-math.log(0.8 * 0.4))
    # H(0.8) = 0.500402, H(0.6) = 0.673012 and H(0.1) = 0.325083
    assert openmatch.open_entropy(found) == approx(1.498497 / 3)
    assert openmatch.soft_consistency(found, detectors(0.5, 0.6, 0.3)) == approx(2 * (0.09 + 0.04))
    assert openmatch.outlier_chance(torch.tensor([[0.0, 1, 0]]), found).item() == approx(0.4)


@given(st.integers(0, 1000))
def test_the_strong_view_changes_more_and_both_stay_images(seed):
    torch.manual_seed(seed)
    images = torch.linspace(0, 1, 28).expand(32, 1, 28, 28)
    weak, strong = weak_view(images), strong_view(images)
    assert 0 < (weak - images).abs().mean() < (strong - images).abs().mean()
    assert strong.shape == images.shape and 0 <= strong.min() <= strong.max() <= 1


@pytest.mark.parametrize(("method", "outputs"), [(fixmatch, 2), (openmatch.openmatch, 6)])
def test_a_method_learns_and_uses_its_pool(method, outputs, monkeypatch):
    labels = torch.arange(100) % 2
    images = 0.2 * torch.rand(100, 1, 28, 28)
    images[labels == 0, :, 12:16] = images[labels == 1, :, :, 12:16] = 1
    batches = {"labelled_batch": 10, "unlabelled_batch": 10, "optimizer": "adam", "lr": 0.01}

    def trained():
        torch.manual_seed(0)
        settings = Settings(epochs=4, steps_per_epoch=10, ramp_start=1, ramp_end=1, **batches)
        model, _ = method(network_a(outputs, 0.2), Data(images[:10], labels[:10], images, torch.ones(100)), settings)
        return predict(model, images)

    with monkeypatch.context() as patch:  # the same views are drawn, but no pseudo-label counts
        patch.setattr(f"{method.__module__}.fixmatch_loss", lambda weak, strong, *_: 0 * strong.sum())
        without = trained()
    logits = trained()
    assert (logits.argmax(1) == labels).float().mean() > 0.95 and not torch.allclose(logits, without, atol=0.01)
