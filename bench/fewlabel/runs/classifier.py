"""One run of `CESTClassifier` or of a peer: it is fitted on a case from `classifier_data`, and scored."""

import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

from fewlabel import keys
from fewlabel.data.catalogue import GENERATED
from fewlabel.data.splits import shuffled
from fewlabel.encoders.settings import folder_revision
from fewlabel.errors import check_choice, check_number
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.estimators.inputs import Encoded
from fewlabel.runs import classifier_audit, classifier_trust, peers, text_data, text_work
from fewlabel.runs.classifier_data import ClassifierSpec, Part, Problem, problem, reads_texts
from fewlabel.sweep.run import Kind, Outcome, Run, always, nothing
from fewlabel.sweep.source import SHARED
from fewlabel.sweep.timing import Work

OURS: dict[str, dict[str, Any]] = {"safe": {}, "plain": {"novel_safe": False}, "alone": {"iterations": 0}}
LOOP = ("iterations", "tau", "lam", "k")


def specify(dataset: str, method: str, changes: dict[str, Any]) -> Run[ClassifierSpec]:
    """The estimator's own parameters are settings too, so a new default for one outdates the records."""
    check_choice("method", method, [*OURS, "tuned", *peers.PEERS, "setfit"])
    defaults = {name: CESTClassifier().get_params()[name] for name in LOOP} | {"encoder_steps": 60}
    estimator = "safe" if method in ("tuned", "setfit") else method
    spec = ClassifierSpec(**defaults | changes | {"trainable_layers": 0, "estimator": estimator})
    check_number("labels_per_class", spec.labels_per_class, 0 if spec.case.names else 1)
    settings = dict(spec.values)
    if revision := folder_revision(spec.encoder.encoder):
        settings["encoder_files"] = revision

    own = {"safe": LOOP, "plain": LOOP, "alone": (), **peers.PEERS}[estimator]
    name, read = keys.filed_for_the_classifier(dataset, method, spec, own, "names" in changes)
    settings |= {"num_iterations": 20, "batch_size": 16} if name == "setfit" else {}
    kept = {each: settings[each] for each in read if each in settings}
    whole = dataset != GENERATED and text_data.needs_whole_set(dataset, spec.setup.pool_size)
    return Run(KINDS[name], dataset, method, 0, kept, whole=whole)


def _estimator(run: Run[ClassifierSpec], pool: np.ndarray) -> Any:
    name = run.spec.case.estimator
    if run.kind == "setfit":
        return peers.SetFit(run.spec.encoder, seed=run.seed, **run.pick("num_iterations", "batch_size"))
    if name in OURS:
        parameters = run.pick(*LOOP, "encoder", "backend", "max_tokens", "prefix", "encoder_steps")
        return CESTClassifier(random_state=run.seed, **parameters, **OURS[name])
    if run.dataset == GENERATED:
        return peers.on_the_labels(LogisticRegression(max_iter=1000))
    return peers.peer(name, run.spec.peer, pool)


def _for(model: Any, x: np.ndarray) -> Any:
    return Encoded(torch.from_numpy(x)) if x.ndim == 3 and isinstance(model, CESTClassifier) else x


def _plant_errors(y: np.ndarray, run: Run[ClassifierSpec]) -> np.ndarray:
    """Move some labels to another class, in place. Returns their rows."""
    labelled, classes = np.flatnonzero(y >= 0), y.max() + 1
    rows = labelled[shuffled(len(labelled), run.seed)[: round(run.spec.case.wrong_labels * len(labelled))]]
    y[rows] = (y[rows] + np.random.RandomState(run.seed).randint(1, classes, len(rows))) % classes
    return rows


def _errors_found(model: CESTClassifier, train: Part, y: np.ndarray, planted: np.ndarray) -> dict[str, float]:
    """By the model's list, and by the bare rule that the prediction differs from the label."""
    differs = (model.predict(_for(model, train.x)) != y) & (y >= 0)
    flags = {"listed": model.assessment().doubtful().index, "bare": np.flatnonzero(differs)}
    found = {f"{name}_rightly": float(np.isin(rows, planted).sum()) for name, rows in flags.items()}
    return {"planted": len(planted)} | {name: len(rows) for name, rows in flags.items()} | found


def _scores(model: Any, test: Part) -> dict[str, float]:
    known, x = test.labels >= 0, _for(model, test.x)
    if isinstance(model, CESTClassifier) and test.x.ndim == 1:
        x = Encoded(model.encode(list(test.x)))  # once, and cached for the set's other runs
    guesses, truth = model.predict(x)[known], test.labels[known]
    scores = {"accuracy": 100 * (guesses == truth).mean(), "macro_f1": 100 * f1_score(truth, guesses, average="macro")}
    scores["balanced_accuracy"] = 100 * balanced_accuracy_score(truth, guesses)
    if isinstance(model, CESTClassifier):
        reported = model.assessment().accuracy()
        scores["reported_accuracy"] = 100 * reported.right / max(reported.tested, 1)
        scores["calibration_error"] = model.evaluate(x, test.labels).calibration_error()
        if not known.all() and model.knows_novelty_:
            scores["auroc"] = 100 * roc_auc_score(~known, model.novelty(x))
    return {name: float(score) for name, score in scores.items()}


def _fit_and_score(run: Run[ClassifierSpec], found: Problem) -> Outcome:
    case, (train, first, test, classes, facts) = run.spec.case, found
    y, history, told = np.where(first, train.labels, -1), [], dict[str, Any]()
    planted = _plant_errors(y, run) if case.wrong_labels else np.zeros(0, int)
    if case.names:
        told["descriptions"] = {number: name.replace("_", " ") for number, name in enumerate(classes)}
    for turn in range(case.rounds + 1):
        model, start = _estimator(run, train.x), time.process_time()
        model.fit(_for(model, train.x), y, **told)
        scores = {"fit_seconds": time.process_time() - start} | _scores(model, test)
        history.append({"added": int((y >= 0).sum() - first.sum()), **scores})
        if turn < case.rounds and len(rows := np.flatnonzero(y < 0)):
            asked = rows[model.suggest(_for(model, train.x[rows]), case.each_round, case.strategy)]
            y[asked] = train.labels[asked]
            told["picked"] = None if case.strategy == "random" else (y >= 0) & ~first
    if len(planted):
        scores |= _errors_found(model, train, y, np.asarray(planted))
    facts |= {"labelled": int(first.sum()), "validation_labels": 0, "pool": len(y)}
    facts |= {"scored_texts": int((test.labels >= 0).sum()), "fallback": getattr(model, "fallback_", "")}
    if case.precision:
        return Outcome(scores, classifier_trust.batches(model, test, case, run.seed), facts)
    return Outcome(scores, history if case.rounds else [], facts)


@contextmanager
def _cache_of(run: Run) -> Iterator[None]:
    """A run that tunes its encoder starts with an empty one, so that all of its work is timed."""
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ):
        if run.kind == "tuned":
            os.environ["FEWLABEL_CACHE"] = empty
        yield


def train(run: Run[ClassifierSpec], device: torch.device) -> Outcome:
    found = problem(run)
    with _cache_of(run), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # awkward pools are the point, and label spreading speaks of its 30 rounds
        return _fit_and_score(run, found)


def shared_work(run: Run, seeds: int) -> list[Work]:
    return [] if run.dataset == GENERATED or reads_texts(run) else text_work.shared_work(run)


def source_files(run: Run) -> list[str]:
    own = ["refine/*", "estimators/*", "!estimators/novel.py", "runs/classifier*", "runs/peers.py", "runs/text_data.py"]
    return [*SHARED, *own, "cest/*", "later/shares.py", "encoders/*", "runtime/sequences.py"]


KIND = Kind(
    "pool",
    8,
    train,
    prepare=problem,
    neutral=keys.NEUTRAL_FOR_THE_CLASSIFIER,
    spec=ClassifierSpec,
    work=shared_work,
    models=("encoder",),
    sources=source_files,
)
KINDS = {
    "pool": KIND,
    "labelling": replace(KIND, name="labelling", version=9),
    "names": replace(KIND, name="names"),
    "grid": replace(KIND, name="grid", neutral={}, prepare=nothing),
    "audit": Kind("audit", 7, classifier_audit.train, spec=ClassifierSpec, sources=source_files),
    "tuned": replace(KIND, name="tuned", fills_a_gpu=always),
    "setfit": replace(KIND, name="setfit", version=1, fills_a_gpu=always, packages=("setfit",)),
}
