"""A look inside paper 2's weights: one seed's distances in both spaces, and how well they find the novel images."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fewlabel.data import sources
from fewlabel.novel.weights import distance_weights
from fewlabel.runs import image as image_runs
from fewlabel.runs import image_data
from fewlabel.runtime.cache import Arrays
from fewlabel.sweep.run import Kind, Outcome, Run

SHOWN = 10  # of the heaviest images, and of the lightest
SAMPLED = 500  # distances kept of known images, and of novel ones


def specify(weighted: Run) -> Run:
    """The inspection of the split and the VAE that a `with_weights_vae` run uses."""
    settings = weighted.pick("labels", "pool_images", "validation_images", "vae_steps", "vae_version")
    return replace(weighted, code=KIND, method="weights", settings=settings)


def train(run: Run, device: torch.device) -> Outcome:
    data, split = sources.load(run.dataset), image_data.split_of(run)
    images, novel = np.asarray(data.train), np.arange(len(split.dirty)) >= len(split.pure)
    facts = {"labelled": len(split.labelled), "unlabelled": len(novel)}
    scores: dict[str, float] = {}
    arrays: dict[str, np.ndarray] = {}
    for space in ("raw", "vae"):
        distances = image_data.distances_of(run, split, space, device).numpy()
        order = np.argsort(distances, kind="stable")
        ends = np.concatenate([order[:SHOWN], order[-SHOWN:]])
        scores |= {
            f"auroc_{space}": image_data.auroc(torch.from_numpy(distances), split),
            f"max_{space}": float(distances.max()),
        }
        arrays |= {
            f"known_{space}": distances[~novel][:SAMPLED],  # the pool is in a random order
            f"novel_{space}": distances[novel][-SAMPLED:],
            f"ends_{space}": images[split.dirty[ends]],
            f"ends_novel_{space}": novel[ends],
        }
    vae = image_data.vae_of(run, device)
    arrays |= {"originals": images[vae["shown"]], "reconstructions": vae["reconstructions"]}
    return Outcome(scores, facts=facts, arrays=arrays if run.seed == 0 else {})


def sampled_weights(arrays: Arrays, scores: Any, space: str, kind: str, beta: float, divide: bool = True) -> np.ndarray:
    """The weights of a record's sample of "known" or "novel" images, at any β."""
    scale = scores[f"max_{space}"] if divide else 1  # the whole pool's maximum, not this sample's
    return distance_weights(torch.from_numpy(arrays[f"{kind}_{space}"]) / scale, beta, False).numpy()


KIND = Kind("weights", 1, train, cost=lambda run: 3, prepare=image_runs.prepare)
