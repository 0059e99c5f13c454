"""How well each detector finds one seed's novel images, in one space."""

from dataclasses import replace

import torch

from fewlabel.novel.detectors import DETECTORS
from fewlabel.runs import image as image_runs
from fewlabel.runs import image_data
from fewlabel.sweep.run import Kind, Outcome, Run


def specify(weighted: Run) -> Run:
    """The split and the space of a `with_weights_other` run."""
    settings = weighted.pick(
        "labels",
        "pool_images",
        "validation_images",
        "space",
        "vae_steps",
        "vae_version",
        "pretrained",
        "pretrained_files",
    )
    return replace(weighted, code=KIND, method=settings["space"], settings=settings)


def cost(run: Run) -> float:
    return 1 + 1e-7 * (run.settings["pool_images"] or 25_000) ** 2


def train(run: Run, device: torch.device) -> Outcome:
    split = image_data.split_of(run)
    found = image_data.strangeness_of(run, split, DETECTORS, device)
    scores = {name: image_data.auroc(strangeness, split) for name, strangeness in found.items()}
    return Outcome(scores, facts={"labelled": len(split.labelled), "unlabelled": len(split.dirty)})


KIND = Kind("detector", image_data.DETECTOR_VERSION, train, cost, image_runs.prepare)
