"""Rounds of labelling: `CESTClassifier` picks texts, gets their true labels, and is fitted again."""

import warnings
from dataclasses import replace

import numpy as np
import torch

from fewlabel.errors import check_choice, check_number
from fewlabel.estimators.inputs import Encoded
from fewlabel.refine.picking import STRATEGIES
from fewlabel.runs import pool as pool_runs
from fewlabel.sweep.run import Kind, Outcome, Run


def specify(start: Run, strategy: str, rounds: int, each_round: int = 20) -> Run:
    """`start` is a run of `runs.pool`, whose labels are the first ones."""
    check_choice("strategy", strategy, STRATEGIES)
    check_number("rounds", rounds, 1, whole=True)
    settings = start.settings | {"strategy": strategy, "rounds": rounds, "each_round": each_round}
    return replace(start, code=KIND, method=strategy, settings=settings)


def train(run: Run, device: torch.device) -> Outcome:
    labelled, unlabelled, test, _ = pool_runs.problem(run)
    vectors = torch.from_numpy(np.concatenate([labelled.vectors, unlabelled.vectors]))
    truth, strategy = np.concatenate([labelled.labels, unlabelled.labels]), run.settings["strategy"]
    first = np.arange(len(truth)) < len(labelled.labels)
    known, history = first.copy(), []
    for turn in range(run.settings["rounds"] + 1):
        model, picked = pool_runs.estimator(run), None if strategy == "random" else known & ~first
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            model.fit(Encoded(vectors), np.where(known, truth, -1), picked=picked)
        found = model.evaluate(Encoded(torch.from_numpy(test.vectors)), test.labels)
        true, reported = found.accuracy(), model.assessment().accuracy()
        scores = {"accuracy": 100 * true.right / true.tested, "calibration_error": found.calibration_error()}
        scores["reported_accuracy"] = 100 * reported.right / max(reported.tested, 1)
        history.append({"added": int((known & ~first).sum()), **scores})
        if turn < run.settings["rounds"] and not known.all():
            rows = np.flatnonzero(~known)
            known[rows[model.suggest(Encoded(vectors[rows]), run.settings["each_round"], strategy)]] = True
    facts = {"labelled": int(first.sum()), "validation_labels": 0, "pool": len(truth), "scored_texts": len(test.labels)}
    return Outcome(scores, history, facts)


def cost(run: Run) -> float:
    return (run.settings["rounds"] + 1) * pool_runs.cost(run)


KIND = Kind("labelling", pool_runs.KIND.version, train, cost, pool_runs.problem, pool_runs.NEUTRAL)
