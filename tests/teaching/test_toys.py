"""Each toy shows its effect on most seeds, and the pages show a typical one. The basics are in test_notebooks.py."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from fewlabel import FewlabelError
from fewlabel.cest import certainty, graph
from fewlabel.runtime.devices import seeded
from fewlabel.teaching.toys import CestToy, NovelToy

SEEDS = range(7)


@cache
def cest(method, seed, **changes):
    return CestToy(method, seed=seed, **changes).accuracy


@cache
def novel(algorithm, scenario, seed):
    return NovelToy(algorithm, scenario, seed=seed).accuracy


def curve_with_flipped_labels(method, seed):
    toy = CestToy(method, seed=seed, tau=2.0, label_noise=0.4, iterations=10, student_lr=0.05)
    return np.mean([entry["accuracy"] for entry in toy.history[1:]])


def silhouette(method, seed):
    toy = CestToy(method, 5, seed, hidden=2, hidden_dropout=0, weight_decay=0.2, lam=0.5)
    return 100 * silhouette_score(toy.model.read(toy.encode(toy.test.xy))[1], toy.test.labels)


@cache
def teachers_doubts(seed):
    """The dropout passes of the teacher in cest_method, its pseudo-labels, and the truth."""
    toy = CestToy("supervised", seed=seed, weight_decay=0.1)
    with seeded(0):
        passes = certainty.mc_dropout(toy.model, toy.encode(toy.pool.xy), passes=50)
    return passes, passes.mean(0).argmax(1), toy.pool.labels


def bald_of_mistakes(seed):
    """By how many percent it exceeds that of the correct pseudo-labels."""
    passes, labels, truth = teachers_doubts(seed)
    bald = certainty.bald(passes)
    return 100 * (bald[labels != truth].mean() / bald[labels == truth].mean() - 1).item()


def wrong_edges_removed(seed):
    """The fall in the percentage of positive edges that join two true classes."""
    passes, labels, truth = teachers_doubts(seed)
    whole = graph.similarity_graph(labels)
    kept = graph.reliable_subgraph(whole, certainty.node_reliability(passes, labels), 2)
    differs = (truth[:, None] != truth).float()
    return 100 * (differs[whole.positive].mean() - differs[kept.positive].mean()).item()


def novel_effects(algorithm):
    def lead(better, worse):
        return lambda seed: novel(algorithm, better, seed) - novel(algorithm, worse, seed)

    return {
        f"a pure pool helps {algorithm}": lead("include_pure", "exclude"),
        f"a novel class hurts {algorithm}": lead("include_pure", "include_dirty"),
        f"the weights help {algorithm}": lead("with_weights", "include_dirty"),
    }


EFFECTS = {
    "CEST helps with one label": lambda s: (
        cest("cest", s, labels_per_class=1) - cest("supervised", s, labels_per_class=1)
    ),
    "CEST helps with two labels": lambda s: cest("cest", s) - cest("supervised", s),
    "a good encoder beats CEST on a poor one": lambda s: cest("supervised", s) - cest("cest", s, roughness=4.0),
    "PHCE helps": lambda s: curve_with_flipped_labels("cest", s) - curve_with_flipped_labels("no_robust_loss", s),
    "the graph separates the classes": lambda s: silhouette("no_robust_loss", s) - silhouette("no_smoothness", s),
    "BALD is higher for mistakes": bald_of_mistakes,
    "the sub-graph has fewer wrong edges": wrong_edges_removed,
    **novel_effects("pseudo_label"),
    **novel_effects("mean_teacher"),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_most_seeds_show_the_effect_and_seed_0_is_neither_the_best_nor_the_worst(name):
    shown, *others = effects = np.array([EFFECTS[name](seed) for seed in SEEDS])
    assert (effects > 0).sum() >= 5 and np.median(effects) > 0.5, effects
    assert min(others) < shown < max(others) and 0.5 <= shown / np.median(effects) <= 2, effects


def test_a_novel_class_is_placed_by_name_or_by_point():
    named, given = (NovelToy("pseudo_label", "include_dirty", place=each, epochs=6) for each in ("behind", (3.0, 0.0)))
    assert named.novel.equal(given.novel) and named.novel.mean(0).tolist() == pytest.approx([3, 0], abs=0.1)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"place": "abvoe"}, "Did you mean 'above'"),
        ({"novel_share": 1}, "from 0 to 0.95"),
        ({"scenario": "x"}, "scenario"),
    ],
)
def test_a_bad_argument_is_named(changes, said):
    with pytest.raises(FewlabelError, match=said):
        NovelToy(**{"algorithm": "pseudo_label", "scenario": "include_dirty"} | changes)
