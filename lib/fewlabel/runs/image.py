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
from fewlabel.novel.fixmatch import fixmatch
from fewlabel.novel.mean_teacher import mean_teacher
from fewlabel.novel.networks import network_a, network_b, perturbed
from fewlabel.novel.openmatch import OUTPUTS_A_CLASS, OpenSetNetwork, openmatch, outlier_chance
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

METHODS = {"pseudo_label": pseudo_label, "mean_teacher": mean_teacher, "fixmatch": fixmatch, "openmatch": openmatch}
READ_BY = {  # the settings that not every method reads
    "pseudo_label": {"first_epoch", "ramp_start", "ramp_end"},
    "mean_teacher": {"first_epoch", "ramp_end", "eta", "scored_network", "own_start", "mean_over_classes"},
    "fixmatch": {"confidence"},
    "openmatch": {"confidence", "first_epoch", "ramp_start", "ramp_end"},
}


def specify(dataset: str, name: str, seed: int, changes: dict[str, Any]) -> Run:
    """Check the settings, and blank those that the run does not read, so that equal runs get one key."""
    setup, loop = ImageSettings().updated(changes), Settings().updated(changes)
    settings = asdict(setup) | asdict(loop)
    unread = []
    if setup.scenario in ("exclude", "include_pure"):
        settings["mixed_pool"] = False
    if not settings["mixed_pool"]:
        unread.append("novel_share")
    if setup.scenario == "exclude" and setup.algorithm in ("pseudo_label", "mean_teacher"):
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
    unread += set.union(*READ_BY.values()) - READ_BY[settings["algorithm"]]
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
    passes = 0.5 if setup.scenario == "exclude" else 1.3
    return 0.3 + settings["epochs"] * steps * step * passes


def auroc_of(strangeness: Tensor, split: Split) -> dict[str, float]:
    """As a score, if the pool has both known and novel images."""
    return {"auroc": auroc(strangeness, split)} if len(split.pure) and len(split.novel) else {}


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
        return rank_weights(strangeness, setup.beta), auroc_of(strangeness, split)
    if not setup.scenario.startswith("with_weights"):
        return torch.ones(len(pool)), {}
    distances = distances_of(run, split, setup.scenario.removeprefix("with_weights_"), device)
    weights = distance_weights(distances, setup.beta, setup.divide_by_max)
    return weights.mean().expand(len(pool)) if setup.constant_weight else weights, auroc_of(distances, split)


def train(run: Run, device: torch.device) -> Outcome:
    setup, data, split = ImageSettings().updated(run.settings), sources.load(run.dataset), split_of(run)
    pool = split.pure if setup.scenario in ("exclude", "include_pure") else split.dirty
    if setup.scenario == "exclude":  # a method that alters its images still does so, with the labelled ones
        pool = pool[:1] if setup.algorithm == "pseudo_label" else split.labelled
    weights, scores = _weights(run, split, pool, device)

    train_images, test_images = np.asarray(data.train), np.asarray(data.test)
    spread, centre = torch.std_mean(pixels(train_images[split.labelled], device))  # the same in every scenario

    def standard(images: np.ndarray) -> Tensor:
        values = pixels(images, device)
        return values.sub_(centre).div_(spread) if setup.standardise else values

    labels = torch.from_numpy(data.train_labels[split.labelled]).to(device)
    seen = Data(standard(train_images[split.labelled]), labels, standard(train_images[pool]), weights.to(device))
    network = network_a if train_images.shape[1] == 1 else network_b
    outputs = data.known * (OUTPUTS_A_CLASS if setup.algorithm == "openmatch" else 1)
    student = MixedPrecision(perturbed(network(outputs, setup.width), setup.input_noise, setup.dropout))
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    if setup.scored_on == "test":
        images, truth = test_images[split.test], data.test_labels[split.test]
    else:
        images, truth = train_images[split.validation], data.train_labels[split.validation]

    def accuracy(network: nn.Module) -> float:
        logits = predict(network, standard(images))
        if not logits.isfinite().all():
            raise FloatingPointError("The trained network's outputs are not finite: lower lr or a.")
        return 100 * float((logits.argmax(1).cpu().numpy() == truth).mean())

    def scores_of(labeller: nn.Module) -> dict[str, float]:
        if setup.algorithm != "mean_teacher":
            return {"accuracy": accuracy(labeller)}
        both = {"student_accuracy": accuracy(student), "teacher_accuracy": accuracy(labeller)}
        return both | {"accuracy": both[f"{setup.scored_network}_accuracy"]}

    loop = _loop_settings(run, split)
    if own_method := run.functions.get("method"):
        scored, history = own_method(student, seen, loop)
    else:
        scored, history = METHODS[setup.algorithm](student, seen, loop, scores_of if setup.scored_each_epoch else None)
    scores |= scores_of(scored)
    if setup.mixed_pool and "auroc" not in scores:  # with no weights, the network's own doubt is the detector
        with torch.no_grad():
            if isinstance(scored, OpenSetNetwork):
                doubt = torch.cat([outlier_chance(*scored.heads(block)) for block in seen.unlabelled.split(200)])
            else:
                doubt = -predict(scored, seen.unlabelled).double().log_softmax(1).amax(1)
        scores |= auroc_of(doubt.cpu(), split)
    if setup.scenario not in ("exclude", "include_pure") and len(split.pure):
        scores["known_weight"] = weights[: len(split.pure)].mean().item()

    facts = {
        "steps": loop.epochs * loop.steps_per_epoch,
        "labelled": len(split.labelled),
        "unlabelled": 0 if setup.scenario == "exclude" else len(pool),
        "validation_labels": len(split.validation),
        "scored_images": len(truth),
        "mean_weight": weights.mean().item(),
    }
    return Outcome(scores, history, facts)


NEUTRAL = {"standardise": True, "input_noise": 0.0, "dropout": 0.0, "scored_network": "teacher"}
NEUTRAL |= {"first_epoch": 0, "own_start": False, "mean_over_classes": False}
NEUTRAL |= {"mixed_pool": False, "scored_each_epoch": False}
KIND = Kind("image", VERSION, train, cost, prepare, NEUTRAL)
