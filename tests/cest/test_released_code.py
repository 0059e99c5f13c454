"""The points in which the authors' code departs from their equations, against values worked out by hand."""

import math
from itertools import islice

import pytest
import torch

from fewlabel.cest.checkpoints import Checkpoints
from fewlabel.cest.graph import authors_contrastive
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.selection import candidates
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import descent_for, train_teacher
from fewlabel.runtime.batching import batches
from fewlabel.study.recipes import RELEASED
from fewlabel.study.study import Study

H, LABELS = torch.tensor([[0.0], [0.2], [0.6], [0.5]], dtype=torch.float64), torch.tensor([0, 0, 0, 1])


def test_the_full_graph_counts_each_pair_once_and_divides_by_n_squared():
    pulls, pushes = 0.2**2 + 0.6**2 + 0.4**2, 0.5**2 + 0.7**2 + 0.9**2
    assert authors_contrastive(H, LABELS, torch.ones(4), 1, None).item() == pytest.approx((pulls + pushes) / 16)


def test_a_text_may_be_its_own_neighbour_and_ties_go_to_the_first_texts():
    """Texts 0, 1 and 2 keep 0 and 1 as positive neighbours, and 3 as a negative one. Text 3 keeps itself, 0 and 1."""
    pulls = [(0 + 0.2**2) / 2, (0.2**2 + 0) / 2, (0.6**2 + 0.4**2) / 2, 0]
    pushes = [0.5**2, 0.7**2, 0.9**2, (0.5**2 + 0.7**2) / 2]
    assert authors_contrastive(H, LABELS, torch.ones(4), 1, 2).item() == pytest.approx(sum(pulls + pushes) / 8)


def test_a_sign_with_no_edge_counts_as_zero_and_reliability_breaks_the_ties():
    found = authors_contrastive(H[:3], LABELS[:3], torch.tensor([0.1, 0.2, 0.9]), 1, 1)
    assert found.item() == pytest.approx((0.6**2 + 0.4**2 + 0) / 6)


def identity(settings):
    model = TextModel(Head(2, 2, settings), centre=False)
    for layer in (model.head.features[1], model.head.classifier[1]):
        layer.weight.data, layer.bias.data = torch.eye(2), torch.zeros(2)
    return model


def test_a_pass_has_full_batches_and_a_remainder_which_weighs_as_much():
    assert [len(rows) for rows in islice(batches(70, 32, even=False), 4)] == [32, 32, 6, 32]
    settings = Settings.of(RELEASED | {"hidden": 2, "hidden_dropout": 0, "batch_size": 2, "teacher_steps": 1})
    vectors = torch.tensor([[0.0, 0.0], [0.0, math.log(3)], [0.0, math.log(7)]])  # their losses are log 2, 4 and 8
    torch.manual_seed(1)
    last = torch.randperm(3)[2].item()
    torch.manual_seed(1)
    found = train_teacher(identity(settings), Labelled(vectors, torch.zeros(3, dtype=torch.long)), settings)["loss"]
    assert found == pytest.approx(math.log(2) * ((6 - (last + 1)) / 2 + last + 1) / 2)


def test_each_batch_of_the_validation_loss_weighs_the_same():
    settings = Settings.of(RELEASED | {"hidden": 2})
    vectors = torch.tensor([[0.0, 0.0]] * 300 + [[0.0, math.log(7)]])
    checkpoints = Checkpoints(Labelled(vectors, torch.zeros(301, dtype=torch.long)), settings.stopping)
    checkpoints.offer(identity(settings))
    assert checkpoints.best["loss"].item() == pytest.approx((math.log(2) + math.log(8)) / 2)


def test_used_texts_are_dropped_after_the_draw():
    unused = torch.arange(0, 4000, 4)
    released, ours = (Settings.of(recipe | {"scored": 800}).selection for recipe in (RELEASED, {}))
    rows = candidates(4000, unused, released)
    assert len(rows) == pytest.approx(200, abs=40) and (rows % 4 == 0).all()
    assert len(candidates(4000, unused, ours)) == 800
    assert candidates(10**6, unused[:1], released).tolist() == [0]


def test_the_baselines_follow_their_own_authors_at_paper(tmp_path):
    ust, uda, cest = Study("paper", tmp_path, 1, "sst2").text_runs(["ust", "uda", "cest"])
    draw = ["replacement", "repeats_small_class", "texts_return"]
    assert [[run.read[name] for name in draw] for run in (ust, cest)] == [[False, True, True], [True, False, False]]
    assert (uda.spec.uda.target_dropout, uda.spec.uda.confidence, uda.spec.uda.temperature) == (True, 0, 0.85)
    assert uda.spec.uda.rising_steps == 1000 and uda.spec.altering.samples_both and cest.read["authors_graph"]


def test_a_learning_rate_may_first_rise():
    settings = Settings(falling_rate=False)
    descent = descent_for(TextModel(Head(2, 2, settings)), 0.8, None, 9, settings.optimiser, 4)
    (optimizer,), (schedule,) = descent.optimizers, descent.schedules
    rates = []
    for _ in range(6):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    assert rates == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 0.8])
