"""`CESTClassifier` and plain logistic regression on synthetic vectors, in one cell of a grid of awkward pools."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from fewlabel.data.catalogue import GENERATED
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.runs import pool as pool_runs
from fewlabel.settings import Checked, choice, number
from fewlabel.sweep.run import Kind, Outcome, Run

WIDTH, TEST_ROWS = 384, 2000
PARAMETERS = ("iterations", "tau", "lam", "k")


@dataclass(frozen=True)
class Cell(Checked):
    """Class centres come from a standard normal times `apart`, and each row adds noise of deviation 1."""

    estimator: str = choice("safe", "logistic_regression")
    classes: int = number(5, 2, 1000)
    labels: int = number(5, 1)  # of each class,
    first_labels: int = number(0, 0)  # or of the first class, if this is above 0
    pool: int = number(1000, 0)
    apart: float = number(0.2, 0)
    skew: float = number(1.0, 1)  # the first class is this many times commoner than the last, and the others between
    foreign: float = number(0.0, 0, 1)  # the share of the pool that comes from ten other classes, around another centre
    copies: float = number(0.0, 0, 0.95)  # the share of the pool that repeats five of its rows
    wrong: float = number(0.0, 0, 0.9)  # the share of labels that have changed places


class Drawn(NamedTuple):
    x: np.ndarray
    y: np.ndarray  # -1 for the pool
    test_x: np.ndarray
    test_y: np.ndarray


def draw(cell: Cell, seed: int) -> Drawn:
    random = np.random.RandomState(seed)
    centres = cell.apart * random.normal(size=(cell.classes, WIDTH))
    others = cell.apart * (random.normal(size=(10, WIDTH)) + random.normal(size=WIDTH))
    shares = np.geomspace(cell.skew, 1, cell.classes)
    labels = np.repeat(range(cell.classes), [cell.first_labels or cell.labels] + [cell.labels] * (cell.classes - 1))
    in_pool, in_test = (random.choice(cell.classes, size, p=shares / shares.sum()) for size in (cell.pool, TEST_ROWS))
    labelled, pool, test = (centres[y] + random.normal(size=(len(y), WIDTH)) for y in (labels, in_pool, in_test))

    foreign, copies = round(cell.foreign * cell.pool), round(cell.copies * cell.pool)
    pool[:foreign] = others[random.randint(10, size=foreign)] + random.normal(size=(foreign, WIDTH))
    pool[cell.pool - copies :] = pool[random.randint(5, size=copies)]
    moved = random.permutation(len(labels))[: round(cell.wrong * len(labels))]
    labels[moved] = np.roll(labels[moved], 1)
    return Drawn(np.concatenate([labelled, pool]), np.concatenate([labels, np.full(cell.pool, -1)]), test, in_test)


def specify(method: str, seed: int, changes: dict[str, Any]) -> Run:
    settings = asdict(Cell().updated(changes | {"estimator": method}))
    if method == "safe":
        settings |= {name: CESTClassifier().get_params()[name] for name in PARAMETERS}
    return Run(KIND, GENERATED, method, seed, settings)


def cost(run: Run) -> float:
    cell = Cell().updated(run.settings)
    return 0.1 + cell.classes / 100 + (cell.estimator == "safe") * cell.pool * (1 + cell.classes / 100) / 600


def train(run: Run, device: torch.device) -> Outcome:
    cell = Cell().updated(run.settings)
    x, y, test_x, test_y = draw(cell, run.seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # awkward pools are the point
        if cell.estimator == "safe":
            model = CESTClassifier(random_state=run.seed, **run.pick(*PARAMETERS)).fit(x, y)
        else:
            model = LogisticRegression(max_iter=1000).fit(x[y >= 0], y[y >= 0])
        guesses = model.predict(test_x)
        balanced = balanced_accuracy_score(test_y, guesses)
    scores = {"accuracy": 100 * float((guesses == test_y).mean()), "balanced_accuracy": 100 * balanced}
    return Outcome(scores, facts={"fallback": getattr(model, "fallback_", ""), "labelled": int((y >= 0).sum())})


KIND = Kind("grid", pool_runs.KIND.version, train, cost)
