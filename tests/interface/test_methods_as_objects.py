"""A method is a plain object: its fields are its settings, and its modules are trained."""

import copy
import pickle
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from fewlabel import FewlabelError, methods
from fewlabel.interface.flat import chosen_settings, own_parameters
from fewlabel.methods import IMAGE_METHODS, FixMatch, LabelledOnly, Method, PseudoLabel, contrastive_loss, train

SHORT = {"epochs": 2, "steps_per_epoch": 3, "labelled_batch": 4, "unlabelled_batch": 8}
LABELS = torch.arange(40) % 2
IMAGES = torch.randn(40, 1, 4, 4, generator=torch.Generator().manual_seed(0)) + LABELS.view(-1, 1, 1, 1)


def network(outputs=2, middle=nn.Identity):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 5), middle(5), nn.Tanh(), nn.Linear(5, outputs))


def trained(method, model=None, pool=IMAGES, **more):
    return train(model or network(), method, (IMAGES[:8], LABELS[:8]), pool, **SHORT | more)


@dataclass
class Typed(FixMatch):
    gamma: float = 2.0
    seen: list = field(default_factory=list)

    def mask(self, batch):
        self.note(gamma=self.gamma, confidence=self.confidence, decay=self.settings.gamma)
        return super().mask(batch)


class Lower(FixMatch):
    confidence = 0.5


def test_a_method_holds_and_checks_its_own_settings():
    assert (FixMatch().confidence, FixMatch(confidence=1, a=2).confidence, FixMatch(a=2).a) == (0.95, 1, 2)
    assert pickle.loads(pickle.dumps(FixMatch(confidence=0.5))).confidence == 0.5
    for make, message in (
        (lambda: FixMatch(confidence=2), "confidence must be a number from 0 to 1"),
        (lambda: Typed(confidence="high"), "confidence must be a number"),
        (lambda: FixMatch(eta=0.5), "setting of FixMatch 'eta'"),
        (lambda: FixMatch(confidense=0.5), "Did you mean 'confidence'"),
    ):
        with pytest.raises(FewlabelError, match=message):
            make()


def test_a_subclass_is_like_one_of_ours_and_its_names_are_its_own():
    entry = trained(Typed(3.0, confidence=0.25), gamma=0.5)[1][0]
    assert (entry["gamma"], entry["confidence"], entry["decay"]) == (3, 0.25, 0.5)
    assert trained(Lower())[1] == trained(FixMatch(confidence=0.5))[1] != trained(FixMatch())[1]
    assert trained(FixMatch(lr=0.1))[1] == trained(FixMatch(), lr=0.1)[1] != trained(FixMatch())[1]


def test_only_what_was_chosen_replaces_a_profiles_settings():
    later = FixMatch()
    later.a = 3
    assert chosen_settings(FixMatch()) == chosen_settings(Typed(gamma=1)) == {}
    assert chosen_settings(FixMatch(a=1)) == chosen_settings(Typed(a=1)) == {"a": 1}
    assert (chosen_settings(Lower()), chosen_settings(later)) == ({"confidence": 0.5}, {"a": 3})
    assert own_parameters(Typed()) == {"gamma": 2, "seen": []} and own_parameters(Lower()) == {}


class WithHeads(Method):
    def __init__(self):
        super().__init__()
        self.head, self.others, self.scale = nn.Linear(5, 3), [nn.Linear(5, 3)], nn.Parameter(torch.ones(()))

    def start(self):
        self.late = nn.Linear(5, 3)

    def unlabelled_loss(self, batch):
        self.note(late=self.late.weight.sum())
        return self.scale * sum(each(batch.features) for each in (self.head, *self.others, self.late)).square().mean()


@pytest.mark.parametrize("way", ["ours", "theirs", "double"])
def test_what_a_method_keeps_is_trained_in_place(way):
    model, method = network().double() if way == "double" else network(), WithHeads()
    before = copy.deepcopy(method)
    more = {"optimizer": torch.optim.SGD(model.parameters(), 0.1)} if way == "theirs" else {}
    _, history = trained(method, model, **more)
    for weight in (lambda each: each.head.weight, lambda each: each.others[0].weight, lambda each: each.scale):
        assert not torch.allclose(weight(method).float(), weight(before))
    assert history[0]["late"] != history[1]["late"]


@pytest.mark.parametrize("middle", [nn.Identity, nn.BatchNorm1d])
@pytest.mark.parametrize("name", IMAGE_METHODS)
def test_a_batchs_features_are_those_behind_its_logits(name, middle):
    model, gaps = network(6 if name == "openmatch" else 2, middle), []

    def loss(batch):
        for features, logits in (batch.features, batch.logits), (batch.labelled_features, batch.labelled_logits):
            gaps.append((model[-1](features)[:, :2] - logits).abs().max().item())
        return batch.features.square().mean()

    trained(IMAGE_METHODS[name].changed(unlabelled_loss=loss), model)
    assert len(gaps) == 12 and max(gaps) < 1e-6 and not model[-1]._forward_pre_hooks


def test_a_network_with_no_linear_layer_has_no_features():
    with pytest.raises(FewlabelError, match="ends in an nn.Linear"):
        trained(lambda batch: batch.features.mean(), nn.Sequential(nn.Conv2d(1, 2, 4), nn.Flatten()))


def test_the_baseline_ignores_the_pool_and_has_no_ramp():
    first, second = (trained(LabelledOnly(), pool=each)[1] for each in (IMAGES, 9 * IMAGES))
    assert first == second and first[1]["supervised"] < cross_entropy(network()(IMAGES[:8]), LABELS[:8]) + 0.1
    assert [each["supervised"] for each in trained(PseudoLabel(a=0))[1]] == [each["supervised"] for each in first]


def test_the_contrastive_term_takes_arrays():
    points, labels = np.array([[0.0], [0.5], [0.75]]), pd.Series([0, 0, 1], index=[7, 8, 9])
    # One pair pulls by 0.5², and two push by 0.25² and 0.75².
    assert contrastive_loss(points, labels).item() == pytest.approx((0.25 + 0.0625 + 0.5625) / 3)
    assert contrastive_loss(points, labels, weights=[1, 4, 0]).item() == pytest.approx(2 * 0.25 / 3)
    # With one edge of each sign, the last point keeps its edge to the first, which is the more reliable.
    found = contrastive_loss(points, labels, [3, 2, 1], k=1).item()
    assert found == pytest.approx((2 * 0.25 + 2 * 0.0625 + 0.5625) / 5)
    with pytest.raises(FewlabelError, match="labels must hold 3 values"):
        contrastive_loss(points, [0, 1])


@pytest.mark.parametrize("name", ["isolation_forest", "local_outlier_factor", "graph_distance", "random_walk"])
def test_a_detector_takes_arrays_of_images(name):
    random = np.random.default_rng(0)
    labelled, pool = random.normal(size=(20, 2, 2)), random.normal(size=(60, 2, 2))
    pool[30:] += 20
    weights = methods.rank_weights(getattr(methods, name)(pool, labelled).numpy(), beta=3)
    assert weights[:30].mean() > 3 * weights[30:].mean()
    with pytest.raises(FewlabelError, match="same shape"):
        getattr(methods, name)(pool, labelled[:, 0])
