"""`CESTClassifier` and its peers on one pool of encoded texts, which may be unbalanced or hold novel classes."""

import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from fewlabel.cest.settings import Settings
from fewlabel.data import sources
from fewlabel.data.splits import draw_labels, shuffled
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError
from fewlabel.estimators.assessment import Assessment
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.estimators.inputs import Encoded
from fewlabel.runs import text as text_runs
from fewlabel.runs import text_data
from fewlabel.settings import Checked, choice, number, switch
from fewlabel.sweep.run import Kind, Outcome, Run

OURS: dict[str, dict[str, Any]] = {"safe": {}, "plain": {"novel_safe": False}, "alone": {"iterations": 0}}
PRECISION = 0.95  # that `routing` is asked for
PEERS = ("logistic_regression", "sklearn_self_training", "label_spreading")


@dataclass(frozen=True)
class PoolSettings(Checked):
    estimator: str = choice(*OURS, *PEERS)
    imbalance: float = number(1.0, 1)  # every other class is this many times rarer, in the pool and the test texts
    labels_follow_pool: bool = switch(False)  # and among the labels too
    known_pool: int = number(0, 0)  # above 0: this many unlabelled texts of known classes, and novel ones beside them
    novel_share: float = number(0.0, 0, 0.95)
    kept_classes: int = number(0, 0)  # above 0: only so many of the set's classes, which the seed picks
    wrong_labels: float = number(0.0, 0, 0.9)  # the share of labels that are moved to another class
    inner_weight: float = number(0.5, 0)  # of the encoder's inner layer beside its last, in what a peer reads


@dataclass(frozen=True)
class PeerSettings(Checked):
    """The peers' parameters. They were chosen like ours: on the pools' hidden labels, with other seeds."""

    regression_c: float = number(10.0, 1e-6)  # the inverse penalty of logistic regression on the labels alone
    self_training_c: float = number(100.0, 1e-6)  # and inside `SelfTrainingClassifier`
    least_confidence: float = number(0.75, 0, 0.999)  # of a guess that it keeps
    neighbours: int = number(40, 1)  # in the graph of `LabelSpreading`
    clamping: float = number(0.5, 0.001, 0.999)  # its alpha


READ_BY = {
    "safe": ("iterations", "tau", "lam", "k"),
    "plain": ("iterations", "tau", "lam", "k"),
    "alone": (),
    "logistic_regression": ("inner_weight", "regression_c"),
    "sklearn_self_training": ("inner_weight", "self_training_c", "least_confidence"),
    "label_spreading": ("inner_weight", "neighbours", "clamping"),
}


def specify(dataset: str, method: str, seed: int, changes: dict[str, Any]) -> Run:
    """The estimator's own parameters are settings too, so a new default for one outdates the records."""
    read = [*asdict(EncoderSettings()), "encoder_files", "pool_size", "test_size", "labels_per_class", "scored_on"]
    texts = text_runs.specify(dataset, "logistic_regression", seed, changes | {"trainable_layers": 0}).settings
    pool = asdict(PoolSettings().updated(changes | {"estimator": method}))
    parameters = {"inner_weight": pool.pop("inner_weight")} | asdict(PeerSettings().updated(changes))
    parameters |= asdict(Settings().updated(CESTClassifier().get_params() | changes))
    settings = {name: texts[name] for name in read if name in texts} | pool
    return Run(KIND, dataset, method, seed, settings | {name: parameters[name] for name in READ_BY[method]})


class Part(NamedTuple):
    vectors: np.ndarray  # (n, 2, width), from two layers
    labels: np.ndarray  # -1 for a novel class

    def take(self, rows: np.ndarray) -> "Part":
        return Part(self.vectors[rows], self.labels[rows])


def _encoded(run: Run, jobs: int = 0) -> tuple[Part, Part, list[str], dict[str, float]]:
    """The pool, the test texts, the known classes, and what it cost to encode both, and the pool alone."""
    pools: list[Part] = []
    tests: list[Part] = []
    seconds = {"encoding_cpu_seconds": 0.0, "pool_encoding_cpu_seconds": 0.0}
    sets = text_data.unmixed(run)
    for place, own in enumerate(sets):
        encoded = {part: text_data.states_of(own, part, jobs, inner=True) for part in ("pool", "test")}
        labels = sources.load(own.dataset).train_labels[text_data.pool_rows(own.dataset, run.settings["pool_size"])]
        for parts, part, truth in ((pools, "pool", labels), (tests, "test", text_data.test_labels(own).numpy())):
            parts.append(Part(encoded[part].inputs.numpy(), np.full_like(truth, -1) if place else truth))
        seconds["encoding_cpu_seconds"] += sum(each.cpu_seconds for each in encoded.values())
        seconds["pool_encoding_cpu_seconds"] += encoded["pool"].cpu_seconds
    pool, test = (Part(*map(np.concatenate, zip(*parts, strict=True))) for parts in (pools, tests))
    classes = sources.load(sets[0].dataset).classes
    count = run.settings["kept_classes"]
    if run.settings["known_pool"] and len(sets) == 1:  # half of the classes are novel
        if len(classes) < 4:
            raise FewlabelError(f"{run.dataset} has too few classes to hold half out. Choose a set with four or more.")
        count = len(classes) // 2
    if count:
        kept = np.sort(shuffled(len(classes), run.seed)[:count])
        number_of = np.full(len(classes), -1)
        number_of[kept] = range(len(kept))
        pool, test = (Part(part.vectors, number_of[part.labels]) for part in (pool, test))
        classes = [classes[each] for each in kept]
    return pool, test, classes, seconds


def _thinned(part: Part, rare: np.ndarray, factor: float) -> Part:
    keep = np.ones(len(part.labels), dtype=bool)
    for label in rare:
        rows = np.flatnonzero(part.labels == label)
        keep[rows[max(round(len(rows) / factor), 2) :]] = False
    return part.take(keep)


def problem(run: Run, jobs: int = 0) -> tuple[Part, Part, Part, dict[str, float]]:
    """The labelled, unlabelled and test texts of a run."""
    setup = PoolSettings().updated(run.settings)
    pool, test, classes, seconds = _encoded(run, jobs)
    known, novel = pool.take(pool.labels >= 0), pool.take(pool.labels < 0)
    labelled_rows, _, other_rows = draw_labels(known.labels, classes, run.settings["labels_per_class"], run.seed)
    labelled, unlabelled = known.take(labelled_rows), known.take(other_rows)
    rare = np.arange(run.seed % 2, len(classes), 2)
    unlabelled, test = (_thinned(part, rare, setup.imbalance) for part in (unlabelled, test))
    if setup.labels_follow_pool:
        labelled = _thinned(labelled, rare, setup.imbalance)
    if setup.kept_classes:
        test = test.take(test.labels >= 0)
    if setup.known_pool:
        count = round(setup.known_pool * setup.novel_share / (1 - setup.novel_share))
        if len(unlabelled.labels) < setup.known_pool or len(novel.labels) < count:
            raise FewlabelError(f"The pool of {run.dataset} is too small. Lower known_pool, or raise pool_size.")
        parts = (
            unlabelled.take(np.arange(setup.known_pool)),
            novel.take(shuffled(len(novel.labels), run.seed)[:count]),
        )
        unlabelled = Part(*map(np.concatenate, zip(*parts, strict=True)))
    return labelled, unlabelled, test, seconds


def cost(run: Run) -> float:
    return 5.0 if run.settings["estimator"] in ("safe", "plain") else 0.4


def _reader(run: Run, pool: np.ndarray) -> Callable[[np.ndarray], Any]:
    """Vectors to the estimator's X. The peers' are centred on the pool and normalised, as their best results need."""
    if run.settings["estimator"] in OURS:
        return lambda vectors: Encoded(torch.from_numpy(vectors))
    centre = pool.mean(0)

    def for_a_peer(vectors: np.ndarray) -> np.ndarray:
        last, *inner = map(normalize, (vectors - centre).swapaxes(0, 1))
        return normalize(np.hstack([last, *(run.settings["inner_weight"] * each for each in inner)]))

    return for_a_peer


def estimator(run: Run) -> Any:
    name, peer = run.settings["estimator"], PeerSettings().updated(run.settings)
    if name in OURS:
        return CESTClassifier(random_state=run.seed, **run.pick(*READ_BY[name]), **OURS[name])
    if name == "label_spreading":
        return LabelSpreading("knn", n_neighbors=peer.neighbours, alpha=peer.clamping)
    if name == "sklearn_self_training":
        regression = LogisticRegression(C=peer.self_training_c, max_iter=1000)
        return SelfTrainingClassifier(regression, threshold=peer.least_confidence)
    regression = LogisticRegression(C=peer.regression_c, class_weight="balanced", max_iter=1000)
    return SelfTrainingClassifier(regression, max_iter=0)  # which fits the labelled rows alone


def _plant_errors(y: np.ndarray, labelled: int, run: Run) -> np.ndarray:
    """Move some labels to another class, in place. Returns their rows."""
    rows, classes = shuffled(labelled, run.seed)[: round(run.settings["wrong_labels"] * labelled)], y.max() + 1
    y[rows] = (y[rows] + np.random.RandomState(run.seed).randint(1, classes, len(rows))) % classes
    return rows


def _errors_found(model: CESTClassifier, guesses: np.ndarray, y: np.ndarray, planted: np.ndarray) -> dict[str, float]:
    """By the model's list, and by the bare rule that the prediction differs from the label."""
    flags = {"listed": model.assessment().doubtful().index, "bare": np.flatnonzero(guesses != y[: len(guesses)])}
    found = {f"{name}_rightly": float(np.isin(rows, planted).sum()) for name, rows in flags.items()}
    return {"planted": len(planted)} | {name: len(rows) for name, rows in flags.items()} | found


def _trust(model: CESTClassifier, test: Assessment) -> dict[str, float]:
    """The calibration, and what `routing` achieves beside the threshold that is best in hindsight."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of too few labels
        accepted = test.accuracy(least_confidence=model.routing(PRECISION).threshold)
    rows = test.rows.sort_values("confidence", ascending=False)
    reached = np.flatnonzero((rows["guess"] == rows["label"]).expanding().mean() >= PRECISION)
    scores = {"calibration_error": test.calibration_error(), "accepted": 100 * accepted.tested / len(rows)}
    scores["best_accepted"] = 100 * (reached[-1] + 1) / len(rows) if len(reached) else 0.0
    return scores | ({"precision": 100 * accepted.right / accepted.tested} if accepted.tested else {})


def train(run: Run, device: torch.device) -> Outcome:
    labelled, unlabelled, test, encoding = problem(run)
    model = estimator(run)
    y = np.concatenate([labelled.labels, np.full(len(unlabelled.labels), -1)])
    planted = _plant_errors(y, len(labelled.labels), run)
    pool = np.concatenate([labelled.vectors, unlabelled.vectors])
    read = _reader(run, pool)
    x = read(pool)
    start = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # ours speaks of hard pools, and label spreading of its 30 rounds
        model.fit(x, y)
    scores = {"fit_seconds": time.process_time() - start}
    known = test.labels >= 0
    guesses, truth = model.predict(read(test.vectors[known])), test.labels[known]
    scores["accuracy"] = 100 * float((guesses == truth).mean())
    scores["macro_f1"] = 100 * float(f1_score(truth, guesses, average="macro"))
    if isinstance(model, CESTClassifier):
        scores |= _trust(model, model.evaluate(read(test.vectors), test.labels))
        if not known.all():
            novelty = model.predict_proba_and_novelty(read(test.vectors))[1]
            scores["auroc"] = 100 * float(roc_auc_score(~known, novelty))
        if len(planted):
            scores |= _errors_found(model, model.predict(read(labelled.vectors)), y, planted)
    facts = {"labelled": len(labelled.labels), "validation_labels": 0, "pool": len(y), "scored_texts": len(guesses)}
    return Outcome(scores, facts=facts | encoding | {"fallback": getattr(model, "fallback_", "")})


NEUTRAL = {"iterations": 10, "tau": 10.0, "lam": 0.75, "k": 2, "regression_c": 10.0, "self_training_c": 100.0}
NEUTRAL |= {"least_confidence": 0.75, "neighbours": 40, "clamping": 0.5, "kept_classes": 0, "wrong_labels": 0.0}
NEUTRAL |= {"kept_tokens": "ends"}
KIND = Kind("pool", 3, train, cost, prepare=problem, neutral=NEUTRAL)
