"""Which rows of each text set our stored runs were made from, so that a download can be cut down to the same ones.

`samples.npz` holds no text. For each set it has a checksum of each training and test row, in our order, a hash of
the rows as we spell them, and the fingerprint of our copy.
"""

import hashlib
import html
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fewlabel.data.catalogue import Dataset
from fewlabel.runtime.cache import Arrays, read_arrays
from fewlabel.runtime.files import digest

SAMPLE = "sample"  # the folder, in a downloaded set's, that holds our rows of it
BRACKETS = {
    "-lrb-": "(",
    "-rrb-": ")",
    "-lsb-": "[",
    "-rsb-": "]",
    "-lcb-": "{",
    "-rcb-": "}",
}  # as treebanks write them


def with_brackets(text: str) -> str:
    return re.sub("|".join(BRACKETS), lambda found: BRACKETS[found[0].lower()], text, flags=re.IGNORECASE)


def normalised(text: str) -> str:
    """Its plain letters and digits, in which copies of a set agree though they write everything else differently."""
    text = html.unescape(re.sub(r"\\n|<br ?/?>", " ", with_brackets(text)))
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFC", text).lower())


def checksums(texts: Iterable[str], labels: Iterable[int]) -> np.ndarray:
    """48 bits for each row."""
    rows = (f"{label} {normalised(text)}".encode() for text, label in zip(texts, labels, strict=True))
    return np.array([int.from_bytes(hashlib.sha256(row).digest()[:6]) for row in rows], np.int64)


def spelling(data: Dataset) -> str:
    """A hash of all rows. White space does not count, since BERT's tokenizer does not see it."""
    texts, labels = _rows(data)
    return digest(len(data.train), [" ".join(text.split()) for text in texts], labels.tolist())


@cache
def _stored() -> Arrays:
    return read_arrays(Path(__file__).with_suffix(".npz"))


def our_checksums(name: str) -> np.ndarray:
    """Of the training rows and then of the test rows. A set of which we store no runs has none."""
    return np.concatenate([_stored().get(f"{name}.{part}", np.zeros(0, np.int64)) for part in ("train", "test")])


def _rows(data: Dataset) -> tuple[list[str], np.ndarray]:
    return [*data.train, *data.test], np.concatenate([data.train_labels, data.test_labels])


def our_sample(name: str, data: Dataset) -> Dataset | None:
    """Our rows of `data`, in our order, if it has every one of them."""
    wanted, (texts, labels) = our_checksums(name).tolist(), _rows(data)
    place_of = {checksum: place for place, checksum in enumerate(checksums(texts, labels).tolist())}
    if not wanted or not place_of.keys() >= set(wanted):
        return None
    train, test = np.split([place_of[checksum] for checksum in wanted], [len(_stored()[f"{name}.train"])])
    parts = {"train": [texts[row] for row in train], "test": [texts[row] for row in test]}
    return replace(data, **parts, train_labels=labels[train], test_labels=labels[test])  # type: ignore[arg-type]


def sample_fingerprint(name: str, data: Dataset, is_downloaded: bool) -> str | None:
    """The fingerprint that our records have, if `data` is our sample.

    A download may be spelt differently. A reader's own copy may not, since that may be the point of an experiment.
    """
    if len(data.train) != len(_stored().get(f"{name}.train", ())):
        return None
    is_ours = is_downloaded and np.array_equal(checksums(*_rows(data)), our_checksums(name))
    return str(_stored()[f"{name}.fingerprint"]) if is_ours or spelling(data) == _stored()[f"{name}.spelling"] else None
