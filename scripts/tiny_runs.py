"""Trains a tiny run of each algorithm, and writes what each found to a JSON file. `renew_sources.py` compares two."""

import json
import sys
import tempfile

import torch

from fewlabel.methods import IMAGE_METHODS
from fewlabel.runs import detector, plane
from fewlabel.runs.peers import PEERS
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import digest
from fewlabel.study.study import Study
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run

TEXTS = {"pool_size": 120, "test_size": 40, "max_tokens": 12, "labels_per_class": 8, "batch_size": 8}
TEXTS |= {"teacher_steps": 6, "teacher_epochs": 0, "iterations": 2, "student_epochs": 2, "scored": 24, "passes": 3}
TEXTS |= {"rounds": 2, "steps_per_round": 2, "unlabelled_ratio": 1, "mlm_steps": 0}
IMAGES = {"pool_images": 200, "width": 0.1, "vae_steps": 5, "epochs": 5, "steps_per_epoch": 3, "lr": 0.02}


def tiny_runs(results: str) -> list[Run]:
    """A low cap, wrong labels and low thresholds make each branch of a loss act."""
    texts = Study("smoke", results, 1, "rotten_tomatoes", TEXTS)
    runs = texts.text_runs(["cest", "no_reliable_subgraph", "cest_by_class"], tau=1.5, label_noise=0.3)
    runs += texts.text_runs(["ust", "threshold", "self_training", "uda", "logistic_regression", "equal_shares"])
    runs += texts.text_runs(["cest", "uda"], trainable_layers=1, pooling="cls", mlm_steps=2)
    runs += texts.text_runs("cest", trainable_layers=2, validation_per_class=4, check_every=2, warmup_steps=3)
    runs += texts.text_runs(["cest", "no_reliable_subgraph", "uda"], recipe="released", validation_per_class=4, tau=1.5)
    runs += texts.pool_runs(["safe"])  # its rounds are those of labelling
    pools = Study("smoke", results, 1, "rotten_tomatoes", {name: TEXTS[name] for name in TEXTS if name != "rounds"})
    runs += pools.pool_runs(["safe", "plain", "alone", *PEERS]) + pools.pool_runs(["safe"], sets="synthetic")
    runs += pools.pool_runs(["safe"], precision=0.7, audits=2) + pools.pool_runs(["safe"], sets="synthetic", labels=1)

    images = Study("smoke", results, 1, "mnist_mini", IMAGES | {"confidence": 0.25})
    for method in IMAGE_METHODS:
        runs += images.image_runs(method, ["include_dirty", "with_weights_raw"])
    runs += images.image_runs("mean_teacher", "include_pure", dropout=0.5, input_noise=0.1, own_start=True)
    runs += images.image_runs("pseudo_label", ["exclude", "with_weights_vae"])
    weighted = images.image_runs("pseudo_label", "with_weights_other", space=["vae", "edges"])
    runs += [*weighted, *map(detector.every_detector, weighted)]
    return runs + [plane.specify(method, 0, 2, [0.5]) for method in ("pseudo_label", "mean_teacher")]


def main(output: str) -> None:
    """A run's name leaves the source out. So it is the same before and after an edit, unless its version was raised."""
    found = {}
    with tempfile.TemporaryDirectory() as results:
        for run in tiny_runs(results):
            (run,) = Store(Study("smoke", results).store.folder).bind_to_data([run])
            with threads(1), seeded(run.seed):
                outcome = run.code.train(run, torch.device("cpu"))
            entries = [outcome.scores, *outcome.history]
            name = f"{run.kind} {run.method} {run.settings.get('algorithm', '')} {digest(run.code.version, run.keyed)}"
            found[name] = [{what: value for what, value in each.items() if "seconds" not in what} for each in entries]
    with open(output, "w", encoding="utf-8") as file:
        json.dump(found, file, default=float)


if __name__ == "__main__":
    main(sys.argv[1])
