"""Seeded splits. They return row numbers, so that labels can stay behind."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.data.catalogue import Dataset
from fewlabel.errors import FewlabelError


def shuffled(count: int, seed: int) -> np.ndarray:
    """0 to `count` - 1 in a seeded order. `RandomState` keeps its stream across NumPy versions."""
    return np.random.RandomState(seed).permutation(count)


def fixed_sample(count: int, size: int) -> np.ndarray:
    """The same `size` rows whatever the run's seed; 0 takes them all. A smaller sample is part of a larger one."""
    return shuffled(count, seed=2022)[: size or count]


def draw_labels(
    labels: np.ndarray,
    classes: list[str],
    per_class: int | np.ndarray,
    seed: int,
    validation_per_class: int = 0,
    needed_of: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labelled, validation and unlabelled rows of one seed. A seed's 10 labels a class are among its 30.

    Every class must have enough rows, or else the first `needed_of` classes.
    """
    order = shuffled(len(labels), seed)
    rank = np.empty(len(labels), dtype=int)  # each row's place among the rows of its class
    wanted = np.broadcast_to(per_class, len(classes))
    needed = wanted + validation_per_class
    for index, name in enumerate(classes):
        members = labels[order] == index
        if members.sum() < needed[index] and name in classes[:needed_of]:
            raise FewlabelError(
                f"The class {name!r} has {members.sum()} examples, but {needed[index]} labels per class were asked "
                "for. Ask for fewer labels, or use a larger pool."
            )
        rank[members] = np.arange(members.sum())
    is_labelled, is_unlabelled = rank < wanted[labels[order]], rank >= needed[labels[order]]
    return order[is_labelled], order[~is_labelled & ~is_unlabelled], order[is_unlabelled]


@dataclass(frozen=True)
class Split:
    """Paper 2's split (section 5.1), which all scenarios of a seed share. Only `test` numbers test images."""

    labelled: np.ndarray
    pure: np.ndarray  # the unlabelled images of known classes
    novel: np.ndarray
    validation: np.ndarray  # known classes only, as is `test`
    test: np.ndarray

    @property
    def dirty(self) -> np.ndarray:
        """The pure pool, whole, and the novel images after it."""
        return np.concatenate([self.pure, self.novel])

    def mixed(self, novel_share: float) -> "Split":
        """The split whose dirty pool is as large as this one's pure pool, and has that share of novel images."""
        size = min(len(self.pure), len(self.novel))
        novel = round(novel_share * size)
        return replace(self, pure=self.pure[: size - novel], novel=self.novel[:novel])


def hold_out(data: Dataset, validation_size: int, spare: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The validation rows and the rest. No seed changes them.

    Our sets give equally many of each class, as in the paper. A reader's own set keeps the shares of its classes.
    No run is scored on a novel class. So one that would be left with fewer than `spare` images keeps them all.
    """
    labels, sizes = data.train_labels, np.bincount(data.train_labels, minlength=len(data.classes))
    each = np.full(len(sizes), validation_size // len(sizes))
    if data.is_own:
        each = np.rint(validation_size * sizes / len(labels)).astype(int).clip(1)
    held, _, _ = draw_labels(labels, data.classes, each, seed=2019, needed_of=data.known)
    held = held[(labels[held] < data.known) | (sizes >= each + spare)[labels[held]]]
    order = shuffled(len(labels), seed=2019)
    return held, order[~np.isin(order, held)]


def split_images(data: Dataset, labels: int, pool_size: int, validation_size: int, seed: int) -> Split:
    """`labels` labelled images in all, and at most `pool_size` known and `pool_size` novel ones (0: no limit)."""
    per_class = labels // data.known
    held, rest = hold_out(data, validation_size, spare=per_class)
    labelled, _, unlabelled = draw_labels(data.train_labels[rest], data.classes, per_class, seed, needed_of=data.known)
    known = data.train_labels < data.known
    labelled, unlabelled = rest[labelled], rest[unlabelled]
    novel = np.concatenate([labelled[~known[labelled]], unlabelled[~known[unlabelled]]])
    return Split(
        labelled=labelled[known[labelled]],
        pure=unlabelled[known[unlabelled]][: pool_size or None],
        novel=novel[: pool_size or None],
        validation=held[known[held]],
        test=np.flatnonzero(data.test_labels < data.known),
    )
