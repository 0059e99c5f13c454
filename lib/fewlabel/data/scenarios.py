"""Paper 2's split of an image set: classes 0 to 4 are known, and 5 to 9 are novel (section 5.1)."""

from dataclasses import dataclass, replace

import numpy as np

from fewlabel.data.catalogue import Dataset, Source
from fewlabel.data.splits import draw_labels

KNOWN = Source.known  # classes, in the paper's sets
SCENARIOS = ("exclude", "include_pure", "include_dirty", "with_weights_raw", "with_weights_vae")
RETUNED = "include_dirty_retuned"  # a dirty pool, with a tuned again for it, as the paper does (section 7)
OTHER_WEIGHTS = "with_weights_other"  # not in the paper: a dirty pool, weighted by one of `novel.detectors`


@dataclass(frozen=True)
class Split:
    """Row numbers of the training images, and for `test` of the test images. One seed's scenarios share it."""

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


def hold_out(data: Dataset, validation_size: int) -> tuple[np.ndarray, np.ndarray]:
    """The validation rows, equally many of each class, and the rest. No seed changes them."""
    held, _, rest = draw_labels(data.train_labels, data.classes, validation_size // len(data.classes), seed=2019)
    return held, rest


def split_images(data: Dataset, labels: int, pool_size: int, validation_size: int, seed: int) -> Split:
    """`labels` labelled images in all, and at most `pool_size` known and `pool_size` novel ones (0: no limit)."""
    held, rest = hold_out(data, validation_size)
    labelled, _, unlabelled = draw_labels(data.train_labels[rest], data.classes, labels // data.known, seed)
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
