"""What the image runs of a set share: a seed's split, the VAE, and how strange each image of the pool is."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from fewlabel import keys
from fewlabel.data.splits import Split, hold_out, split_images
from fewlabel.errors import FewlabelError
from fewlabel.interface.flat import IMAGE_METHODS, Settings
from fewlabel.later import features
from fewlabel.later.detectors import DETECTORS
from fewlabel.novel.networks import network_a, network_b
from fewlabel.novel.vae import VAE, convolutional_vae, dense_vae, train_vae
from fewlabel.novel.weights import nearest_labelled_distance
from fewlabel.runs import image_sets
from fewlabel.runs.image_sets import data_of
from fewlabel.runs.image_settings import Images, ImageSpec
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import digest
from fewlabel.sweep.run import Run

VERSION = 1  # of the image runs, and of what is cached for them
DETECTOR_VERSION = 1


def data_key(run: Run) -> str:
    """Stands for the set's content and its arrangement, in the key of what is cached."""
    changed = {
        name: value for name, value in run.pick(*image_sets.SETTINGS).items() if value != keys.NEUTRAL_FOR_IMAGES[name]
    }
    return digest(run.fingerprint, changed) if changed else run.fingerprint


def split_of(run: Run) -> Split:
    images: Images = run.spec.images
    split = split_images(data_of(run), images.labels, images.pool_images, images.validation_images, run.seed)
    return split if images.novel_share is None else split.mixed(images.novel_share)


def left_out(run: Run, split: Split) -> dict[str, int]:
    """How many unlabelled images of known and of novel classes the set has, and how many of them the pool holds."""
    images: Images = run.spec.images
    whole = split_images(data_of(run), images.labels, 0, images.validation_images, run.seed)
    used = {"known_in_pool": len(split.pure), "novel_in_pool": len(split.novel) if run.spec.setup.is_dirty else 0}
    return used | {"known_in_set": len(whole.pure), "novel_in_set": len(whole.novel)}


def loop_settings(spec: ImageSpec, labelled: int, pure: int, dirty: int) -> Settings:
    """The loop's settings, with the length of an epoch worked out from these numbers of images."""
    setup, loop = spec.setup, spec.loop
    if loop.steps_per_epoch:
        return loop
    if setup.scenario == "exclude" and not setup.equal_steps:  # the authors: one pass over the labels
        batch = loop.labelled_batch + loop.unlabelled_batch
        return loop.changed(labelled_batch=batch, steps_per_epoch=math.ceil(labelled / batch))
    pool = dirty if spec.images.mixed_pool or (setup.is_dirty and not setup.equal_steps) else pure
    return loop.changed(steps_per_epoch=math.ceil(pool / loop.unlabelled_batch))


def network_for(algorithm: str, colour: bool, classes: int, width: float) -> nn.Module:
    outputs = classes * IMAGE_METHODS[algorithm].outputs_a_class
    return (network_b if colour else network_a)(outputs, width)


def vae_for(colour: bool) -> VAE:
    return convolutional_vae() if colour else dense_vae()


def vae_key(run: Run) -> str:
    return digest(VERSION, data_key(run), run.pick("validation_images", "vae_steps", "vae_version", "split_version"))


def pixels(images: Any, device: torch.device) -> Tensor:
    """uint8 images as values from 0 to 1, channels last, on the device."""
    return torch.from_numpy(images).to(device).float().div_(255).contiguous(memory_format=torch.channels_last)


def backbone_inputs(run: Run, seen: np.ndarray) -> list[Tensor]:
    """The vectors of the training images and of the test images, centred on the training rows that are `seen`."""
    train, test = image_sets.vectors_of(run)
    return [image_sets.centred(each, on=train[seen]) for each in (train, test)]


def vae_of(run: Run, device: torch.device) -> Arrays:
    """Every training image's code, and a few reconstructions. One VAE serves all seeds and both methods."""
    data = data_of(run)

    def fit() -> Arrays:
        images, (_, rows) = pixels(data.train, device), hold_out(data, run.settings["validation_images"])
        with seeded(0):
            vae = vae_for(images.shape[1] > 1).to(device)
            codes = train_vae(vae, images[rows], run.settings["vae_steps"]).codes(images)
        shown = [rows[data.train_labels[rows] == label][0] for label in range(len(data.classes))]
        rebuilt = vae.decoder(codes[shown]).detach().sigmoid().mul(255).byte()
        return {"codes": codes.cpu().numpy(), "shown": np.array(shown), "reconstructions": rebuilt.cpu().numpy()}

    return cached("vae", vae_key(run), fit)


def distances_of(run: Run, split: Split, space: str, device: torch.device) -> Tensor:
    """Each dirty-pool image's distance to the nearest labelled one, between "vae" codes or "raw" inputs."""
    if space == "raw" and run.spec.images.backbone:
        vectors = backbone_inputs(run, np.concatenate([split.labelled, split.dirty]))[0]
        return nearest_labelled_distance(vectors[split.dirty], vectors[split.labelled])
    if space == "vae":
        codes = torch.from_numpy(vae_of(run, device)["codes"])
        return nearest_labelled_distance(codes[split.dirty], codes[split.labelled])

    def measure() -> Arrays:
        images = torch.from_numpy(np.asarray(data_of(run).train))
        found = nearest_labelled_distance(images[split.dirty].to(device), images[split.labelled].to(device))
        return {"distances": found.cpu().numpy() / 255}

    key = digest(VERSION, data_key(run), split.dirty, split.labelled)
    return torch.from_numpy(cached("distances", key, measure)["distances"])


def _vectors(run: Run, rows: np.ndarray, device: torch.device) -> Tensor:
    """Some training images in the run's space."""
    space, images = run.settings["space"], np.asarray(data_of(run).train)
    if space == "vae":
        return torch.from_numpy(vae_of(run, device)["codes"][rows])
    if space == "backbone":
        if not run.spec.images.backbone:
            raise FewlabelError("space='backbone' needs a backbone.")
        return backbone_inputs(run, rows)[0][rows]
    if space == "pretrained":
        name = run.settings["pretrained"]

        def read() -> Arrays:
            return {"features": features.pretrained_features(pixels(images, device), name).half().cpu().numpy()}

        key = digest(DETECTOR_VERSION, data_key(run), run.settings.get("pretrained_files", name))
        everything = cached("features", key, read)["features"]
        return features.principal_components(torch.from_numpy(everything[rows]).float())
    change = features.edge_histograms if space == "edges" else torch.nn.Flatten()
    return features.principal_components(
        torch.cat([change(each).cpu() for each in pixels(images[rows], device).split(200)])
    )


def strangeness_of(run: Run, split: Split, detectors: Iterable[str], device: torch.device) -> dict[str, Tensor]:
    """Each detector's score for each image of the dirty pool, in the run's space."""
    vectors = cache(lambda: _vectors(run, np.concatenate([split.labelled, split.dirty]), device))
    space = run.pick("space", "vae_steps", "vae_version", "pretrained", "pretrained_files", "validation_images")
    space |= run.pick("split_version") | (
        run.pick("backbone", "backbone_files") if space["space"] == "backbone" else {}
    )

    def scores(detector: str) -> Tensor:
        def measure() -> Arrays:
            known = len(split.labelled)
            return {"strangeness": DETECTORS[detector](vectors()[known:], vectors()[:known]).numpy()}

        key = digest(DETECTOR_VERSION, data_key(run), split.dirty, split.labelled, space, detector)
        return torch.from_numpy(cached("strangeness", key, measure)["strangeness"])

    return {detector: scores(detector) for detector in detectors}


def auroc(strangeness: Tensor, split: Split) -> float:
    """In percent: the chance that a novel image of the dirty pool is stranger than a known one."""
    return 100 * float(roc_auc_score(np.arange(len(split.dirty)) >= len(split.pure), rankdata(strangeness)))
