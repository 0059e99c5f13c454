"""`CESTClassifier` with or without the names of its classes, and with few labels or none."""

import warnings
from dataclasses import replace

import numpy as np
import torch

from fewlabel.data import sources
from fewlabel.data.splits import draw_labels
from fewlabel.errors import check_number
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.estimators.inputs import Encoded
from fewlabel.runs import pool as pool_runs
from fewlabel.runs import text_data
from fewlabel.sweep.run import Kind, Outcome, Run


def specify(start: Run, labels_per_class: int, names: bool) -> Run:
    """The encoder, the pool and the test texts of a run of `runs.pool`. With `names`, there may be no label."""
    check_number("labels_per_class", labels_per_class, 0 if names else 1, whole=True)
    settings = start.settings | {"labels_per_class": labels_per_class, "names": names}
    return replace(start, code=KIND, method="with names" if names else "without names", settings=settings)


def cost(run: Run) -> float:
    """A set's runs share its encoded texts. They are charged to the run with no label, which therefore goes first."""
    if run.settings["labels_per_class"]:
        return pool_runs.cost(run)
    texts = text_data.count(run, "pool") + text_data.count(run, "test")
    return pool_runs.cost(run) + text_data.seconds_to_encode(run, texts)


def train(run: Run, device: torch.device) -> Outcome:
    data = sources.load(run.dataset)
    pool, test = text_data.pool_rows(run.dataset, run.settings["pool_size"]), text_data.test_rows(run)
    truth = data.train_labels[pool]
    labelled, _, _ = draw_labels(truth, data.classes, run.settings["labels_per_class"], run.seed)
    y = np.full(len(pool), -1)
    y[labelled] = truth[labelled]
    names = {number: name.replace("_", " ") for number, name in enumerate(data.classes)}

    model: CESTClassifier = pool_runs.estimator(run)
    model.set_params(**run.pick("encoder", "backend", "max_tokens", "prefix"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of hard pools
        model.fit([data.train[row] for row in pool], y, descriptions=names if run.settings["names"] else None)
    vectors = model.encode([data.test[row] for row in test])  # cached, for the set's other runs
    right = model.predict(Encoded(vectors)) == data.test_labels[test]
    facts = {"labelled": len(labelled), "validation_labels": 0, "pool": len(y), "scored_texts": len(right)}
    return Outcome({"accuracy": 100 * float(right.mean())}, facts=facts)


KIND = Kind("names", pool_runs.KIND.version, train, cost, neutral=pool_runs.NEUTRAL)
