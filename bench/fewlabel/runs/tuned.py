"""`CESTClassifier` with `encoder_steps`, from the texts: no two such runs share an encoder."""

import time
from dataclasses import replace

import numpy as np
import torch

from fewlabel.data import sources
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.runs import text_data
from fewlabel.runs.pool import NEUTRAL
from fewlabel.runtime.files import empty_cache
from fewlabel.sweep.run import Kind, Outcome, Run

PARAMETERS = ("encoder", "backend", "max_tokens", "encoder_steps", "iterations", "tau", "lam", "k")


def specify(frozen: Run) -> Run:
    """The encoder, the labels and the test texts of a run of `pool_runs`."""
    settings = frozen.pick(*PARAMETERS, "encoder_files", "pool_size", "test_size", "labels_per_class")
    return replace(frozen, code=KIND, method="tuned", settings=settings | {"encoder_steps": 60})


def prepare(run: Run, jobs: int) -> None:
    text_data.draw(run)


def cost(run: Run) -> float:
    texts = 2 * text_data.count(run, "pool") + text_data.count(run, "test") + 50 * run.settings["encoder_steps"]
    return 15 + text_data.seconds_to_encode(run, texts)


def train(run: Run, device: torch.device) -> Outcome:
    data, (labels, labelled, _, _) = sources.load(run.dataset), text_data.draw(run)
    y = np.full(len(labels), -1)
    y[labelled] = labels[labelled]
    model = CESTClassifier(**run.pick(*PARAMETERS), random_state=run.seed)
    pool, test = text_data.pool_rows(run.dataset, run.settings["pool_size"]), text_data.test_rows(run)
    with empty_cache():  # so all work is timed
        start = time.process_time()
        model.fit([data.train[row] for row in pool], y)
        scores = {"fit_seconds": time.process_time() - start}
        tested = model.evaluate([data.test[row] for row in test], data.test_labels[test])
    scores |= {"accuracy": 100 * tested.accuracy().right / len(test), "calibration_error": tested.calibration_error()}
    facts = {"labelled": len(labelled), "validation_labels": 0, "pool": len(y), "scored_texts": len(test)}
    return Outcome(scores, facts=facts)


KIND = Kind("tuned", 3, train, cost, prepare, NEUTRAL, fills_a_gpu=lambda run: True)
