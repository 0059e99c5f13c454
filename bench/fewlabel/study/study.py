"""What a notebook uses to say which runs it needs, and to get their records as a table."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fewlabel.benchmarks.run import KIND as BENCHMARK
from fewlabel.cest.settings import Settings as LoopSettings
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES
from fewlabel.data.scenarios import OTHER_WEIGHTS, RETUNED, SCENARIOS
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError, check_choice, check_number
from fewlabel.novel.settings import Settings as NovelSettings
from fewlabel.runs import grid as grid_runs
from fewlabel.runs import image as image_runs
from fewlabel.runs import plane as plane_runs
from fewlabel.runs import pool as pool_runs
from fewlabel.runs import setfit as setfit_runs
from fewlabel.runs import text as text_runs
from fewlabel.runs import tuned as tuned_runs
from fewlabel.runs.image_data import ImageSettings
from fewlabel.runs.text_data import TextSettings
from fewlabel.study.estimate import notice
from fewlabel.study.own import ImageMethod, TextMethod, Weighting, with_functions
from fewlabel.study.places import committed, safe_to_write
from fewlabel.study.profiles import PROFILES
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import carry_out, plan
from fewlabel.uda.training import UdaSettings

_KINDS = (TextSettings, EncoderSettings, LoopSettings, UdaSettings, ImageSettings, NovelSettings)
LARGE_CELL_SEEDS = 3  # cells of the grid with 100 classes or more are slow, and vary little
SLOW_FIT = 900  # CPU seconds, of SetFit
_POOL_KINDS = (pool_runs.PoolSettings, pool_runs.PeerSettings)
_STRUCTURAL = {"algorithm", "scenario", "all_labels", "classifier", "scored_on", "tsne"}  # these say what a row is
SETTING_NAMES = sorted({each.name for kind in _KINDS for each in fields(kind)} - _STRUCTURAL)
FIRST_TUNING_SEED = 100  # reported seeds count up from 0


def _checked(changes: dict[str, Any], *kinds: Any) -> dict[str, Any]:
    """`changes`, if each names a field of one of these classes of settings."""
    for name in changes:
        check_choice("setting", name, sorted({each.name for kind in kinds for each in fields(kind)}))
    return changes


def as_list(what: str, names: Any) -> list[Any]:
    """A list of names, from a list or from "a,b" as a command line gives it. A reader's methods stay as they are."""
    if isinstance(names, str):
        names = names.split(",")
    elif isinstance(names, TextMethod | Weighting):
        names = [names]
    found: list[Any] = []
    for name in names if isinstance(names, Iterable) else ():
        entry = name if isinstance(name, TextMethod | Weighting) else str(name).strip()
        if entry not in found:
            found.append(entry)
    if not found:
        raise FewlabelError(f"{what} must be one or more names, separated by commas; got {names!r}.")
    return found


def unread(overrides: Mapping[str, Any], runs: list[Run]) -> list[str]:
    """The overrides that none of these runs has among its settings."""
    return [name for name, value in overrides.items() if all(run.settings.get(name) != value for run in runs)]


class Study:
    """A profile, with a notebook's parameters laid over it, and the folder of its records.

    A run's settings are the defaults, then the profile, then `overrides`, then what the notebook itself varies.
    """

    def __init__(
        self,
        profile: str = "laptop",
        results: str | Path = "results",
        seeds: int | None = None,
        datasets: str | list[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        check_choice("profile", profile, PROFILES)
        if seeds is not None:
            check_number("seeds", seeds, 1, FIRST_TUNING_SEED, whole=True)
        if not isinstance(overrides, Mapping | None):
            raise FewlabelError(f"overrides must be a dict such as {{'tau': 5}}; got {overrides!r}.")
        self.name, self.profile, self.seeds = profile, PROFILES[profile], seeds
        self.datasets = None if datasets is None else as_list("datasets", datasets)
        self.overrides = dict(overrides or {})
        for setting in self.overrides:
            check_choice("setting", setting, SETTING_NAMES)
        self.store = Store(safe_to_write(Path(results), profile) / profile, also=committed(profile))
        self.is_scratch = self.store.folder != Path(results) / profile
        self._specified: list[Run] = []

    def _noted(self, runs: list[Run]) -> list[Run]:
        self._specified += runs
        return runs

    def check_overrides(self) -> None:
        """Refuse an override that none of the runs so far reads: it would be shown as a change, and change nothing."""
        if self._specified and (names := unread(self.overrides, self._specified)):
            raise FewlabelError(f"No run of this notebook reads {', '.join(names)}. Take it out of the overrides.")

    def _sets(self, default: Iterable[str], known: Iterable[str], own: str) -> list[str]:
        """The notebook's `datasets`, or else `default`. A reader's `own` sets, "text" or "images", are known too."""
        chosen = list(self.datasets or default)
        for name in chosen:
            check_choice("data set", name, [*known, *(each for each in SOURCES if SOURCES[each].own == own)])
        return chosen

    def _seeds(self, count: int, tuning: bool) -> range:
        first = FIRST_TUNING_SEED if tuning else 0
        return range(first, first + (self.seeds or count))

    def text_runs(
        self,
        methods: str | TextMethod | Iterable[str | TextMethod],
        *,
        name: str = "{}",
        sets: Iterable[str] = (),
        seeds: int = 0,
        tuning: bool = False,
        frozen: bool = False,
        **changes: Any,
    ) -> list[Run]:
        """Paper 1's runs of `methods`, on each data set and seed. In `name`, {} stands for the method.

        `sets` and `seeds` replace the profile's. `tuning` takes other seeds, and scores on the pool's hidden labels.
        `frozen` takes the profile's frozen sentence encoder in place of the paper's model.
        """
        profile = self.profile
        settings = profile.text_settings(frozen) | self.overrides
        settings |= _checked(changes, TextSettings, EncoderSettings, LoopSettings, UdaSettings)
        if tuning:
            settings.setdefault("scored_on", "pool")
        usual_seeds = profile.frozen_seeds if frozen else profile.text_seeds
        runs = []
        for dataset in self._sets(sets or profile.text_sets, sources.TEXT, "text"):
            for each in as_list("methods", methods):
                method = each if isinstance(each, TextMethod) else TextMethod(each, like=each)
                own = _checked(method.settings, TextSettings, EncoderSettings, LoopSettings, UdaSettings)
                first = text_runs.specify(dataset, method.like, 0, settings, own)
                first = with_functions(first, sampler=method.sampler, loss=method.loss)
                chosen = self._seeds(seeds or (profile.tuning_seeds if tuning else usual_seeds), tuning)
                if method.like == "full" and not frozen:
                    chosen = chosen[: profile.all_label_seeds]
                runs += [replace(first, method=name.format(method.name), seed=seed) for seed in chosen]
        return self._noted(runs)

    def _for_the_classifier(self) -> dict[str, Any]:
        """The classifier has a loop of its own length, so a profile sets only its encoder and its texts."""
        loop = {each.name for each in fields(LoopSettings)}
        settings = self.profile.text_settings(frozen=True)
        return {name: value for name, value in settings.items() if name not in loop} | self.overrides

    def pool_runs(
        self, methods: Iterable[str], *, name: str = "{}", sets: Iterable[str] = (), seeds: int = 0, **changes: Any
    ) -> list[Run]:
        """Runs of `CESTClassifier` and its peers, on the profile's frozen encoder."""
        settings = self._for_the_classifier() | _checked(
            changes, TextSettings, EncoderSettings, LoopSettings, *_POOL_KINDS
        )
        runs = [
            replace(pool_runs.specify(dataset, method, seed, settings), method=name.format(method))
            for dataset in self._sets(sets or self.profile.text_sets, sources.TEXT | sources.MIXTURES, "text")
            for method in methods
            for seed in self._seeds(seeds or self.profile.pool_seeds, tuning=False)
        ]
        return self._noted(runs)

    def grid_runs(self, **cell: Any) -> list[Run]:
        """`CESTClassifier` and logistic regression on synthetic vectors, with the settings of `runs.grid.Cell`."""
        is_large = _checked(cell, grid_runs.Cell).get("classes", 0) >= 100
        seeds = self._seeds(LARGE_CELL_SEEDS if is_large else self.profile.pool_seeds, tuning=False)
        methods = ("logistic_regression", "safe")
        return self._noted([grid_runs.specify(method, seed, cell) for method in methods for seed in seeds])

    def setfit_runs(self, tuned: bool = True, seeds: int = 1) -> list[Run]:
        """SetFit and `CESTClassifier`, frozen and perhaps `tuned`, where the profile can afford it.

        A case whose fit is slow gets one seed. SetFit is an optional extra: without it, only the runs that have a
        record are asked for.
        """
        runs = []
        for dataset, count in self.profile.setfit_cases:
            if dataset in (self.datasets or [dataset]):
                small = self._for_the_classifier() | {"encoder": self.profile.small_encoder}
                if dataset in self.profile.many_classes:  # a sample would leave some class with too few texts
                    small |= {"pool_size": 0, "test_size": 0}
                first = pool_runs.specify(dataset, "safe", 0, small | {"labels_per_class": count})
                is_slow = setfit_runs.cost(setfit_runs.specify(first)) > SLOW_FIT
                for seed in range(1 if is_slow else min(seeds, self.seeds or seeds)):
                    ours = replace(first, seed=seed)
                    theirs = setfit_runs.specify(ours)
                    if setfit_runs.installed() or plan([theirs], self.store, download=False).reused:
                        runs += [theirs, ours, tuned_runs.specify(ours)] if tuned else [theirs, ours]
        return self._noted(runs)

    def benchmark_runs(self) -> list[Run]:
        """One run for each piece of work. `overrides` reach the settings that it has, such as its encoder."""
        runs = []
        for work, (dataset, own) in self.profile.benchmarks.items():
            settings = {"work": work, "repeats": 3, "own_processes": True} | own
            changed = {name: self.overrides.get(name, value) for name, value in settings.items()}
            runs.append(Run(BENCHMARK, dataset, work, 0, changed))
        return self._noted(runs)

    def image_sets(self, sets: Iterable[str] = ()) -> list[str]:
        """The image sets to run: the notebook's `datasets`, or else `sets`, or else all of the profile's."""
        return self._sets(sets or self.profile.images, self.profile.images, "images")

    def image_runs(
        self,
        algorithm: str | ImageMethod,
        scenarios: str | Weighting | Iterable[str | Weighting] = SCENARIOS,
        *,
        name: str = "{}",
        on: Iterable[str] = (),
        seeds: int = 0,
        tuning: bool = False,
        **changes: Any,
    ) -> list[Run]:
        """Paper 2's runs of one method in `scenarios`, on the sets `on` (default: `image_sets()`).

        `tuning` takes other seeds, and scores on the validation split. All scenarios have the same a, but for
        "include_dirty_retuned".
        """
        _checked(changes, ImageSettings, NovelSettings)
        like, train = (algorithm.like, algorithm.train) if isinstance(algorithm, ImageMethod) else (algorithm, None)
        check_choice("method", like, image_runs.METHODS)
        runs = []
        for dataset in on or self.image_sets():
            own = self.profile.image_plan(dataset)
            for each in as_list("scenarios", scenarios):
                scenario, row, weigh = each, each, None
                if isinstance(each, Weighting):
                    scenario, row, weigh = "include_dirty", each.name, each.weigh
                check_choice("scenario", scenario, (*SCENARIOS, RETUNED, OTHER_WEIGHTS))
                settings = own.settings(like, scenario) | self.overrides | changes
                settings["scored_on"] = "validation" if tuning else "test"
                if isinstance(algorithm, ImageMethod):
                    row = f"{algorithm.name}, {row}"
                first = image_runs.specify(dataset, name.format(row), 0, settings)
                first = with_functions(first, method=train, weighting=weigh)
                for seed in self._seeds(seeds or (own.tuning_seeds if tuning else own.seeds), tuning):
                    runs.append(replace(first, seed=seed))
        return self._noted(runs)

    def plane_runs(self) -> list[Run]:
        """The harm map of both of paper 2's methods, on synthetic points."""
        profile = self.profile
        runs = [
            plane_runs.specify(algorithm, seed, profile.map_cells, profile.map_shares)
            for algorithm in ("pseudo_label", "mean_teacher")
            for seed in self._seeds(profile.map_seeds, tuning=False)
        ]
        return self._noted(runs)

    def collect(self, runs: list[Run]) -> pd.DataFrame:
        """One row a run, with its settings, facts, scores and history. Runs that have no record are trained first."""
        found = plan(runs, self.store)
        if message := notice([found.bound[key] for key in found.to_train], self.store):
            print(message, flush=True)
        done = carry_out(found, self.store)
        if done.failures:
            raise FewlabelError("\n".join(dict.fromkeys(done.failures.values())))
        rows = []
        for asked in runs:
            run = done.bound[asked.key]
            record = self.store.read(run) or {}
            row = {**run.settings, **record["facts"], "accuracy": float("nan"), **record["scores"]}
            row |= {name: record[name] for name in ("dataset", "seed", "status", "cpu_seconds", "device", "history")}
            rows.append(row | {"kind": run.kind, "method": asked.method, "run": run})
        return pd.DataFrame(rows)
