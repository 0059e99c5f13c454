"""What a notebook uses to say which runs it needs, and to get their records as a table."""

import json
import math
import os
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
from fewlabel.methods import IMAGE_METHODS
from fewlabel.runs import classifier, image, plane, text
from fewlabel.runs.image_settings import SCENARIOS, ImageSpec
from fewlabel.runs.inside import Inspection, frames, inside, latest_model
from fewlabel.runs.text_settings import TextSpec
from fewlabel.settings import Flat
from fewlabel.study.own import ARGUMENTS, ImageMethod, Own, TextMethod, Weighting
from fewlabel.study.places import REDRAWING, reused_folders, safe_to_write
from fewlabel.study.profile import read_profile
from fewlabel.study.recipes import recipe_for
from fewlabel.study.titles import IMAGE_ROWS
from fewlabel.study.trials import best_values
from fewlabel.study.variants import check_names, check_read, unread, values_of, variants
from fewlabel.sweep import source
from fewlabel.sweep.records import Record, Store
from fewlabel.sweep.run import Run, with_todays_code
from fewlabel.sweep.schedule import sweep

# These name a row, or say what a notebook measures, so no override may change them.
_STRUCTURAL = {"algorithm", "scenario", "all_labels", "equal_shares", "classifier"}
_STRUCTURAL |= {"scored_on", "scored_each_iteration", "tsne"}
_STRUCTURAL |= {f"own_{role}" for role in ARGUMENTS}
SETTING_NAMES = sorted({*TextSpec.names(), *ImageSpec.names()} - _STRUCTURAL)
FIRST_TUNING_SEED = 100  # reported seeds count up from 0
Seeds = int | str | Sequence[int] | None
Names = str | Iterable[str] | None


class OneAtATime(FewlabelError):
    """A study that takes no sweep was given one. `fewlabel run` then draws its notebook once for each value."""

    def __init__(self, setting: str) -> None:
        super().__init__(f"This page shows one value of {setting} at a time. Give one, or sweep it with ./run_all.sh.")
        self.setting = setting


def as_list(what: str, names: Any) -> list[Any]:
    """A list of names, from a list or from "a,b" as a command line gives it. A reader's methods stay as they are."""
    if isinstance(names, str):
        names = names.split(",")
    elif isinstance(names, Own):
        names = [names]
    found: dict[str, Any] = {}
    for name in names if isinstance(names, Iterable) else ():
        entry = name if isinstance(name, Own) else str(name).strip()
        if found.setdefault(called := entry if isinstance(entry, str) else entry.name, entry) != entry:
            raise FewlabelError(f"Two different methods are called {called!r}. Give each a name of its own.")
    if not found:
        raise FewlabelError(f"{what} must be one or more names, separated by commas; got {names!r}.")
    return list(found.values())


def as_seeds(seeds: Seeds) -> list[int]:
    """The first so many, or those of a list, of a range, or of "10-19" as a command line gives it."""
    if isinstance(seeds, str) and (ends := re.fullmatch(r"(\d{1,3})-(\d{1,3})", seeds)):
        seeds = range(int(ends[1]), int(ends[2]) + 1)
    if isinstance(seeds, str) or not isinstance(seeds, Sequence) or not seeds:
        check_number("seeds", seeds, 1, FIRST_TUNING_SEED, whole=True)
        return list(range(seeds))  # type: ignore[arg-type]
    for seed in seeds:
        check_number("A seed", seed, 0, FIRST_TUNING_SEED - 1, whole=True)
    return sorted(set(map(int, seeds)))


def _of(names: list[str], overrides: Flat) -> Flat:
    return {name: value for name, value in overrides.items() if name in names}


def _with_known(settings: Flat) -> Flat:
    """A list of classes is one value of `known`, unless its entries are themselves such as "0,1"."""
    names = [str(each) for each in values_of(settings.get("known", []))]
    return settings | {"known": ",".join(names)} if names and not any("," in name for name in names) else settings


def _single_values(overrides: Flat) -> Flat:
    return {name: values[0] for name, values in overrides.items() if isinstance(values, list) and len(values) == 1}


def suffix_of(overrides: Flat) -> str:
    """Such as "_tau_2". A list of one value is one step of a sweep, whose files must not replace the others'."""
    return re.sub(r"[^\w.-]+", "_", "".join(f"_{name}_{value}" for name, value in _single_values(overrides).items()))


def _frame(records: list[tuple[Run, Record]]) -> pd.DataFrame:
    rows = []
    for run, record in records:
        row = {**run.read, **run.asked, **record["facts"], "accuracy": math.nan, **record["scores"]}
        row |= {name: record[name] for name in ("dataset", "seed", "status", "device", "history")}
        row |= {name: record[name] for name in ("seconds", "cpu_seconds")}
        row |= {"kind": run.kind, "method": run.method, "key": run.key}
        row |= {"edited": ", ".join(run.edited)} if run.edited else {}
        taken = {*row, *SETTING_NAMES, "settings", "swept"}
        own = {f"own_{name}" if name in taken else name: each for name, each in run.parameters.items()}
        row["settings"] = json.dumps(run.read | run.asked | own)
        rows.append(row | own | {"swept": json.dumps(run.swept, default=repr)})
    frame = pd.DataFrame(rows)
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "mixed-integer"]  # 1 and "all"
    return frame.assign(**{name: frame[name].map(str, na_action="ignore") for name in mixed})


class Study:
    """A `profile` (a name or a TOML file), with changes laid over it. New records go to `<results>/<profile>`.

    A run's settings are the defaults, then the profile, its recipe, `overrides`, a call's keywords, and the method's
    own. `seeds` and `datasets` replace the profile's, and a call's replace those. A list of values for a setting gives
    a run for each, unless `sweeps` is false. `jobs` is the number of processes that train. By default there is one
    for each core, and a GPU stacks the seeds. `jobs=1` trains in this process, where a debugger can stop a run.

    For runs on images, `backbone` is a vision model on whose frozen vectors the methods learn, and `known` lists the
    known classes. Both are short for an override.
    """

    def __init__(
        self,
        profile: str | Path = "laptop",
        results: str | Path = "results",
        seeds: Seeds = None,
        datasets: Names = None,
        overrides: Mapping[str, Any] | None = None,
        sweeps: bool = True,
        jobs: int | None = None,
        backbone: str | None = None,
        known: Names = None,
    ) -> None:
        if jobs is not None:
            check_number("jobs", jobs, 1, whole=True)
        self.profile, self.sweeps, self.jobs = read_profile(profile), sweeps, jobs
        self.name, self.seeds = self.profile.name, None if seeds is None else as_seeds(seeds)
        self.datasets = None if datasets is None else as_list("datasets", datasets)
        if not isinstance(overrides, Mapping | None):
            raise FewlabelError(f"overrides must be a dict such as {{'tau': 5}}; got {overrides!r}.")
        folder = safe_to_write(Path(results), self.name, REDRAWING in os.environ and not source.edits())
        self.store = Store(folder, *reused_folders(Path(results), self.name))
        self.is_scratch, self._results = self.store.folder != Path(results) / self.name, results
        self.overrides, self._specified = Flat(), list[Run]()
        # The profile's trials come first, since no override applies to them.
        self.trials = self.text_runs("self_training", tuning=True, **self.profile.trials) if self.profile.trials else []
        self._use_best_trial()
        self._specified.clear()
        given = {"backbone": backbone, "known": known} | dict(overrides or {})
        self.overrides = _with_known({name: value for name, value in given.items() if value is not None})
        for setting in self.overrides:
            check_choice("setting", setting, SETTING_NAMES)
        self.suffix = "" if sweeps else suffix_of(self.overrides)  # of the files that a report writes
        self.overrides |= _single_values(self.overrides)

    def _use_best_trial(self) -> None:
        self.chosen = best_values(self.trials, self.store.stored(self.trials))
        self.profile = replace(self.profile, model=self.profile.model | self.chosen)

    def at(self, profile: str | Path) -> "Study":
        """A study of another `profile`, with no overrides, which finds the records of this one too."""
        other = Study(profile, self._results, jobs=self.jobs)
        other.store.also += (self.store.folder, *self.store.also)
        other._use_best_trial()
        return other

    def check_overrides(self) -> None:
        """Refuse an override that none of the runs so far reads: it would be shown as a change, and change nothing."""
        if self._specified and (names := unread(self.overrides, self._specified)):
            raise FewlabelError(f"No run of this notebook reads {', '.join(names)}. Take it out of the overrides.")

    def _sets(self, asked: Names, usual: Iterable[str], known: Iterable[str], own: str) -> list[str]:
        """A reader's `own` sets, "text" or "images", are known too."""
        chosen = as_list("The data sets", asked or self.datasets or usual)
        for name in chosen:
            check_choice("data set", name, [*known, *(each for each in SOURCES if SOURCES[each].own == own)])
        return chosen

    def _on_seeds(self, firsts: Sequence[tuple[Run, Seeds]], changes: Flat, tuning: bool = False) -> list[Run]:
        """Each run on its seeds, once it is sure that all of a call's `changes` have reached one of them."""
        runs = [run for run, _ in firsts]
        check_read(changes, runs)
        for name, values in [] if self.sweeps else self.overrides.items():
            if len(values_of(values)) > 1 and any(name in run.swept for run in runs):
                raise OneAtATime(name)
        self._specified += runs
        first = FIRST_TUNING_SEED if tuning else 0
        return [replace(run, seed=first + seed) for run, seeds in firsts for seed in as_seeds(seeds)]

    @property
    def first_teachers(self) -> list[str]:
        """The baseline and, if there is further pre-training, the model that the other methods start from."""
        given = self.profile.model | self.overrides
        pretrains = any(all(values_of(given.get(name, 0))) for name in ("mlm_steps", "mlm_epochs"))
        return ["supervised", "pretrained"] if pretrains else ["supervised"]

    def text_runs(
        self,
        methods: str | TextMethod | Iterable[str | TextMethod],
        *,
        name: str = "{}",
        sets: Names = None,
        seeds: Seeds = None,
        tuning: bool = False,
        frozen: bool = False,
        **changes: Any,
    ) -> list[Run]:
        """Paper 1's runs of `methods`, on each of the `sets` and `seeds`. In the rows' `name`, {} is the method.

        `tuning` takes other seeds, and scores on the pool's hidden labels. `frozen` takes the profile's frozen sentence
        encoder in place of the paper's model. The `changes` are settings, such as `tau=5`.
        """
        counts, overrides = self.profile.seeds, _of(TextSpec.names(), self.overrides)
        base = (self.profile.frozen if frozen else self.profile.model) | ({"scored_on": "pool"} if tuning else {})
        usual = as_seeds(self.seeds or (counts.tuning if tuning else counts.frozen if frozen else counts.tables))

        def specify(dataset: str, like: str, row: str, given: Flat, own: Flat) -> Run:
            recipe = recipe_for((base | given | own).get("recipe", "equations"), like)
            run = replace(text.specify(dataset, like, base | recipe | given, own), method=name.format(row))
            text.check_functions(run)
            return run

        firsts = []
        for dataset in self._sets(sets, self.profile.text_sets, TEXT, "text"):
            for each in as_list("methods", methods):
                like, row, owners = (each.like, each.name, [each]) if isinstance(each, TextMethod) else (each, each, [])
                for run in variants(partial(specify, dataset, like, row), overrides | changes, owners):
                    is_long = run.settings["all_labels"] and not frozen
                    firsts.append((run, seeds or (usual[: counts.all_labels] if is_long else usual)))
        return self._on_seeds(firsts, changes, tuning)

    def image_sets(self, usual: Names = None) -> list[str]:
        """The image sets to run: the study's `datasets`, or else the `usual` ones, or else all of the profile's."""
        return self._sets(self.datasets or usual, self.profile.images, self.profile.images, "images")

    def image_runs(
        self,
        algorithm: str | ImageMethod,
        scenarios: str | Weighting | Iterable[str | Weighting] | None = SCENARIOS,
        *,
        name: str = "{}",
        on: Names = None,
        seeds: Seeds = None,
        tuning: bool = False,
        **changes: Any,
    ) -> list[Run]:
        """Paper 2's runs of the method `algorithm` in `scenarios`, on the sets `on` (default: all of the profile's).

        `scenarios=None` takes the paper's five and the profile's controls. `tuning` takes other seeds, and scores on
        the validation split. `name`, `seeds` and `changes` are as in `text_runs`.
        """
        like, methods = (algorithm.like, [algorithm]) if isinstance(algorithm, ImageMethod) else (algorithm, [])
        check_choice("method", like, IMAGE_METHODS)
        changes = _with_known(changes)
        given = _of(ImageSpec.names(), self.overrides) | changes | {"scored_on": "validation" if tuning else "test"}

        def specify(dataset: str, scenario: str, row: str, given: Flat, own: Flat) -> Run:
            check_choice("scenario", scenario, IMAGE_ROWS)
            settings = self.profile.image_plan(dataset).settings_of(like, scenario)
            if (given | own).get("backbone"):
                settings = self.profile.on_a_backbone(dataset, settings, (given | own).get("known", ""))
            settings |= given | own
            return image.specify(dataset, name.format(", ".join([*(each.name for each in methods), row])), settings)

        firsts = []
        for dataset in self._sets(on, self.profile.images, self.profile.images, "images"):
            plan = self.profile.image_plan(dataset)
            chosen = seeds or self.seeds or (plan.tuning_seeds if tuning else plan.methods[like].seeds)
            rows = [*SCENARIOS, *plan.methods[like].scenarios] if scenarios is None else scenarios
            for each in as_list("scenarios", rows):
                scenario, row, weighting = (
                    ("include_dirty", each.name, [each]) if isinstance(each, Weighting) else (each, each, [])
                )
                found = variants(partial(specify, dataset, scenario, row), given, [*methods, *weighting])
                firsts += [(run, chosen) for run in found]
        return self._on_seeds(firsts, changes, tuning)

    def pool_runs(
        self, methods: Iterable[str], *, name: str = "{}", sets: Names = None, seeds: Seeds = None, **changes: Any
    ) -> list[Run]:
        """Runs of `CESTClassifier` and its peers, on the profile's frozen encoder, or on the set "synthetic".

        `methods`, `name`, `sets`, `seeds` and `changes` are as in `text_runs`.
        """
        loop = TextSpec().loop.values  # the estimator has its own
        base = {name: value for name, value in self.profile.frozen.items() if name not in loop}
        given = _of(TextSpec.names(), self.overrides) | changes

        def specify(dataset: str, method: str, given: Flat, _own: Flat) -> Run:
            return replace(classifier.specify(dataset, method, base | given), method=name.format(method))

        firsts = [
            (run, seeds or self.seeds or self.profile.seeds.classifier)
            for dataset in self._sets(sets, self.profile.text_sets, [*TEXT, *MIXTURES, GENERATED], "text")
            for method in as_list("methods", methods)
            for run in variants(partial(specify, dataset, method), given)
        ]
        return self._on_seeds(firsts, changes)

    def plane_runs(self) -> list[Run]:
        """The harm map of both of paper 2's methods, on synthetic points."""
        size = self.profile.notebooks["open_harm_map"]
        runs = [plane.specify(name, 0, size["cells"], size["shares"]) for name in ("pseudo_label", "mean_teacher")]
        return self._on_seeds([(run, self.seeds or size["seeds"]) for run in runs], {})

    def _records(self, runs: list[Run], again: bool = False) -> tuple[list[tuple[Run, Record]], bool]:
        """Each run as it was trained, with its record; and whether any had to be trained now."""
        runs = with_todays_code(runs)
        check_names(runs)
        done = sweep(runs, self.store, self.jobs, fresh={run.key for run in runs if again})
        if done.failures:
            raise FewlabelError("\n".join(dict.fromkeys(done.failures.values())))
        bound = [replace(run, fingerprint=done.bound[run.key].fingerprint) for run in runs]
        return [(run, self.store.read(run) or {}) for run in bound], bool(done.trained)

    def collect(self, runs: list[Run], again: bool = False) -> pd.DataFrame:
        """One row for each of the `runs`, with its settings, facts, scores and history.

        Runs that have no record are trained first. With `again`, all of them are.
        A parameter of a reader's function has a column too, with `own_` before its name if that name is one of ours.
        `settings` and `swept` hold, as JSON, all that the run read and those values that were one of several.
        """
        return _frame(self._records(runs, again)[0])

    def stored(self, runs: list[Run]) -> pd.DataFrame:
        """As `collect`, but for those of the `runs` alone that have a record. It trains nothing, and needs no data."""
        return _frame(self.store.stored(runs))

    def inspect(self, run: Run) -> Inspection:
        """A text or image run's model, its predictions, and what it made of its pool, as data frames.

        The run is trained once more, unless that has been done and stored. A warning says if its score then differs.
        """

        def look(again: bool) -> tuple[Run, float, float | None]:
            ((looked, found),), was_trained = self._records([inside(run)], again)
            if found["status"] != "finished":
                raise FewlabelError(f"{run.method} diverged, so there is nothing to inspect. {found['facts']['error']}")
            record, accuracy = self.store.read(replace(looked, code=run.code)), found["scores"]["accuracy"]
            recorded = record["scores"].get("accuracy") if record else None
            if was_trained and record and recorded is not None and abs(recorded - accuracy) > 1e-3:
                warnings.warn(
                    f"Trained again on {found['device']}, {run.method} scores {accuracy:.2f}. "
                    f"Its record, from {record['device']}, has {recorded:.2f}. Processors round differently, and "
                    "training magnifies that.",
                    stacklevel=3,
                )
            return looked, accuracy, recorded

        def train_again() -> nn.Module:
            return latest_model[look(again=True)[0].key]

        looked, accuracy, recorded = look(again=False)
        arrays = self.store.arrays(looked.dataset, looked.key)
        return Inspection(looked, accuracy, recorded, *frames(looked, arrays), train_again)

    def merge(self, *folders: str | Path) -> int:
        """Add the records in jobs, or in other machines' results folders, to this study's. Returns how many are new."""
        return sum(self.store.merge(Path(folder)) for folder in folders)
