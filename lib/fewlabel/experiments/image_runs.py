"""One run of paper 2: a method, a scenario and a seed on an image set."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewlabel.data import sources
from fewlabel.data.scenarios import KNOWN, SCENARIOS, Split, hold_out, split_images
from fewlabel.experiments.runs import VERSIONS, Outcome, Run
from fewlabel.novel.mean_teacher import mean_teacher
from fewlabel.novel.networks import network_a, network_b
from fewlabel.novel.pseudo_label import pseudo_label
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, predict
from fewlabel.novel.vae import convolutional_vae, dense_vae, train_vae
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import digest
from fewlabel.settings import Checked, choice, number, switch

METHODS = {"pseudo_label": pseudo_label, "mean_teacher": mean_teacher}


@dataclass(frozen=True)
class ImageSettings(Checked):
    algorithm: str = choice(*METHODS)
    scenario: str = choice(*SCENARIOS)
    labels: int = number(50, KNOWN)  # in all, equally many of each known class
    pool_images: int = number(10_000, 0)  # of known classes; a dirty pool adds as many novel ones. 0: all there are
    validation_images: int = number(5000, 10)  # held out from all ten classes
    scored_on: str = choice("test", "validation")  # a tuning run never sees the test images
    width: float = number(1.0, 0.01, 16)  # of the network; 1 is the paper's
    equal_steps: bool = switch(False)  # with steps_per_epoch = 0: every scenario's epoch is as long as a pure pool's
    beta: float = number(1.0, 0)  # eq. 4
    divide_by_max: bool = switch(True)
    constant_weight: bool = switch(False)  # a control: every image gets the mean of the weights
    vae_steps: int = number(3000, 1)


def specify(dataset: str, name: str, seed: int, changes: dict[str, Any]) -> Run:
    """Check the settings, and blank those that the run does not read, so that equal runs get one key."""
    setup, loop = ImageSettings().updated(changes), Settings().updated(changes)
    settings = asdict(setup) | asdict(loop)
    unread = []
    if setup.scenario == "exclude":
        settings |= {"algorithm": "pseudo_label", "a": 0.0}
        unread += ["ramp_start", "ramp_end"]
    if not setup.scenario.startswith("with_weights"):
        unread += ["beta", "divide_by_max", "constant_weight"]
    if setup.scenario != "with_weights_vae":
        unread.append("vae_steps")
    if settings["algorithm"] == "pseudo_label":
        unread.append("eta")
    else:
        unread.append("ramp_start")
    return Run("image", dataset, name, seed, {key: value for key, value in settings.items() if key not in unread})


def split_of(run: Run) -> Split:
    setup = ImageSettings().updated(run.settings)
    return split_images(sources.load(run.dataset), setup.labels, setup.pool_images, setup.validation_images, run.seed)


def pixels(images: Any, device: torch.device) -> Tensor:
    """uint8 images as values from 0 to 1, channels last, on the device."""
    return torch.from_numpy(images).to(device).float().div_(255).contiguous(memory_format=torch.channels_last)


def vae_of(run: Run, device: torch.device) -> Arrays:
    """Every training image's code, and a few reconstructions. One VAE serves all seeds and both methods."""
    setup, data = ImageSettings().updated(run.settings), sources.load(run.dataset)

    def fit() -> Arrays:
        images, (_, rows) = pixels(data.train, device), hold_out(data, setup.validation_images)
        with seeded(0):
            vae = (dense_vae() if images.shape[1] == 1 else convolutional_vae()).to(device)
            codes = train_vae(vae, images[rows], setup.vae_steps).codes(images)
        shown = [rows[data.train_labels[rows] == label][0] for label in range(len(data.classes))]
        rebuilt = vae.decoder(codes[shown]).detach().sigmoid().mul(255).byte()
        return {"codes": codes.cpu().numpy(), "shown": np.array(shown), "reconstructions": rebuilt.cpu().numpy()}

    return cached("vae", digest(VERSIONS["image"], run.fingerprint, setup.validation_images, setup.vae_steps), fit)


def distances_of(run: Run, split: Split, space: str, device: torch.device) -> Tensor:
    """Each dirty-pool image's distance to the nearest labelled one, in "raw" pixels or "vae" codes."""
    if space == "vae":
        codes = torch.from_numpy(vae_of(run, device)["codes"])
        return nearest_labelled_distance(codes[split.dirty], codes[split.labelled])

    def measure() -> Arrays:
        images = torch.from_numpy(np.asarray(sources.load(run.dataset).train))
        found = nearest_labelled_distance(images[split.dirty].to(device), images[split.labelled].to(device))
        return {"distances": found.cpu().numpy() / 255}

    key = digest(VERSIONS["image"], run.fingerprint, split.dirty, split.labelled)
    return torch.from_numpy(cached("distances", key, measure)["distances"])


def _loop_settings(run: Run, split: Split) -> Settings:
    """The loop's settings, with the length of an epoch worked out."""
    setup, loop = (
        ImageSettings().updated(run.settings),
        Settings().updated({"ramp_start": 0, "ramp_end": 0} | run.settings),
    )
    if loop.steps_per_epoch:
        return loop
    if setup.scenario == "exclude" and not setup.equal_steps:  # the authors: one pass over the labels
        batch = loop.labelled_batch + loop.unlabelled_batch
        return replace(loop, labelled_batch=batch, steps_per_epoch=math.ceil(len(split.labelled) / batch))
    pool = split.pure if setup.equal_steps or setup.scenario == "include_pure" else split.dirty
    return replace(loop, steps_per_epoch=math.ceil(len(pool) / loop.unlabelled_batch))


def prepare(run: Run, jobs: int) -> None:
    split_of(run)  # refuses a budget that the data cannot meet


def cost(run: Run) -> float:
    loop, setup = _loop_settings(run, split_of(run)), ImageSettings().updated(run.settings)
    step = (0.2 if run.dataset == "cifar10" else 0.03) * setup.width**1.8
    passes = 0.5 if setup.scenario == "exclude" else 1.3 if setup.algorithm == "mean_teacher" else 1.1
    return 1 + loop.epochs * loop.steps_per_epoch * step * passes


def train(run: Run, device: torch.device) -> Outcome:
    setup, data, split = ImageSettings().updated(run.settings), sources.load(run.dataset), split_of(run)
    pool = split.pure if setup.scenario in ("exclude", "include_pure") else split.dirty
    if setup.scenario == "exclude":
        pool = pool[:1]  # a = 0, so it is never read
    weights = torch.ones(len(pool))
    if setup.scenario.startswith("with_weights"):
        distances = distances_of(run, split, setup.scenario.removeprefix("with_weights_"), device)
        weights = distance_weights(distances, setup.beta, setup.divide_by_max)
        if setup.constant_weight:
            weights = weights.mean().expand(len(pool))

    train_images, test_images = np.asarray(data.train), np.asarray(data.test)
    spread, centre = torch.std_mean(pixels(train_images[split.labelled], device))  # the same in every scenario

    def standard(images: np.ndarray) -> Tensor:
        return pixels(images, device).sub_(centre).div_(spread)

    labels = torch.from_numpy(data.train_labels[split.labelled]).to(device)
    seen = Data(standard(train_images[split.labelled]), labels, standard(train_images[pool]), weights.to(device))
    network = network_a if train_images.shape[1] == 1 else network_b
    model = network(KNOWN, setup.width).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    scored, history = METHODS[setup.algorithm](model, seen, _loop_settings(run, split))

    if setup.scored_on == "test":
        images, truth = test_images[split.test], data.test_labels[split.test]
    else:
        images, truth = train_images[split.validation], data.train_labels[split.validation]
    logits = predict(scored, standard(images))
    if not logits.isfinite().all():
        raise FloatingPointError("The trained network's outputs are not finite: lower lr or a.")
    facts = {
        "steps": history[-1]["steps"],
        "labelled": len(split.labelled),
        "unlabelled": 0 if setup.scenario == "exclude" else len(pool),
        "validation_labels": len(split.validation),
        "scored_images": len(truth),
        "mean_weight": weights.mean().item(),
    }
    return Outcome({"accuracy": 100 * float((logits.argmax(1).cpu().numpy() == truth).mean())}, history, facts)
