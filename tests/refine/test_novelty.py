"""Label spreading, the strangeness that rests on it, and the rule that sets texts aside."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from fewlabel.cest.settings import Settings
from fewlabel.refine.novelty import Novelty, looks_novel
from fewlabel.refine.problem import prepare
from fewlabel.refine.spreading import Spreading


def around(classes, seed, apart=6.0):
    """A vector for each of the `classes`, whose centres lie on the axes."""
    torch.manual_seed(seed)
    return torch.randn(len(classes), 128) + apart * torch.eye(128)[classes]


def test_spreading_stays_within_a_cluster():
    x, values = torch.eye(2).repeat_interleave(6, 0), torch.eye(12)[:, :1]  # each cluster is a complete graph
    # The fixed point of m = (v + Gm) / 2, with five neighbours: a = (1 + b) / 2 and b = (a + 4b) / 10.
    expected = [6 / 11, *[1 / 11] * 5, *[0] * 6]
    assert Spreading(x, 5, 0.5, 5)(values).ravel().tolist() == pytest.approx(expected, abs=1e-4)
    # And of m = v / 5 + 4Gm / 5: a = (1 + 4b) / 5 and b = 4(a + 4b) / 25.
    expected = [9 / 29, *[4 / 29] * 5, *[0] * 6]
    assert Spreading(x, 5, 0.8, 15)(values).ravel().tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("each", [3, 10])
def test_a_clean_pool_and_new_texts_are_no_stranger_than_the_labelled_ones(each):
    labels, count, means = torch.arange(800) % 4, 4 * each, []
    for seed in range(20):
        x = around(labels, seed, apart=4)
        novelty = Novelty.fit(x[:count], labels[:count], x[count:500])
        means.append([novelty(x[count:500]).mean(), novelty(x[500:]).mean()])
    assert np.abs(np.mean(means, 0)).max() < 0.2


def test_a_gap_marks_a_novel_class_that_is_as_near_as_the_far_end_of_a_known_one():
    """Class 0 is an arc. Its far end and a novel cluster lie at the same angle from its labels, on either side."""
    torch.manual_seed(0)

    def arc(low, high, count, side=1):
        angles = torch.linspace(low, high, count)
        return side * torch.stack([angles.cos(), angles.sin()], 1) + 0.01 * torch.randn(count, 2)

    labelled, labels = torch.cat([arc(0, 0.3, 5), arc(0, 0.3, 5, -1)]), torch.arange(10) // 5
    pool = torch.cat([each for side in (1, -1) for each in (arc(0, 0.9, 40, side), arc(-0.6, -0.5, 40, side))])
    novelty = Novelty.fit(labelled, labels, pool)
    assert novelty(arc(-0.6, -0.5, 20)).min() > novelty(arc(0.8, 0.9, 20)).max() + 1


def test_a_class_that_fills_the_pool_is_not_taken_for_a_novel_one():
    labels, in_pool, new = torch.arange(10) % 2, (torch.arange(600) < 12).long(), 2 * (torch.arange(200) % 2)
    scores = [
        roc_auc_score(new == 2, Novelty.fit(around(labels, seed), labels, around(in_pool, seed + 10))(around(new, 99)))
        for seed in range(5)
    ]
    assert np.mean(scores) > 0.65


def test_the_bar_falls_as_the_pool_is_stranger_than_the_labels():
    def set_aside(mean):
        probes = torch.tensor([1.5, 1.7, 2.7, 2.9, 3.9, 4.1])
        rest = torch.full((94,), (100 * mean - probes.sum()) / 94)
        return looks_novel(torch.cat([probes, rest]), labelled=25)[:6].sum()

    error = 0.05**0.5  # from 25 labels and 100 texts
    assert [set_aside(errors * error) for errors in (-1, 0, 1, 2, 5)] == [1, 1, 3, 5, 5]


def test_novel_texts_leave_the_pool_unless_that_is_switched_off():
    labels, in_pool = torch.arange(20) % 4, torch.arange(800) % 8
    labelled, pool = around(labels, 0)[:, None], around(in_pool, 1)[:, None]
    safe, plain = (prepare(labelled, labels, pool, Settings(), novel_safe) for novel_safe in (True, False))
    is_kept = torch.isin(pool[:, 0, 0], safe.pool[:, 0, 0]).float()
    assert is_kept[in_pool < 4].mean() > 0.85 and is_kept[in_pool >= 4].mean() < 0.05
    assert len(plain.pool) == len(safe.unsifted) == 800
