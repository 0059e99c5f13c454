"""A table of a paper may have runs of several sizes. This module decides which of them are its answer."""

from typing import NamedTuple

import pandas as pd

from fewlabel.data.catalogue import SOURCES
from fewlabel.report.output import Report, say
from fewlabel.report.tables import at_papers_setting
from fewlabel.runs.image_settings import SCENARIOS
from fewlabel.study.planned import finished
from fewlabel.study.recipes import authors_settings
from fewlabel.study.study import Study

AUTHORS_SIZE, WHOLE_MODEL = "the authors' size", "all of BERT, shorter training"


class Sizes(NamedTuple):
    """Each frame of runs has a column `run_size`. Runs from a larger profile name it in `run_profile`."""

    answer: pd.DataFrame  # each data set at its largest size
    whole: list[pd.DataFrame]  # the sizes that have all of the data sets, the largest first
    shorter: list[pd.DataFrame]  # the runs that a larger size has replaced, one frame for each profile

    @property
    def average(self) -> pd.DataFrame:
        """An average takes one size for all of its data sets."""
        return self.whole[0]


def _size_on_images(runs: pd.DataFrame) -> str:
    papers_rows = runs[runs["method"].isin(SCENARIOS)]
    for run in (papers_rows if len(papers_rows) else runs).drop_duplicates("method").to_dict("records"):
        is_own = SOURCES[run["dataset"]].own
        theirs = {} if is_own else authors_settings(run["algorithm"], run["scenario"], run["dataset"])
        if run["scenario"] == "exclude":  # it has none of the settings for a pool
            theirs = {name: theirs.get(name) for name in ("epochs", "steps_per_epoch", "width", "lr")}
        if is_own or any(run.get(name) != value for name, value in theirs.items() if pd.notna(run.get(name))):
            return "short runs" if run["steps_per_epoch"] else "other settings"
    return AUTHORS_SIZE


def size_of(runs: pd.DataFrame) -> str:
    """How large these runs are beside the authors' own, in a few words."""
    if "trainable_layers" not in runs:
        return _size_on_images(runs)
    of_cest = runs[runs["method"] == "cest"]
    run = (of_cest if len(of_cest) else runs).iloc[-1]
    layers, pretrains = str(run["trainable_layers"]), "pretraining_tokens" in runs
    if layers == "all":
        is_released = run["recipe"] == "released" and not run["pool_size"]
        return (AUTHORS_SIZE if is_released else WHOLE_MODEL) if pretrains else "short runs"
    trained = {"0": "frozen encoder", "1": "last layer trained"}.get(layers, "top layers trained")
    return trained if pretrains else f"{trained}, no further pre-training"


def _by_set(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): part.assign(run_size=size_of(part)) for name, part in runs.groupby("dataset", sort=False)}


def _rank(runs: pd.DataFrame) -> tuple[int, int]:
    """At one size, the most seeds count."""
    return {AUTHORS_SIZE: 2, WHOLE_MODEL: 1}.get(runs["run_size"].iloc[0], 0), runs["seed"].nunique()


def largest(runs: pd.DataFrame, *larger: pd.DataFrame) -> Sizes:
    """Each data set of the `runs` is replaced by its runs in a `larger` frame, if those have a larger size."""
    best = _by_set(runs)
    whole, replaced = [pd.concat(best.values())], dict[str, list[pd.DataFrame]]()
    for other in larger:
        parts = _by_set(other[other["dataset"].isin(best)])
        for name, part in parts.items():
            if _rank(part) > _rank(before := best[name]):
                best[name] = part
                if _rank(part)[0] > _rank(before)[0]:
                    replaced.setdefault(before.iloc[0].get("run_profile", ""), []).append(before)
        if parts.keys() == best.keys() and _rank(together := pd.concat(map(parts.get, best))) > _rank(whole[0]):
            whole.insert(0, together)
    shorter = [pd.concat(parts, ignore_index=True) for parts in reversed(replaced.values())]
    return Sizes(pd.concat(best.values(), ignore_index=True), whole, shorter)


def by_size(study: Study, table: str, runs: pd.DataFrame, all_rows: bool = False) -> Sizes:
    """A page's `runs`, with each data set at the largest size whose planned seeds for that `table` are all stored.

    A larger size gives the methods that the `runs` have, or with `all_rows` every one of its own.
    A reader who has chosen settings, seeds or a profile of their own is shown just the runs that they asked for.
    """
    is_changed = study.overrides or study.seeds or study.name not in ("laptop", "night", "paper")
    if is_changed or not at_papers_setting(runs, table):
        return largest(runs)
    larger = [finished(study, table, profile).assign(run_profile=profile) for profile in ("night", "paper")]
    return largest(runs, *(each if all_rows else each[each["method"].isin(runs["method"])] for each in larger))


def show_shorter(report: Report, table: str, sizes: Sizes, baseline: str, pairs: dict[str, tuple[str, str]]) -> None:
    """The runs that a larger size has replaced. They get no verdict, and stand beside no published figure."""
    for runs in sizes.shorter:
        profile = runs.iloc[0].get("run_profile", report.study.name)
        report.comparison(f"{table}_shorter_{profile}", runs, baseline, pairs=pairs)
    if not sizes.shorter:
        say("There are none: the results above are the only ones of this page.")
