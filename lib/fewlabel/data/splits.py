"""Seeded splits. They return row numbers, so that labels can stay behind."""

import numpy as np

from fewlabel.errors import FewlabelError


def shuffled(count: int, seed: int) -> np.ndarray:
    """0 to `count` - 1 in a seeded order. `RandomState` keeps its stream across NumPy versions."""
    return np.random.RandomState(seed).permutation(count)


def fixed_sample(count: int, size: int) -> np.ndarray:
    """The same `size` rows whatever the run's seed; 0 takes them all. A smaller sample is part of a larger one."""
    return shuffled(count, seed=2022)[: size or count]


def draw_labels(
    labels: np.ndarray, classes: list[str], per_class: int, seed: int, validation_per_class: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labelled, validation and unlabelled rows of one seed. A seed's 10 labels a class are among its 30."""
    order = shuffled(len(labels), seed)
    rank = np.empty(len(labels), dtype=int)  # each row's place among the rows of its class
    needed = per_class + validation_per_class
    for index, name in enumerate(classes):
        members = labels[order] == index
        if members.sum() < needed:
            raise FewlabelError(
                f"The class {name!r} has {members.sum()} examples, but {needed} labels per class were asked for. "
                "Ask for fewer labels, or use a larger pool."
            )
        rank[members] = np.arange(members.sum())
    return order[rank < per_class], order[(rank >= per_class) & (rank < needed)], order[rank >= needed]
