"""The parts that `CESTClassifier` adds to the paper, against values worked out another way."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge as ReferenceRidge
from torch.nn.functional import one_hot

from fewlabel.refine.discriminant import NEIGHBOURS, Ridge, gaussian_classes, smoother
from fewlabel.refine.novelty import Novelty, novelty_weights, suspicion
from fewlabel.refine.recipe import agreement
from fewlabel.refine.shares import with_shares


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.RandomState(seed).normal(size=shape))


@pytest.mark.parametrize(("rows", "width"), [(30, 5), (8, 20)])
def test_ridge_and_its_left_out_scores(rows, width):
    x, targets, weights = normal(rows, width) + 3, normal(rows, 2, seed=1), normal(rows, seed=2).exp()
    targets -= weights @ targets / weights.sum()
    ridge, new = Ridge(x, weights), normal(4, width, seed=3)
    assert np.allclose(ridge.fit(targets, 0.7)(new), ReferenceRidge(0.7).fit(x, targets, weights).predict(new))
    centred = x - weights @ x / weights.sum()
    for row, found in enumerate(ridge.left_out(targets, 0.7)):
        rest = torch.arange(rows) != row
        refitted = ReferenceRidge(0.7, fit_intercept=False).fit(centred[rest], targets[rest], weights[rest])
        assert np.allclose(found, refitted.predict(centred[[row]]))


def test_gaussian_classes_are_a_linear_discriminant_analysis():
    labels = torch.arange(90) % 3
    scores = normal(90, 2) @ normal(2, 2, seed=1) + normal(3, 2, seed=2)[labels]
    found = gaussian_classes(scores, one_hot(labels))(scores.float()).softmax(1)
    assert np.allclose(found, LinearDiscriminantAnalysis("lsqr").fit(scores, labels).predict_proba(scores), atol=0.01)


def test_smoothing_stays_within_a_cluster():
    size = NEIGHBOURS + 1  # each cluster is then a complete graph
    x = torch.eye(2).repeat_interleave(size, 0)
    values = torch.eye(2 * size)[:, :1]
    # The fixed point of m = (v + Gm) / 2, with five neighbours: a = (1 + b) / 2 and b = (a + 4b) / 10.
    expected = [6 / 11, *[1 / 11] * NEIGHBOURS, *[0] * size]
    assert smoother(x)(values).ravel().tolist() == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_shifted_logits_have_the_shares_asked_for(seed, classes):
    logits, weights = normal(200, classes, seed=seed), normal(200, seed=seed + 1).exp()
    shares = normal(classes, seed=seed + 2).softmax(0)
    chances = with_shares(logits, shares, weights)
    assert np.allclose(weights @ chances / weights.sum(), shares, atol=1e-3)
    shifts = (chances.log() - logits).diff(dim=1)
    assert np.allclose(shifts, shifts[0])


def test_agreement_is_cohens_kappa():
    # They agree on 3 of 4, and chance would give 1/2 * 1/4 + 1/2 * 3/4 = 1/2.
    assert agreement(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 1, 1])) == pytest.approx(0.5)
    assert agreement(torch.ones(4).long(), torch.ones(4).long()) == 0


def test_a_clean_pool_is_no_stranger_than_the_labelled_texts():
    means = []
    for seed in range(20):
        torch.manual_seed(seed)
        labels = torch.arange(500) % 4
        x = (normal(500, 128, seed=seed) + 4 * torch.eye(128)[labels]).float()
        means.append(Novelty.fit(x[:40], labels[:40], x[40:])(x[40:]).mean())
    assert abs(np.mean(means)) < 0.2


def test_weights_fall_only_as_far_as_the_pool_is_suspected():
    # 25 labels and 100 texts give a standard error of sqrt(0.05).
    assert suspicion(torch.full((100,), 2 * 0.05**0.5), 25) == pytest.approx(0.5, abs=1e-5)
    assert suspicion(torch.zeros(100), 25) < 0.02 and suspicion(torch.ones(100), 25) > 0.99
    assert novelty_weights(torch.tensor([-9, 1.2, 9]), 0.4).tolist() == pytest.approx([1, 0.8, 0.6])
