"""The parts that `CESTClassifier` adds to the paper, against values worked out another way."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge as ReferenceRidge
from torch.nn.functional import one_hot

from fewlabel.refine.discriminant import Ridge, gaussian_classes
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


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_shifted_logits_have_the_shares_asked_for(seed, classes):
    logits = normal(200, classes, seed=seed)
    shares = normal(classes, seed=seed + 2).softmax(0)
    chances = with_shares(logits, shares)
    assert np.allclose(chances.mean(0), shares, atol=1e-3)
    shifts = (chances.log() - logits).diff(dim=1)
    assert np.allclose(shifts, shifts[0])


def test_agreement_is_cohens_kappa():
    # They agree on 3 of 4, and chance would give 1/2 * 1/4 + 1/2 * 3/4 = 1/2.
    assert agreement(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 1, 1])) == pytest.approx(0.5)
    assert agreement(torch.ones(4).long(), torch.ones(4).long()) == 0
