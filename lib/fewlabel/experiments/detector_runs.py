"""How well each detector finds one seed's novel images, in one space."""

from dataclasses import replace

import torch

from fewlabel.experiments import image_data, image_runs
from fewlabel.experiments.runs import Outcome, Run
from fewlabel.novel.detectors import DETECTORS

prepare = image_runs.prepare


def specify(weighted: Run) -> Run:
    """The split and the space of a `with_weights_other` run."""
    read = ("labels", "pool_images", "validation_images", "space", "vae_steps", "pretrained", "pretrained_files")
    settings = {name: weighted.settings[name] for name in read if name in weighted.settings}
    return replace(weighted, kind="detector", method=settings["space"], settings=settings)


def cost(run: Run) -> float:
    return 1 + 1e-7 * (run.settings["pool_images"] or 25_000) ** 2


def train(run: Run, device: torch.device) -> Outcome:
    split = image_data.split_of(run)
    found = image_data.strangeness_of(run, split, DETECTORS, device)
    scores = {name: image_data.auroc(strangeness, split) for name, strangeness in found.items()}
    return Outcome(scores, facts={"labelled": len(split.labelled), "unlabelled": len(split.dirty)})
