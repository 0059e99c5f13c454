"""What the image runs of a set share: a seed's split, the VAE, and how strange each image of the pool is."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score
from torch import Tensor

from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES
from fewlabel.data.splits import Split, hold_out, split_images
from fewlabel.novel import features
from fewlabel.novel.detectors import DETECTORS
from fewlabel.novel.settings import Settings
from fewlabel.novel.vae import convolutional_vae, dense_vae, train_vae
from fewlabel.novel.weights import nearest_labelled_distance
from fewlabel.runtime.cache import Arrays, cache_folder, cached
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import digest
from fewlabel.settings import Checked, choice, number, switch
from fewlabel.sweep.run import Run

VERSION = 1  # of the image runs, and of what is cached for them
DETECTOR_VERSION = 1
COLOUR_VAE_VERSION = 2
SCENARIOS = ("exclude", "include_pure", "include_dirty", "with_weights_raw", "with_weights_vae")
OTHER_WEIGHTS = "with_weights_other"  # not in the paper: a dirty pool, weighted by one of `novel.detectors`


@dataclass(frozen=True)
class ImageSettings(Checked):
    algorithm: str = choice("pseudo_label", "mean_teacher", "fixmatch", "openmatch")
    scenario: str = choice(*SCENARIOS, OTHER_WEIGHTS)
    labels: int = number(50, 2)  # in all, equally many of each known class
    pool_images: int = number(10_000, 0)  # of known classes; a dirty pool adds as many novel ones. 0: all there are
    mixed_pool: bool = switch(False)  # a dirty pool is only as large as the pure one,
    novel_share: float = number(0.5, 0, 1)  # and this share of it is novel
    validation_images: int = number(5000, 10)  # held out from all ten classes
    scored_on: str = choice("test", "validation")  # a tuning run never sees the test images
    scored_each_epoch: bool = switch(False)  # for the history; the last epoch's score still stands
    width: float = number(1.0, 0.01, 16)  # of the network; 1 is the paper's
    standardise: bool = switch(True)  # by the labelled images' mean and deviation; or else pixels run from 0 to 1
    input_noise: float = number(0.0, 0)  # its standard deviation, in the units that the network reads
    dropout: float = number(0.0, 0, 0.95)
    scored_network: str = choice("teacher", "student")  # whose accuracy is Mean Teacher's
    equal_steps: bool = switch(False)  # with steps_per_epoch = 0: every scenario's epoch is as long as a pure pool's
    beta: float = number(1.0, 0)  # eq. 4
    divide_by_max: bool = switch(True)
    constant_weight: bool = switch(False)  # a control: every image gets the mean of the weights
    vae_steps: int = number(3000, 1)
    detector: str = choice(*DETECTORS)  # this and the next two belong to the scenario OTHER_WEIGHTS
    space: str = choice("vae", "pixels", "edges", "pretrained")
    pretrained: str = "microsoft/resnet-18"  # a ResNet on the Hugging Face Hub, or a folder

    @property
    def is_dirty(self) -> bool:
        return self.scenario not in ("exclude", "include_pure")


@dataclass(frozen=True)
class ImageSpec(Checked):
    setup: ImageSettings = ImageSettings()
    loop: Settings = Settings(ramp_start=0, ramp_end=0)  # a run that reads no ramp may be of any length


def split_of(run: Run[ImageSpec]) -> Split:
    setup = run.spec.setup
    split = split_images(sources.load(run.dataset), setup.labels, setup.pool_images, setup.validation_images, run.seed)
    return split.mixed(setup.novel_share) if setup.mixed_pool else split


def pixels(images: Any, device: torch.device) -> Tensor:
    """uint8 images as values from 0 to 1, channels last, on the device."""
    return torch.from_numpy(images).to(device).float().div_(255).contiguous(memory_format=torch.channels_last)


def vae_of(run: Run[ImageSpec], device: torch.device) -> Arrays:
    """Every training image's code, and a few reconstructions. One VAE serves all seeds and both methods."""
    setup, data = run.spec.setup, sources.load(run.dataset)

    def fit() -> Arrays:
        images, (_, rows) = pixels(data.train, device), hold_out(data, setup.validation_images)
        with seeded(0):
            vae = (dense_vae() if images.shape[1] == 1 else convolutional_vae()).to(device)
            codes = train_vae(vae, images[rows], setup.vae_steps).codes(images)
        shown = [rows[data.train_labels[rows] == label][0] for label in range(len(data.classes))]
        rebuilt = vae.decoder(codes[shown]).detach().sigmoid().mul(255).byte()
        return {"codes": codes.cpu().numpy(), "shown": np.array(shown), "reconstructions": rebuilt.cpu().numpy()}

    return cached("vae", _vae_key(run), fit)


def _vae_key(run: Run[ImageSpec]) -> str:
    return digest(VERSION, run.fingerprint, run.pick("validation_images", "vae_steps", "vae_version"))


def shared_work(run: Run[ImageSpec]) -> dict[str, float]:
    """The operations of the run's VAE, if it has one and the cache lacks it."""
    if "vae_steps" not in run.settings or (cache_folder("vae") / f"{_vae_key(run)}.npz").exists():
        return {}
    return {run.dataset + _vae_key(run): run.spec.setup.vae_steps * (13e9 if SOURCES[run.dataset].colour else 4e8)}


def distances_of(run: Run[ImageSpec], split: Split, space: str, device: torch.device) -> Tensor:
    """Each dirty-pool image's distance to the nearest labelled one, in "raw" pixels or "vae" codes."""
    if space == "vae":
        codes = torch.from_numpy(vae_of(run, device)["codes"])
        return nearest_labelled_distance(codes[split.dirty], codes[split.labelled])

    def measure() -> Arrays:
        images = torch.from_numpy(np.asarray(sources.load(run.dataset).train))
        found = nearest_labelled_distance(images[split.dirty].to(device), images[split.labelled].to(device))
        return {"distances": found.cpu().numpy() / 255}

    key = digest(VERSION, run.fingerprint, split.dirty, split.labelled)
    return torch.from_numpy(cached("distances", key, measure)["distances"])


def _vectors(run: Run[ImageSpec], rows: np.ndarray, device: torch.device) -> Tensor:
    """Some training images in the run's space."""
    space, images = run.spec.setup.space, np.asarray(sources.load(run.dataset).train)
    if space == "vae":
        return torch.from_numpy(vae_of(run, device)["codes"][rows])
    if space == "pretrained":
        name = run.spec.setup.pretrained

        def read() -> Arrays:
            return {"features": features.pretrained_features(pixels(images, device), name).half().cpu().numpy()}

        key = digest(DETECTOR_VERSION, run.fingerprint, run.settings.get("pretrained_files", name))
        everything = cached("features", key, read)["features"]
        return features.principal_components(torch.from_numpy(everything[rows]).float())
    change = features.edge_histograms if space == "edges" else torch.nn.Flatten()
    return features.principal_components(
        torch.cat([change(each).cpu() for each in pixels(images[rows], device).split(200)])
    )


def strangeness_of(
    run: Run[ImageSpec], split: Split, detectors: Iterable[str], device: torch.device
) -> dict[str, Tensor]:
    """Each detector's score for each image of the dirty pool, in the run's space."""
    vectors = cache(lambda: _vectors(run, np.concatenate([split.labelled, split.dirty]), device))
    space = run.pick("space", "vae_steps", "vae_version", "pretrained", "pretrained_files", "validation_images")

    def scores(detector: str) -> Tensor:
        def measure() -> Arrays:
            known = len(split.labelled)
            return {"strangeness": DETECTORS[detector](vectors()[known:], vectors()[:known]).numpy()}

        key = digest(DETECTOR_VERSION, run.fingerprint, split.dirty, split.labelled, space, detector)
        return torch.from_numpy(cached("strangeness", key, measure)["strangeness"])

    return {detector: scores(detector) for detector in detectors}


def auroc(strangeness: Tensor, split: Split) -> float:
    """In percent: the chance that a novel image of the dirty pool is stranger than a known one."""
    return 100 * float(roc_auc_score(np.arange(len(split.dirty)) >= len(split.pure), rankdata(strangeness)))
