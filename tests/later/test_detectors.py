import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.later import detectors, features
from fewlabel.methods import rank_weights
from fewlabel.runs.plane import clusters

LINE = torch.tensor([[0.0], [1.0], [2.5], [4.5], [50.0], [51.0]])  # nearest neighbours make a chain of four, and a pair


def test_graph_distance_on_a_line():
    found = detectors.graph_distance(LINE[1:], LINE[:1], neighbours=1)
    assert found.tolist() == pytest.approx([1, 2.5, 4.5, math.inf, math.inf])


def test_random_walk_on_a_line():
    # Within three steps: 1/2 + 1/8 from the first point, and 1/4 from the second and from the third.
    found = detectors.random_walk(LINE[1:], LINE[:1], neighbours=1, steps=3)
    assert (-found).tolist() == pytest.approx([5 / 8, 1 / 4, 1 / 4, 0, 0])


@given(st.integers(0, 99), st.integers(1, 40))
def test_the_graph_is_the_same_in_any_blocks(seed, block):
    points = torch.randn(30, 4, generator=torch.Generator().manual_seed(seed))
    distances = torch.cdist(points, points).fill_diagonal_(torch.inf)
    near = distances <= distances.sort().values[:, 2:3]
    graph = torch.tensor(detectors.neighbour_graph(points, 3, block).toarray())
    assert torch.allclose(graph, distances.where(near | near.T, 0), atol=1e-4)


@pytest.mark.parametrize("name", detectors.DETECTORS)
def test_a_far_cluster_is_stranger(name):
    pool, labelled = clusters([(0, 0), (9, 9)], 60, (1, 1), seed=0).xy, clusters([(0, 0)], 20, (1, 1), seed=1).xy
    known, novel = detectors.DETECTORS[name](pool, labelled).split(60)
    assert novel.min() > known.quantile(0.8)


def test_rank_weights():
    # The ranks are 1, 1/3 and 2/3, so at beta = 3 log 2 the weights are as 1 : 4 : 2.
    found = rank_weights(torch.tensor([math.inf, -5, 0.1]), 3 * math.log(2))
    assert found.tolist() == pytest.approx([3 / 7, 12 / 7, 6 / 7])


def test_an_edge_falls_in_its_own_direction():
    image = torch.zeros(1, 1, 28, 28)
    image[..., 14:] = 1
    for turns, direction in enumerate((0, 9, 6, 3)):
        cells = features.edge_histograms(image.rot90(turns, (2, 3))).view(features.DIRECTIONS, -1)
        assert cells.sum(1).argmax() == direction


def test_pretrained_features_reach_a_run(image_study, one_job, tmp_path):
    import transformers

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "resnet")
    chosen = {"space": "pretrained", "pretrained": str(tmp_path / "resnet"), "detector": "random_walk"}
    row = image_study.collect(image_study.image_runs("pseudo_label", "with_weights_other", **chosen)).iloc[0]
    assert row["mean_weight"] == pytest.approx(1) and row["auroc"] > 60
