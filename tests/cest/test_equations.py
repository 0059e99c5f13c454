"""Paper 1's equations against values worked out by hand, with properties beside them."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import entropy

from fewlabel.cest import certainty, graph, losses
from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.later.shares import shift_to_guess_shares
from fewlabel.runtime.cpu import Dropout

seeds = st.integers(0, 10_000)


def pairs(edges):
    return {tuple(pair) for pair in edges.nonzero().tolist()}


def test_mc_dropout_varies_around_the_plain_pass():
    torch.manual_seed(0)
    model, x = TextModel(Head(16, 3, Settings())), torch.randn(5, 16)
    passes = certainty.mc_dropout(model, x, 300)
    assert passes.shape == (300, 5, 3)
    assert passes.std(0).min() > 0.005
    assert torch.allclose(passes.mean(0), model.read(x)[0].softmax(1), atol=0.02)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    out = Dropout(0.25)(torch.ones(301, 333))
    assert out.unique().tolist() == approx([0, 4 / 3])
    assert (out == 0).float().mean() == approx(0.25, abs=0.005)
    assert torch.equal(Dropout(0.0)(out), out) and torch.equal(Dropout(0.5).eval()(out), out)


def test_bald():
    # H(0.7, 0.3) = 0.610864, H(0.9, 0.1) = 0.325083 and H(0.5, 0.5) = 0.693147
    passes = torch.tensor([[[0.9, 0.1], [0.5, 0.5], [1, 0]], [[0.5, 0.5], [0.5, 0.5], [0, 1]]])
    assert certainty.bald(passes).tolist() == approx([0.101749, 0, 0.693147], abs=1e-6)


@given(seeds, st.integers(2, 14))
def test_bald_is_the_mean_divergence_from_the_mean(seed, classes):
    torch.manual_seed(seed)
    passes = (3 * torch.randn(6, 4, classes)).softmax(-1)
    expected = entropy(passes, passes.mean(0, keepdim=True), axis=-1).mean(0)
    assert certainty.bald(passes).tolist() == approx(expected, abs=1e-5)


def test_sampling_probabilities():
    assert certainty.sampling_probabilities(torch.tensor([0, 0.5, 0.5])).tolist() == approx([0.5, 0.25, 0.25])


def test_a_gain_above_one_is_drawn_last():
    torch.manual_seed(0)
    chances = certainty.sampling_probabilities(torch.tensor([0.2, 1.3, 0.9]))
    assert all(set(chances.multinomial(2).tolist()) == {0, 2} for _ in range(50))
    assert sorted(chances.multinomial(3).tolist()) == [0, 1, 2]
    assert certainty.sampling_probabilities(torch.tensor([1.5, 2.0])).tolist() == approx([0.5, 0.5])


def test_ust_draws_equally_from_each_pseudo_class():
    labels = torch.tensor([0] * 18 + [2] * 2)
    assert labels[certainty.sample_by_class(torch.ones(20) / 20, labels, 10)].bincount().tolist() == [5, 0, 5]


def test_reliability():
    # p(label) is 0.9 and 0.5 for the first text: variance 0.04. It is 0.8 twice for the second.
    passes = torch.tensor([[[0.9, 0.1, 0], [0.2, 0.8, 0]], [[0.5, 0.2, 0.3], [0, 0.8, 0.2]]])
    gamma = certainty.node_reliability(passes, torch.tensor([0, 1]))
    assert gamma.tolist() == approx([0.96, 1])
    assert graph.edge_reliability(gamma)[0, 1] == approx(0.98)


def test_variance_weights():
    # p(label) is 1/2 ± 0.1 and 1/2 ± 0.001, so the variances are 1e-2 and 1e-6, and their logarithms as 1 to 3.
    p = torch.tensor([[0.6, 0.501], [0.4, 0.499]], dtype=torch.float64)
    weights = certainty.variance_weights(torch.stack([p, 1 - p], 2), torch.tensor([0, 0]))
    assert weights.tolist() == approx([0.5, 1.5], rel=0.01)


def test_phce_and_its_slope():
    # -10 * 0.05 + ln 10 + 1 = 2.802585; at p = 1 / tau both branches give ln 10
    p = torch.tensor([0.05, 0.1, 0.5], dtype=torch.float64, requires_grad=True)
    loss = losses.phce(torch.stack([p, 1 - p], 1).log(), torch.zeros(3, dtype=torch.long), tau=10)
    assert loss.tolist() == approx([2.802585, 2.302585, 0.693147])
    assert torch.autograd.grad(loss.sum(), p)[0].tolist() == approx([-10, -10, -2])


@given(seeds, st.floats(1, 50))
def test_phce_is_finite_and_never_above_cross_entropy(seed, tau):
    torch.manual_seed(seed)
    logits, labels = (100 * torch.randn(8, 3)).requires_grad_(), torch.randint(3, (8,))
    loss = losses.phce(logits, labels, tau)
    assert (loss <= torch.nn.functional.cross_entropy(logits, labels, reduction="none") + 1e-5).all()
    assert torch.autograd.grad(loss.sum(), logits)[0].isfinite().all()


def test_the_graph_and_its_reliable_part():
    whole = graph.similarity_graph(torch.tensor([0, 0, 0, 1]))
    assert pairs(whole.positive) == {(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)}
    assert pairs(whole.negative) == {(0, 3), (1, 3), (2, 3), (3, 0), (3, 1), (3, 2)}
    kept = graph.reliable_subgraph(whole, torch.tensor([0.8, 0.9, 1.0, 0.7]), k=1)
    assert pairs(kept.positive) == {(0, 2), (1, 2), (2, 1)}
    assert pairs(kept.negative) == {(0, 3), (1, 3), (2, 3), (3, 2)}


@given(seeds, st.integers(1, 12), st.integers(1, 15))
def test_the_reliable_subgraph_agrees_with_sorting(seed, nodes, k):
    torch.manual_seed(seed)
    labels, gamma = torch.randint(3, (nodes,)), torch.rand(nodes, dtype=torch.float64)
    kept = graph.reliable_subgraph(graph.similarity_graph(labels), gamma, k)
    for edges, same in ((kept.positive, True), (kept.negative, False)):
        for i in range(nodes):
            others = [j for j in range(nodes) if j != i and (labels[j] == labels[i]) == same]
            assert set(edges[i].nonzero().flatten().tolist()) == set(sorted(others, key=lambda j: -gamma[j])[:k])


def test_contrastive():
    # Root-mean-square distances: 0-1 is 2 (positive: 4), 0-2 is 0.5 (negative: 0.25), 1-2 is 1.5 (past the margin).
    h = torch.tensor([[0, 0], [2, 2], [0.5, 0.5]])
    assert graph.contrastive(h, graph.similarity_graph(torch.tensor([0, 0, 1])), margin=1) == approx(4.25 / 3)


@pytest.mark.parametrize("labels", [[0], [0, 0], [0, 1]])
def test_contrastive_has_a_gradient_where_points_coincide(labels):
    h = torch.zeros(len(labels), 4, requires_grad=True)
    graph.contrastive(h, graph.similarity_graph(torch.tensor(labels)), 1).backward()
    assert h.grad.isfinite().all()


def test_a_threshold_keeps_the_confident_guesses():
    confidence = torch.tensor([0.95, 0.5, 0.9, 0.89, 0.99])
    assert certainty.confident(confidence, 0.9).tolist() == [True, False, True, False, True]
    assert certainty.confident(confidence, 1.0).tolist() == [False] * 4 + [True]


@given(seeds, st.integers(2, 4))
def test_the_control_moves_guesses_to_equal_shares(seed, classes):
    torch.manual_seed(seed)
    logits = torch.randn(600, classes) + 2 * torch.randn(classes)
    guesses = (logits + shift_to_guess_shares(logits, torch.ones(classes) / classes)).argmax(1)
    assert guesses.bincount().tolist() == approx([600 / classes] * classes, abs=5)
