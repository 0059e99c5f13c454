"""What a notebook uses to say which runs it needs, and to get their records as a table."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from fewlabel.data.catalogue import GENERATED, MIXTURES, SOURCES, TEXT
from fewlabel.errors import FewlabelError, check_choice, check_number
from fewlabel.runs import classifier, image, plane, text
from fewlabel.runs.classifier_data import ClassifierSpec
from fewlabel.runs.image_data import OTHER_WEIGHTS, SCENARIOS, ImageSpec
from fewlabel.runs.inside import Inspection, frames, inside, latest_model
from fewlabel.runs.text_data import TextSpec
from fewlabel.study.own import ImageMethod, TextMethod, Weighting
from fewlabel.study.places import COMMITTED, safe_to_write
from fewlabel.study.profile import Changes, known_settings, read_profile
from fewlabel.study.recipes import RECIPES
from fewlabel.study.variants import check_names, unread, variants
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import sweep

# These name a row, or say what a notebook measures, so no override may change them.
_STRUCTURAL = {"algorithm", "scenario", "all_labels", "equal_shares", "classifier"}
_STRUCTURAL |= {"scored_on", "scored_each_iteration", "tsne"}
SETTING_NAMES = sorted((TextSpec().by_name() | ImageSpec().by_name()).keys() - _STRUCTURAL)
WEIGHTED_ROWS = [name + end for name in SCENARIOS[-2:] for end in ("_tuned", "_mean", "_tuned_mean")]
FIRST_TUNING_SEED = 100  # reported seeds count up from 0


def as_list(what: str, names: Any) -> list[Any]:
    """A list of names, from a list or from "a,b" as a command line gives it. A reader's methods stay as they are."""
    if isinstance(names, str):
        names = names.split(",")
    elif isinstance(names, TextMethod | Weighting):
        names = [names]
    found: dict[str, Any] = {}
    for name in names if isinstance(names, Iterable) else ():
        entry = name if isinstance(name, TextMethod | Weighting) else str(name).strip()
        if found.setdefault(called := entry if isinstance(entry, str) else entry.name, entry) != entry:
            raise FewlabelError(f"Two different methods are called {called!r}. Give each a name of its own.")
    if not found:
        raise FewlabelError(f"{what} must be one or more names, separated by commas; got {names!r}.")
    return list(found.values())


def as_seeds(seeds: int | str | Sequence[int]) -> list[int]:
    """The first so many, or those of a list, of a range, or of "10-19" as a command line gives it."""
    if isinstance(seeds, str) and (ends := re.fullmatch(r"(\d{1,3})-(\d{1,3})", seeds)):
        seeds = range(int(ends[1]), int(ends[2]) + 1)
    if isinstance(seeds, str) or not isinstance(seeds, Sequence) or not seeds:
        check_number("seeds", seeds, 1, FIRST_TUNING_SEED, whole=True)
        return list(range(seeds))  # type: ignore[arg-type]
    for seed in seeds:
        check_number("A seed", seed, 0, FIRST_TUNING_SEED - 1, whole=True)
    return sorted(set(map(int, seeds)))


class Study:
    """A profile, with a notebook's parameters laid over it, and the folder of its records.

    A run's settings are the defaults, then the profile, its recipe, `overrides`, what the notebook itself changes, and
    the method's own. A list of values for a setting gives a run for each.
    """

    def __init__(
        self,
        profile: str | Path = "laptop",
        results: str | Path = "results",
        seeds: int | str | Sequence[int] | None = None,
        datasets: str | list[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.profile = read_profile(profile)
        self.name, self.seeds = self.profile.name, None if seeds is None else as_seeds(seeds)
        self.datasets = None if datasets is None else as_list("datasets", datasets)
        if not isinstance(overrides, Mapping | None):
            raise FewlabelError(f"overrides must be a dict such as {{'tau': 5}}; got {overrides!r}.")
        self.overrides = {name: value for name, value in (overrides or {}).items() if value is not None}
        for setting in self.overrides:
            check_choice("setting", setting, SETTING_NAMES)
        self.store = Store(safe_to_write(Path(results), self.name), also=None if self.name == "smoke" else COMMITTED)
        self.is_scratch = self.store.folder != Path(results) / self.name
        self._specified: list[Run] = []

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

    def _on_seeds(
        self, runs: list[Run], usual: int | Sequence[int], tuning: bool = False, most: int = 100
    ) -> list[Run]:
        """The study's own seeds replace the `usual` ones."""
        self._specified += runs
        first, seeds = FIRST_TUNING_SEED if tuning else 0, as_seeds(self.seeds or usual)[:most]
        return [replace(run, seed=first + seed) for run in runs for seed in seeds]

    def text_runs(
        self,
        methods: str | TextMethod | Iterable[str | TextMethod],
        *,
        name: str = "{}",
        sets: Iterable[str] = (),
        seeds: int | Sequence[int] = 0,
        tuning: bool = False,
        frozen: bool = False,
        **changes: Any,
    ) -> list[Run]:
        """Paper 1's runs of `methods`, on each data set and seed. In `name`, {} stands for the method.

        `sets` and `seeds` replace the profile's. `tuning` takes other seeds, and scores on the pool's hidden labels.
        `frozen` takes the profile's frozen sentence encoder in place of the paper's model.
        """
        counts, given = self.profile.seeds, self.overrides | known_settings(changes, TextSpec)
        base = (self.profile.frozen if frozen else self.profile.model) | ({"scored_on": "pool"} if tuning else {})
        usual = seeds or (counts.tuning if tuning else counts.frozen if frozen else counts.tables)

        def specify(dataset: str, like: str, row: str, given: Changes, own: Changes) -> Run:
            check_choice("recipe", recipe := (base | given | own).get("recipe", "equations"), RECIPES)
            return replace(text.specify(dataset, like, base | RECIPES[recipe] | given, own), method=name.format(row))

        runs = []
        for dataset in self._sets(sets or self.profile.text_sets, TEXT, "text"):
            for each in as_list("methods", methods):
                if isinstance(each, TextMethod):
                    functions = {role: getattr(each, role) for role in ("sampler", "loss", "train", "view")}
                    found = variants(partial(specify, dataset, each.like, each.name), given, each.settings, functions)
                    text.check_functions(found[0])
                else:
                    found = variants(partial(specify, dataset, each, each), given, {}, {})
                is_long = found[0].settings["all_labels"] and not frozen
                runs += self._on_seeds(found, usual, tuning, counts.all_labels if is_long else FIRST_TUNING_SEED)
        return runs

    def image_sets(self, sets: Iterable[str] = ()) -> list[str]:
        """The image sets to run: the notebook's `datasets`, or else `sets`, or else all of the profile's."""
        return self._sets(sets or self.profile.images, self.profile.images, "images")

    def image_runs(
        self,
        algorithm: str | ImageMethod,
        scenarios: str | Weighting | Iterable[str | Weighting] | None = SCENARIOS,
        *,
        name: str = "{}",
        on: Iterable[str] = (),
        seeds: int | Sequence[int] = 0,
        tuning: bool = False,
        **changes: Any,
    ) -> list[Run]:
        """Paper 2's runs of one method in `scenarios`, on the sets `on` (default: `image_sets()`).

        `scenarios=None` takes the paper's five and the profile's controls. `tuning` takes other seeds, and scores on
        the validation split.
        """
        given = self.overrides | known_settings(changes, ImageSpec) | {"scored_on": "validation" if tuning else "test"}
        own_method = algorithm if isinstance(algorithm, ImageMethod) else None
        like = own_method.like if own_method else str(algorithm)
        check_choice("method", like, image.METHODS)

        def specify(dataset: str, scenario: str, row: str, given: Changes, own: Changes) -> Run:
            check_choice("scenario", scenario, (*SCENARIOS, *WEIGHTED_ROWS, OTHER_WEIGHTS))
            settings = self.profile.image_plan(dataset).settings_of(like, scenario) | given | own
            run = image.specify(dataset, name.format(f"{own_method.name}, {row}" if own_method else row), settings)
            return replace(run, varied={"algorithm": like})

        runs = []
        for dataset in on or self.image_sets():
            plan = self.profile.image_plan(dataset)
            rows = [*SCENARIOS, *plan.methods[like].scenarios] if scenarios is None else scenarios
            for each in as_list("scenarios", rows):
                own: Changes = {}
                functions: dict[str, Any] = {}
                if own_method:
                    own, functions = own_method.settings, {"method": own_method.train}
                if isinstance(each, Weighting):
                    own, functions = own | each.settings, functions | {"weighting": each.weigh}
                scenario, row = ("include_dirty", each.name) if isinstance(each, Weighting) else (each, each)
                found = variants(partial(specify, dataset, scenario, row), given, own, functions)
                runs += self._on_seeds(
                    found, seeds or (plan.tuning_seeds if tuning else plan.methods[like].seeds), tuning
                )
        return runs

    def pool_runs(
        self, methods: Iterable[str], *, name: str = "{}", sets: Iterable[str] = (), seeds: int = 0, **changes: Any
    ) -> list[Run]:
        """Runs of `CESTClassifier` and its peers, on the profile's frozen encoder, or on the set "synthetic"."""
        loop, given = TextSpec().loop.by_name(), self.overrides | known_settings(changes, ClassifierSpec)
        base = {name: value for name, value in self.profile.frozen.items() if name not in loop}  # it has its own

        def specify(dataset: str, method: str, given: Changes, _own: Changes) -> Run:
            return replace(classifier.specify(dataset, method, base | given), method=name.format(method))

        chosen = (
            [GENERATED] if GENERATED in sets else self._sets(sets or self.profile.text_sets, TEXT | MIXTURES, "text")
        )
        firsts = [
            run
            for dataset in chosen
            for method in as_list("methods", methods)
            for run in variants(partial(specify, dataset, method), given, {}, {})
        ]
        return self._on_seeds(firsts, seeds or self.profile.seeds.classifier)

    def plane_runs(self) -> list[Run]:
        """The harm map of both of paper 2's methods, on synthetic points."""
        size = self.profile.notebooks["open_harm_map"]
        firsts = [plane.specify(name, 0, size["cells"], size["shares"]) for name in ("pseudo_label", "mean_teacher")]
        return self._on_seeds(firsts, size["seeds"])

    def collect(self, runs: list[Run], again: bool = False) -> pd.DataFrame:
        """One row a run, with its settings, facts, scores and history. Runs that have no record are trained first."""
        check_names(runs)
        done = sweep(runs, self.store, fresh={run.key for run in runs if again})
        if done.failures:
            raise FewlabelError("\n".join(dict.fromkeys(done.failures.values())))
        rows = []
        for asked in runs:
            run = replace(asked, fingerprint=done.bound[asked.key].fingerprint)
            record = self.store.read(run) or {}
            row = {**run.settings, **run.varied, **record["facts"], "accuracy": math.nan, **record["scores"]}
            row |= {name: record[name] for name in ("dataset", "seed", "status", "cpu_seconds", "device", "history")}
            rows.append(row | {"kind": run.kind, "method": run.method, "run": run})
        return pd.DataFrame(rows)

    def inspect(self, run: Run) -> Inspection:
        """A text or image run's model, its predictions, and what it made of its pool, as data frames.

        The run is trained once more, unless that has been done and stored. A warning says if its score then differs.
        """

        def look(again: bool) -> tuple[Run, float, float | None]:
            found = self.collect([inside(run)], again).iloc[0]
            if found["status"] != "finished":
                raise FewlabelError(f"{run.method} diverged, so there is nothing to inspect. {found['error']}")
            record = self.store.read(replace(run, fingerprint=found["run"].fingerprint))
            recorded = record["scores"].get("accuracy") if record else None
            if record and recorded is not None and abs(recorded - found["accuracy"]) > 1e-3:
                warnings.warn(
                    f"Trained again on {found['device']}, {run.method} scores {found['accuracy']:.2f}. "
                    f"Its record, from {record['device']}, has {recorded:.2f}. Processors round differently, and "
                    "training magnifies that.",
                    stacklevel=3,
                )
            return found["run"], found["accuracy"], recorded

        def train_again() -> nn.Module:
            return latest_model[look(again=True)[0].key]

        looked, accuracy, recorded = look(again=False)
        return Inspection(looked, accuracy, recorded, *frames(looked, self.store.arrays(looked)), train_again)

    def merge(self, *folders: str | Path) -> int:
        """Add the records in other machines' results folders to this study's. Returns how many were new."""
        return sum(self.store.merge(Path(folder)) for folder in folders)
