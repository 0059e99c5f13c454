"""The cases that `CESTClassifier` is tried on: pools of real texts, made awkward on purpose, and synthetic vectors."""

from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fewlabel.data import sources
from fewlabel.data.catalogue import GENERATED, TEXT
from fewlabel.data.splits import draw_labels, shuffled
from fewlabel.errors import FewlabelError
from fewlabel.refine.picking import STRATEGIES
from fewlabel.runs import text_data
from fewlabel.runs.peers import PEERS, PeerSettings
from fewlabel.runs.text_settings import TextSettings, TextSpec
from fewlabel.settings import Amount, Count, Positive, Share, settings_part
from fewlabel.sweep.run import Run

WIDTH, TEST_ROWS = 384, 2000  # of the synthetic vectors
Factor = Annotated[float, Field(ge=1)]


@settings_part
class Case:
    estimator: Literal["safe", "plain", "alone", *PEERS] = "safe"  # type: ignore[valid-type]
    imbalance: Factor = 1.0  # every other class is this many times rarer, in the pool and the test texts
    labels_follow_pool: bool = False  # and among the labels too
    known_pool: Count = 0  # above 0: this many unlabelled texts of known classes, and novel ones beside them
    novel_share: Annotated[float, Field(ge=0, le=0.999)] = 0.0
    # The novel texts are this set's, and not those of the classes left out.
    novel_set: Literal["", *TEXT] = ""  # type: ignore[valid-type]
    kept_classes: Count = 0  # above 0: only so many of the set's classes, which the seed picks
    wrong_labels: Annotated[float, Field(ge=0, le=0.9)] = 0.0  # the share of labels that are moved to another class
    precision: Share = 0.0  # above 0, the test texts are audited for this precision,
    audits: Positive = 1  # so many times, each with another random sample
    names: bool = False  # the model is given the names of the classes
    encoder_steps: Count = 0
    rounds: Count = 0  # in each, the model picks `each_round` texts, gets their labels, and is fitted again
    each_round: Positive = 20
    strategy: Literal[*STRATEGIES] = STRATEGIES[0]  # type: ignore[valid-type]


@settings_part
class Cell:
    """Synthetic vectors. Class centres come from a standard normal times `apart`, and each row adds noise."""

    classes: Annotated[int, Field(ge=2, le=1000)] = 5
    labels: Positive = 5  # of each class,
    first_labels: Count = 0  # or of the first class, if this is above 0
    pool: Count = 1000
    apart: Amount = 0.2
    skew: Factor = 1.0  # the first class is this many times commoner than the last, and the others between
    foreign: Share = 0.0  # the share of the pool that comes from ten other classes, around another centre
    copies: Annotated[float, Field(ge=0, le=0.95)] = 0.0  # the share of the pool that repeats five of its rows
    wrong: Annotated[float, Field(ge=0, le=0.9)] = 0.0  # the share of labels that have changed places


class ClassifierSpec(TextSpec):
    case: Case
    cell: Cell
    peer: PeerSettings


class Part(NamedTuple):
    x: np.ndarray  # texts, their vectors (n, 2, width) from two layers, or synthetic vectors (n, width)
    labels: np.ndarray  # -1 for a novel class

    def take(self, rows: Any) -> "Part":
        return Part(self.x[rows], self.labels[rows])


def joined(*parts: Part) -> Part:
    return Part(*map(np.concatenate, zip(*parts, strict=True)))


class Problem(NamedTuple):
    train: Part
    is_labelled: np.ndarray  # for each row of that
    test: Part
    classes: list[str]
    facts: dict[str, Any]


def synthetic(cell: Cell, seed: int) -> Problem:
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
    train = joined(Part(labelled, labels), Part(pool, in_pool))
    return Problem(train, np.arange(len(train.x)) < len(labels), Part(test, in_test), [], {})


def reads_texts(run: Run) -> bool:
    """Whether the estimator runs an encoder itself. The others share the set's encoded texts."""
    return run.kind in ("names", "tuned", "setfit")


def _sets(run: Run[ClassifierSpec]) -> list[Run]:
    """The run, and a copy of it for each set of novel texts. Of a `novel_set`, a sample is enough."""
    if not (name := run.spec.case.novel_set):
        return text_data.unmixed(run)
    sizes = {size: run.settings[size] or getattr(TextSettings, size) for size in ("pool_size", "test_size")}
    fingerprint = run.fingerprint and sources.fingerprint(name, run.whole)
    return [run, replace(run, dataset=name, settings=run.settings | sizes, fingerprint=fingerprint)]


def _pool_and_test(run: Run, jobs: int) -> tuple[Part, Part, dict[str, Any]]:
    """Also what it cost to encode both, and the pool alone. In a mixture, the second set's texts are novel."""
    parts: dict[str, list[Part]] = {"pool": [], "test": []}
    seconds = dict.fromkeys(parts, 0.0)
    for place, own in enumerate(_sets(run)):
        for part, found in parts.items():
            if reads_texts(run):
                x = np.array(text_data.texts_of(own, part), dtype=object)
            else:
                states = text_data.states_of(own, part, jobs, inner=True)
                x, seconds[part] = states.inputs.numpy(), seconds[part] + states.cpu_seconds
            found.append(Part(x, np.full(len(x), -1) if place else text_data.labels_of(own, part)))
    facts = {"encoding_cpu_seconds": sum(seconds.values()), "pool_encoding_cpu_seconds": seconds["pool"]}
    return joined(*parts["pool"]), joined(*parts["test"]), facts


def _thinned(part: Part, rare: np.ndarray, factor: float) -> Part:
    keep = np.ones(len(part.labels), dtype=bool)
    for label in rare:
        rows = np.flatnonzero(part.labels == label)
        keep[rows[max(round(len(rows) / factor), 2) :]] = False
    return part.take(keep)


def _with_novel(known: Part, novel: Part, share: float, run: Run) -> Part:
    count = round(len(known.x) * share / (1 - share))
    if len(novel.x) < count:
        raise FewlabelError(f"{run.dataset} has too few novel texts. Lower their share, or raise pool_size.")
    return joined(known, novel.take(shuffled(len(novel.x), run.seed)[:count]))


def problem(run: Run[ClassifierSpec], jobs: int = 0) -> Problem:
    if run.dataset == GENERATED:
        return synthetic(run.spec.cell, run.seed)
    case, (first, *others) = run.spec.case, _sets(run)
    classes, (pool, test, facts) = text_data.data_of(first).classes, _pool_and_test(run, jobs)
    count = case.kept_classes
    if case.novel_set:
        facts["novel_fingerprint"] = others[0].fingerprint
    if case.known_pool and not (others or count):  # half of the classes are novel
        if len(classes) < 4:
            raise FewlabelError(f"{run.dataset} has too few classes to hold half out. Choose a set with four or more.")
        count = len(classes) // 2
    if count:
        kept, number_of = np.sort(shuffled(len(classes), run.seed)[:count]), np.full(len(classes) + 1, -1)
        number_of[kept] = range(len(kept))
        if case.novel_set:
            pool, test = (part.take(np.isin(part.labels, [-1, *kept])) for part in (pool, test))
        pool, test = (Part(part.x, number_of[part.labels]) for part in (pool, test))
        classes = [classes[each] for each in kept]

    known, novel = pool.take(pool.labels >= 0), pool.take(pool.labels < 0)
    labelled_rows, _, other_rows = draw_labels(known.labels, classes, run.spec.labels_per_class, run.seed)
    if run.kind in ("names", "tuned"):  # as in a user's file, the labelled rows lie among the others
        return Problem(known, np.isin(np.arange(len(known.x)), labelled_rows), test, classes, facts)
    labelled, rare = known.take(labelled_rows), np.arange(run.seed % 2, len(classes), 2)
    unlabelled, test = (_thinned(part, rare, case.imbalance) for part in (known.take(other_rows), test))
    if case.labels_follow_pool:
        labelled = _thinned(labelled, rare, case.imbalance)
    if case.kept_classes and not case.precision:
        test = test.take(test.labels >= 0)
    if case.known_pool:
        if len(unlabelled.x) < case.known_pool:
            raise FewlabelError(f"The pool of {run.dataset} is too small. Lower known_pool, or raise pool_size.")
        unlabelled = _with_novel(unlabelled.take(slice(case.known_pool)), novel, case.novel_share, run)
    train = joined(labelled, unlabelled)
    return Problem(train, np.arange(len(train.x)) < len(labelled.x), test, classes, facts)
