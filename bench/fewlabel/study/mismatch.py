"""The set-up in which image methods are compared: a pool of one size, of which a given share is novel."""

from dataclasses import replace
from typing import Any

from fewlabel.study.own import ImageMethod
from fewlabel.study.study import Study
from fewlabel.sweep.run import Run

PURE, DIRTY = 0, 0.5  # the shares of novel images in the two pools of a comparison


def mismatch_runs(
    study: Study,
    method: str | ImageMethod,
    share: float | None,
    scenario: str = "include_dirty",
    *,
    name: str = "",
    tuning: bool = False,
    **changes: Any,
) -> list[Run]:
    """A method's runs on a pool with this share of novel images. A share of None gives it no pool at all."""
    size = study.profile.notebooks["since_class_mismatch"]
    like, called = (method, method) if isinstance(method, str) else (method.like, method.name)
    seeds = study.seeds or (size.get("tuning_seeds") if tuning else size["seeds"])
    if share is None:
        scenario = "exclude"
    else:
        changes |= {"mixed_pool": True, "novel_share": share}
    runs = []
    for dataset in study.image_sets(size["sets"]):
        usual = size["settings"]
        if like == "mean_teacher" and share is not None:  # it needs noise to gain from a pool in so short a run
            usual = usual | size["mean_teacher"] | {"input_noise": size["input_noise"].get(dataset, 0.15)}
        usual = {setting: value for setting, value in usual.items() if setting not in study.overrides}
        runs += study.image_runs(method, scenario, on=[dataset], seeds=seeds, tuning=tuning, **usual | changes)
    return [replace(run, method=name or called) for run in runs]
