"""Temperature, doubts and picks, against values worked out another way."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.cest.model import Head
from fewlabel.cest.settings import Settings
from fewlabel.refine.calibration import beliefs, calibration_error, likeliest_factor
from fewlabel.refine.harm import costs_accuracy
from fewlabel.refine.head import start_at
from fewlabel.refine.held_out import doubt, folds


@pytest.mark.parametrize(("factor", "slip"), [(0.5, 0), (2, 0), (2, 0.1)])
def test_the_temperature_and_the_share_of_wrong_labels_are_found(factor, slip):
    torch.manual_seed(0)
    logits = 3 * torch.randn(4000, 5)
    labels = (factor * logits).softmax(1).multinomial(1)[:, 0]
    labels = torch.where(torch.rand(4000) < slip, (labels + torch.randint(1, 5, (4000,))) % 5, labels)
    belief, found = beliefs(logits, labels, torch.ones(4000))
    assert likeliest_factor(belief) == pytest.approx(factor, rel=0.1) and found == pytest.approx(slip, abs=0.02)


def test_calibration_error():
    # Two bins: 0.9 against 1/2 right, for two rows, and 0.55 against 1, for one.
    assert calibration_error(np.array([0.9, 0.9, 0.55]), np.array([1, 0, 1])) == pytest.approx((0.8 + 0.45) / 3)


def test_doubt_is_bayes_rule():
    # Right: 0.9 * 0.1. Wrong: 0.9 on other classes, times 0.1 of slipping, times 1/2 of landing here.
    assert doubt(torch.tensor(0.1), 3, 0.1) == pytest.approx(0.045 / (0.045 + 0.09))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=30))
def test_folds_keep_copies_together_and_leave_every_class_a_label(rows):
    labels, texts = torch.tensor(rows).T
    labels = labels.unique(return_inverse=True)[1]
    masks = folds(texts.float()[:, None, None], labels, torch.ones(len(rows), dtype=torch.bool))
    for held in masks:
        assert set(labels[~held].tolist()) == set(labels.tolist())
        assert not set(texts[held].tolist()) & set(texts[~held].tolist())
    assert not masks or torch.stack(masks).sum(0).max() == 1


@pytest.mark.parametrize(
    ("ours", "plain", "count", "costs"),
    [(17, 19, 20, False), (850, 890, 1000, True), (890, 850, 1000, False), (10, 11, 20, True), (5, 19, 20, True)],
)
def test_a_loss_is_believed_on_many_labels_or_near_chance(ours, plain, count, costs):
    rows = torch.arange(count)
    assert costs_accuracy(rows < ours, rows < plain, torch.ones(count), 2) == costs


def test_the_head_starts_at_the_weight(monkeypatch):
    monkeypatch.setattr("fewlabel.refine.head.FIRST_NOISE", 0)
    head, weight = Head(7, 4, Settings()).eval(), torch.randn(4, 7)
    start_at(head, weight)
    assert torch.allclose(head(torch.eye(7))[0], weight.T, atol=1e-5)
