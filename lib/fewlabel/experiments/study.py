"""What a notebook uses to say which runs it needs, and to get their records as a table."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fewlabel.cest.settings import Settings as LoopSettings
from fewlabel.data import sources
from fewlabel.data.scenarios import OTHER_WEIGHTS, RETUNED, SCENARIOS
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError, check_choice, check_number
from fewlabel.experiments import image_runs, plane_runs, pool_runs, setfit_runs, text_runs, tuned_runs
from fewlabel.experiments.image_data import ImageSettings
from fewlabel.experiments.profiles import PROFILES
from fewlabel.experiments.records import Store
from fewlabel.experiments.runs import Run
from fewlabel.experiments.sweep import plan, sweep
from fewlabel.experiments.text_data import TextSettings
from fewlabel.novel.settings import Settings as NovelSettings
from fewlabel.uda.settings import UdaSettings

_KINDS = (TextSettings, EncoderSettings, LoopSettings, UdaSettings, ImageSettings, NovelSettings)
_POOL_KINDS = (pool_runs.PoolSettings, pool_runs.PeerSettings)
_STRUCTURAL = {"algorithm", "scenario", "all_labels", "classifier", "scored_on", "tsne"}  # these say what a row is
SETTING_NAMES = sorted({each.name for kind in _KINDS for each in fields(kind)} - _STRUCTURAL)
FIRST_TUNING_SEED = 100  # reported seeds count up from 0


def _checked(changes: dict[str, Any], *kinds: Any) -> dict[str, Any]:
    """`changes`, if each names a field of one of these classes of settings."""
    for name in changes:
        check_choice("setting", name, sorted({each.name for kind in kinds for each in fields(kind)}))
    return changes


def as_list(what: str, names: str | Iterable[str]) -> list[str]:
    """A list of names, from a list or from "a,b" as a command line gives it."""
    if isinstance(names, str):
        names = names.split(",")
    if not isinstance(names, Iterable) or not (found := list(dict.fromkeys(str(name).strip() for name in names))):
        raise FewlabelError(f"{what} must be one or more names, separated by commas; got {names!r}.")
    return found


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
        self.store = Store(Path(results) / profile)

    def _sets(self, default: Iterable[str], known: Iterable[str]) -> list[str]:
        for name in self.datasets or ():
            check_choice("data set", name, known)
        return list(self.datasets or default)

    def _seeds(self, count: int, tuning: bool) -> range:
        first = FIRST_TUNING_SEED if tuning else 0
        return range(first, first + (self.seeds or count))

    def text_runs(
        self,
        methods: str | Iterable[str],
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
            settings["scored_on"] = "pool"
        return [
            replace(text_runs.specify(dataset, method, seed, settings), method=name.format(method))
            for dataset in self._sets(sets or profile.text_sets, sources.TEXT)
            for method in as_list("methods", methods)
            for seed in self._seeds(seeds or (profile.tuning_seeds if tuning else profile.text_seeds), tuning)
        ]

    def _for_the_classifier(self) -> dict[str, Any]:
        """The classifier has a loop of its own length, so a profile sets only its encoder and its texts."""
        loop = {each.name for each in fields(LoopSettings)}
        settings = self.profile.text_settings(frozen=True)
        return {name: value for name, value in settings.items() if name not in loop} | self.overrides

    def pool_runs(
        self, methods: Iterable[str], *, name: str = "{}", sets: Iterable[str] = (), seeds: int = 0, **changes: Any
    ) -> list[Run]:
        """Runs of `CESTClassifier` and its peers, on the profile's frozen encoder."""
        settings = self._for_the_classifier() | _checked(changes, TextSettings, EncoderSettings, LoopSettings, *_POOL_KINDS)
        return [
            replace(pool_runs.specify(dataset, method, seed, settings), method=name.format(method))
            for dataset in self._sets(sets or self.profile.text_sets, sources.TEXT | sources.MIXTURES)
            for method in methods
            for seed in self._seeds(seeds or self.profile.pool_seeds, tuning=False)
        ]

    def setfit_runs(self) -> list[Run]:
        """One seed of SetFit and of `CESTClassifier`, frozen and tuned, in the cases that the profile can afford.

        SetFit is an optional extra. Without it, only the cases that have a record are asked for.
        """
        runs = []
        for dataset, count in self.profile.setfit_cases:
            if dataset in (self.datasets or [dataset]):
                small = self._for_the_classifier() | {"encoder": self.profile.small_encoder}
                ours = pool_runs.specify(dataset, "safe", 0, small | {"labels_per_class": count})
                theirs = setfit_runs.specify(ours)
                if setfit_runs.installed() or plan([theirs], self.store, download=False).reused:
                    runs += [theirs, ours, tuned_runs.specify(ours)]
        return runs

    def benchmark_runs(self) -> list[Run]:
        """One run for each piece of work. `overrides` reach the settings that it has, such as its encoder."""
        runs = []
        for work, (dataset, own) in self.profile.benchmarks.items():
            settings = {"work": work, "repeats": 3, "own_processes": True} | own
            changed = {name: self.overrides.get(name, value) for name, value in settings.items()}
            runs.append(Run("benchmark", dataset, work, 0, changed))
        return runs

    def image_sets(self, sets: Iterable[str] = ()) -> list[str]:
        """The image sets to run: the notebook's `datasets`, or else `sets`, or else all of the profile's."""
        return self._sets(sets or self.profile.images, self.profile.images)

    def image_runs(
        self,
        algorithm: str,
        scenarios: str | Iterable[str] = SCENARIOS,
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
        runs = []
        for dataset in on or self.image_sets():
            own = self.profile.images[dataset]
            for scenario in as_list("scenarios", scenarios):
                check_choice("scenario", scenario, (*SCENARIOS, RETUNED, OTHER_WEIGHTS))
                settings = own.settings(algorithm, scenario) | self.overrides | changes
                settings["scored_on"] = "validation" if tuning else "test"
                for seed in self._seeds(seeds or (own.tuning_seeds if tuning else own.seeds), tuning):
                    runs.append(image_runs.specify(dataset, name.format(scenario), seed, settings))
        return runs

    def plane_runs(self) -> list[Run]:
        """The harm map of both of paper 2's methods, on synthetic points."""
        profile = self.profile
        return [
            plane_runs.specify(algorithm, seed, profile.map_cells, profile.map_shares)
            for algorithm in image_runs.METHODS
            for seed in self._seeds(profile.map_seeds, tuning=False)
        ]

    def collect(self, runs: list[Run]) -> pd.DataFrame:
        """One row a run, with its settings, facts, scores and history. Runs that have no record are trained first."""
        done = sweep(runs, self.store)
        if done.failures:
            raise FewlabelError("\n".join(dict.fromkeys(done.failures.values())))
        rows = []
        for asked in runs:
            run = done.bound[asked.key]
            record = self.store.read(run) or {}
            row = {**record["settings"], **record["facts"], "accuracy": float("nan"), **record["scores"]}
            row |= {name: record[name] for name in ("dataset", "seed", "status", "cpu_seconds", "device", "history")}
            rows.append(row | {"kind": run.kind, "method": asked.method, "run": run})
        return pd.DataFrame(rows)
