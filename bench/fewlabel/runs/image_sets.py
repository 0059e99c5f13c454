"""An image set as a run sees it: perhaps a sample, with other known classes, or as a backbone's vectors."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from fewlabel.data import sources
from fewlabel.data.catalogue import Dataset
from fewlabel.data.splits import fixed_sample, shuffled
from fewlabel.encoders.pictures import VERSION, PictureEncoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import BackendError, FewlabelError, check_choice
from fewlabel.runs.image_settings import Images
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.files import digest
from fewlabel.sweep.run import Run

SETTINGS = ("known", "imbalance", "sample_images")  # that change a set's rows or classes
BLOCK = 500  # images in a file of the cache


def _samples(data: Dataset, size: int) -> list[np.ndarray]:
    """The training rows and the test rows. The test sample is half as large."""
    counts = (len(data.train_labels), size), (len(data.test_labels), size // 2)
    return [np.sort(fixed_sample(*each)) for each in counts]


def _class_order(data: Dataset, known: str) -> tuple[list[int], int]:
    """The classes with the known ones first, and how many those are. `known` has their names or their numbers."""
    first = list(range(data.known)) if not known else []
    for name in filter(None, map(str.strip, known.split(","))):
        if name not in data.classes and name.isdecimal() and int(name) < len(data.classes):
            name = data.classes[int(name)]
        check_choice("class", name, data.classes)
        first.append(data.classes.index(name))
    if not 2 <= len(set(first)) == len(first) < len(data.classes):
        raise FewlabelError(f"known must name two or more different classes, and not all of them; got {known!r}.")
    return first + [each for each in range(len(data.classes)) if each not in first], len(first)


def _thinned(labels: np.ndarray, imbalance: float) -> np.ndarray:
    """The places that are left when every other class is made `imbalance` times rarer."""
    kept = np.ones(len(labels), bool)
    for rare in range(1, labels.max() + 1, 2):
        places = np.flatnonzero(labels == rare)
        kept[places[shuffled(len(places), seed=rare)[max(round(len(places) / imbalance), 1) :]]] = False
    return np.flatnonzero(kept)


@lru_cache(maxsize=4)
def _arranged(
    name: str, _fingerprint: str, known: str, imbalance: float, size: int
) -> tuple[Dataset, list[np.ndarray]]:
    """The set, and the places of its training and test images within the samples."""
    data = sources.load(name)
    (order, count), parts, places = _class_order(data, known), dict[str, Any](), []
    for part, rows in zip(("train", "test"), _samples(data, size), strict=True):
        labels = np.argsort(order)[getattr(data, f"{part}_labels")[rows]]
        places.append(kept := _thinned(labels, imbalance))
        parts |= {part: np.asarray(getattr(data, part))[rows[kept]], f"{part}_labels": labels[kept]}
    return replace(data, classes=[data.classes[each] for each in order], known=count, **parts), places


def data_of(run: Run) -> Dataset:
    images: Images = run.spec.images
    if (images.known, images.imbalance, images.sample_images) == ("", 1, 0):
        return sources.load(run.dataset)
    return _arranged(run.dataset, run.fingerprint, images.known, images.imbalance, images.sample_images)[0]


def _encoded(images: np.ndarray, backbone: str, revision: str | None, jobs: int) -> np.ndarray:
    """In 8 bits on a CPU, if the backbone allows that. What is cached is found without the model."""
    backend = "onnx-int8" if pick_device().type == "cpu" else "torch"

    def encode(block: np.ndarray) -> Arrays:
        pictures = [Image.fromarray(each.transpose(1, 2, 0).squeeze()) for each in block]
        try:
            return {"vectors": _encoder(backbone, backend).states(pictures, jobs=jobs, cache=False).numpy()}
        except BackendError:
            return {"vectors": _encoder(backbone, "torch").states(pictures, jobs=jobs, cache=False).numpy()}

    blocks = [images[start : start + BLOCK] for start in range(0, len(images), BLOCK)]
    found = [
        cached("backbone", digest(VERSION, revision or backbone, backend, block), partial(encode, block))["vectors"]
        for block in tqdm(blocks, f"Encoding with {backbone}", unit="block", delay=3)
    ]
    return np.concatenate(found)


@lru_cache(maxsize=1)
def _encoder(backbone: str, backend: Any) -> PictureEncoder:
    return PictureEncoder(EncoderSettings(backbone, backend))


_vectors: dict[str, list[np.ndarray]] = {}  # of the latest set's samples


def vectors_of(run: Run, jobs: int = 1) -> list[np.ndarray]:
    """The backbone's vector of each training image of `data_of(run)`, and of each test image."""
    images: Images = run.spec.images
    key = digest(run.dataset, run.fingerprint, run.pick("backbone", "backbone_files", "sample_images"))
    if key not in _vectors:
        _vectors.clear()
        data, revision = sources.load(run.dataset), run.settings.get("backbone_files")
        parts = zip((data.train, data.test), _samples(data, images.sample_images), strict=True)
        _vectors[key] = [_encoded(np.asarray(each)[rows], images.backbone, revision, jobs) for each, rows in parts]
    places = _arranged(run.dataset, run.fingerprint, images.known, images.imbalance, images.sample_images)[1]
    return [vectors[kept] for vectors, kept in zip(_vectors[key], places, strict=True)]


def centred(vectors: np.ndarray, on: np.ndarray) -> Tensor:
    """Less the mean of the vectors `on`, and scaled to a mean square of 1."""
    return normalize(torch.from_numpy(vectors - on.mean(0))) * vectors.shape[1] ** 0.5
