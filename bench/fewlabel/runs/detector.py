"""Two short kinds of run that train nothing. They measure how well one seed's novel images can be found."""

from dataclasses import replace

import numpy as np
import torch

from fewlabel import keys
from fewlabel.later.detectors import DETECTORS
from fewlabel.runs import image_data, image_sets
from fewlabel.runs.image import prepare, source_files
from fewlabel.runs.image_data import auroc
from fewlabel.runs.image_settings import SplitSpec
from fewlabel.runs.image_work import shared_work
from fewlabel.sweep.run import Kind, Outcome, Run

SPLIT_AND_VAE = ("labels", "pool_images", "validation_images", "vae_steps", "vae_version", "split_version")
OF_THE_SET = (*image_sets.SETTINGS, "backbone", "backbone_files")
SHOWN = 10  # of the heaviest images, and of the lightest
SAMPLED = 500  # distances kept of known images, and of novel ones


def every_detector(weighted: Run) -> Run:
    """Each detector's AUROC, on the split and in the space of a `with_weights_other` run."""
    settings = weighted.pick(*SPLIT_AND_VAE, *OF_THE_SET, "space", "pretrained", "pretrained_files")
    return replace(weighted, code=KIND, method=settings["space"], settings=settings)


def _try_detectors(run: Run, device: torch.device) -> Outcome:
    split = image_data.split_of(run)
    found = image_data.strangeness_of(run, split, DETECTORS, device)
    scores = {name: auroc(strangeness, split) for name, strangeness in found.items()}
    return Outcome(scores, facts={"labelled": len(split.labelled), "unlabelled": len(split.dirty)})


def papers_distances(weighted: Run) -> Run:
    """The paper's distances in both spaces, on the split of a `with_weights_vae` run. Seed 0 keeps some images."""
    return replace(weighted, code=WEIGHTS_KIND, method="weights", settings=weighted.pick(*SPLIT_AND_VAE, *OF_THE_SET))


def _measure_distances(run: Run, device: torch.device) -> Outcome:
    split, images = image_data.split_of(run), np.asarray(image_data.data_of(run).train)
    novel, vae = np.arange(len(split.dirty)) >= len(split.pure), image_data.vae_of(run, device)
    scores: dict[str, float] = {}
    arrays = {"originals": images[vae["shown"]], "reconstructions": vae["reconstructions"]}
    for space in ("raw", "vae"):
        distances = image_data.distances_of(run, split, space, device)
        order = distances.argsort(stable=True).numpy()
        ends = np.concatenate([order[:SHOWN], order[-SHOWN:]])
        scores |= {f"auroc_{space}": auroc(distances, split), f"max_{space}": float(distances.max())}
        arrays |= {
            f"known_{space}": distances.numpy()[~novel][:SAMPLED],  # the pool is in a random order
            f"novel_{space}": distances.numpy()[novel][-SAMPLED:],
            f"ends_{space}": images[split.dirty[ends]],
            f"ends_novel_{space}": novel[ends],
        }
    facts = {"labelled": len(split.labelled), "unlabelled": len(novel)}
    return Outcome(scores, facts=facts, arrays=arrays if run.seed == 0 else {})


KIND = Kind(
    "detector",
    image_data.DETECTOR_VERSION,
    _try_detectors,
    prepare=prepare,
    neutral=keys.NEUTRAL_FOR_IMAGES,
    spec=SplitSpec,
    work=shared_work,
    sources=source_files,
    models=("pretrained",),
)
WEIGHTS_KIND = Kind(
    "weights",
    1,
    _measure_distances,
    prepare=prepare,
    neutral=keys.NEUTRAL_FOR_IMAGES,
    spec=SplitSpec,
    work=shared_work,
    sources=source_files,
)
