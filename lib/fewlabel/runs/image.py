"""One run of paper 2: a method, a scenario and a seed on an image set."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.data import sources
from fewlabel.data.scenarios import OTHER_WEIGHTS, Split
from fewlabel.encoders.settings import folder_revision
from fewlabel.errors import FewlabelError
from fewlabel.novel.detectors import rank_weights
from fewlabel.novel.mean_teacher import mean_teacher
from fewlabel.novel.networks import network_a, network_b, perturbed
from fewlabel.novel.pseudo_label import pseudo_label
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, predict
from fewlabel.novel.weights import distance_weights
from fewlabel.runs.image_data import (
    COLOUR_VAE_VERSION,
    VERSION,
    ImageSettings,
    auroc,
    distances_of,
    pixels,
    split_of,
    strangeness_of,
)
from fewlabel.runtime.gpu import MixedPrecision
from fewlabel.sweep.run import Kind, Outcome, Run

METHODS = {"pseudo_label": pseudo_label, "mean_teacher": mean_teacher}


def specify(dataset: str, name: str, seed: int, changes: dict[str, Any]) -> Run:
    """Check the settings, and blank those that the run does not read, so that equal runs get one key."""
    setup, loop = ImageSettings().updated(changes), Settings().updated(changes)
    settings = asdict(setup) | asdict(loop)
    unread = []
    if setup.scenario == "exclude":
        settings |= {"algorithm": "pseudo_label", "a": 0.0}
        unread += ["ramp_start", "ramp_end", "first_epoch"]
    if not setup.scenario.startswith("with_weights"):
        unread += ["beta", "divide_by_max", "constant_weight"]
    space = setup.space if setup.scenario == OTHER_WEIGHTS else setup.scenario.removeprefix("with_weights_")
    unread += ["divide_by_max", "constant_weight"] if setup.scenario == OTHER_WEIGHTS else ["detector", "space"]
    if space != "vae":
        unread.append("vae_steps")
    elif sources.SOURCES[dataset].colour:
        settings["vae_version"] = COLOUR_VAE_VERSION
    if space != "pretrained":
        unread.append("pretrained")
    if settings["algorithm"] == "pseudo_label":
        unread += ["eta", "scored_network", "own_start", "mean_over_classes"]
    else:
        unread.append("ramp_start")
    if space == "pretrained" and (revision := folder_revision(setup.pretrained)):
        settings["pretrained_files"] = revision
    return Run(KIND, dataset, name, seed, {key: value for key, value in settings.items() if key not in unread})


def _loop_settings(run: Run, split: Split) -> Settings:
    """The loop's settings, with the length of an epoch worked out."""
    setup = ImageSettings().updated(run.settings)
    loop = Settings().updated({"ramp_start": 0, "ramp_end": 0} | run.settings)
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
    setup, settings = ImageSettings().updated(run.settings), run.settings
    pool = setup.pool_images or sources.SOURCES[run.dataset].size
    images = {"exclude": setup.labels, "include_pure": pool}.get(setup.scenario, 2 * pool)
    if setup.equal_steps:
        images = pool
    steps = settings["steps_per_epoch"] or math.ceil(images / settings["unlabelled_batch"])
    step = 0.003 + (0.24 if sources.SOURCES[run.dataset].colour else 0.033) * setup.width**1.7
    passes = 0.5 if setup.scenario == "exclude" else {"pseudo_label": 1.1, "mean_teacher": 1.3}[setup.algorithm]
    return 0.3 + settings["epochs"] * steps * step * passes


def _weights(run: Run, split: Split, pool: np.ndarray, device: torch.device) -> tuple[Tensor, dict[str, float]]:
    """The weight of each image of the pool, and what there is to score about them."""
    setup = ImageSettings().updated(run.settings)
    if weigh := run.functions.get("weighting"):
        images = np.asarray(sources.load(run.dataset).train)
        weights = torch.as_tensor(weigh(pixels(images[pool], device), pixels(images[split.labelled], device)))
        if weights.shape != pool.shape or not (weights.isfinite() & (weights >= 0)).all():
            raise FewlabelError(
                f"{run.method} must give {len(pool):,} weights of 0 or more; got {tuple(weights.shape)}."
            )
        return weights.detach().float(), {}
    if setup.scenario == OTHER_WEIGHTS:
        strangeness = strangeness_of(run, split, [setup.detector], device)[setup.detector]
        return rank_weights(strangeness, setup.beta), {"auroc": auroc(strangeness, split)}
    if not setup.scenario.startswith("with_weights"):
        return torch.ones(len(pool)), {}
    distances = distances_of(run, split, setup.scenario.removeprefix("with_weights_"), device)
    weights = distance_weights(distances, setup.beta, setup.divide_by_max)
    return weights.mean().expand(len(pool)) if setup.constant_weight else weights, {}


def train(run: Run, device: torch.device) -> Outcome:
    setup, data, split = ImageSettings().updated(run.settings), sources.load(run.dataset), split_of(run)
    pool = split.pure if setup.scenario in ("exclude", "include_pure") else split.dirty
    if setup.scenario == "exclude":
        pool = pool[:1]  # a = 0, so it is never read
    weights, scores = _weights(run, split, pool, device)

    train_images, test_images = np.asarray(data.train), np.asarray(data.test)
    spread, centre = torch.std_mean(pixels(train_images[split.labelled], device))  # the same in every scenario

    def standard(images: np.ndarray) -> Tensor:
        values = pixels(images, device)
        return values.sub_(centre).div_(spread) if setup.standardise else values

    labels = torch.from_numpy(data.train_labels[split.labelled]).to(device)
    seen = Data(standard(train_images[split.labelled]), labels, standard(train_images[pool]), weights.to(device))
    network = network_a if train_images.shape[1] == 1 else network_b
    student = MixedPrecision(perturbed(network(data.known, setup.width), setup.input_noise, setup.dropout))
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    method, loop = run.functions.get("method", METHODS[setup.algorithm]), _loop_settings(run, split)
    scored, history = method(student, seen, loop)

    if setup.scored_on == "test":
        images, truth = test_images[split.test], data.test_labels[split.test]
    else:
        images, truth = train_images[split.validation], data.train_labels[split.validation]

    def accuracy(network: nn.Module) -> float:
        logits = predict(network, standard(images))
        if not logits.isfinite().all():
            raise FloatingPointError("The trained network's outputs are not finite: lower lr or a.")
        return 100 * float((logits.argmax(1).cpu().numpy() == truth).mean())

    facts = {
        "steps": loop.epochs * loop.steps_per_epoch,
        "labelled": len(split.labelled),
        "unlabelled": 0 if setup.scenario == "exclude" else len(pool),
        "validation_labels": len(split.validation),
        "scored_images": len(truth),
        "mean_weight": weights.mean().item(),
    }
    if setup.algorithm == "mean_teacher":
        scores |= {"student_accuracy": accuracy(student), "teacher_accuracy": accuracy(scored)}
        scores["accuracy"] = scores[f"{setup.scored_network}_accuracy"]
    else:
        scores["accuracy"] = accuracy(scored)
    return Outcome(scores, history, facts)


NEUTRAL = {"standardise": True, "input_noise": 0.0, "dropout": 0.0, "scored_network": "teacher"}
NEUTRAL |= {"first_epoch": 0, "own_start": False, "mean_over_classes": False}
KIND = Kind("image", VERSION, train, cost, prepare, NEUTRAL)
