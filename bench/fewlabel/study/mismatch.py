"""The set-up in which image methods are compared: a pool of one size, of which a given share is novel."""

from typing import Any

from fewlabel.errors import FewlabelError
from fewlabel.study.own import ImageMethod
from fewlabel.study.study import Names, Seeds, Study, as_list
from fewlabel.sweep.run import Run

PURE, DIRTY = 0, 0.5  # the shares of novel images in the two pools of a comparison


def mismatch_runs(
    study: Study,
    method: str | ImageMethod,
    share: float | None,
    scenario: str = "include_dirty",
    *,
    name: str = "",
    on: Names = None,
    seeds: Seeds = None,
    tuning: bool = False,
    **changes: Any,
) -> list[Run]:
    """A method's runs on a pool with this share of novel images. A share of None gives it no pool at all."""
    size = study.profile.notebooks["since_class_mismatch"]
    like, called = (method, method) if isinstance(method, str) else (method.like, method.name)
    seeds = study.seeds or seeds or size["seeds"]
    if fixed := changes.keys() & {"mixed_pool", "novel_share"}:
        raise FewlabelError(f"{min(fixed)} is part of this set-up. For other pools, use Study.image_runs.")
    if share is None:
        scenario = "exclude"
    else:
        changes |= {"mixed_pool": True, "novel_share": share}
    runs, row = [], (name or called).replace("{", "{{").replace("}", "}}")
    for dataset in as_list("datasets", on) if on else study.image_sets(size["sets"]):
        usual = size["settings"]
        if like == "mean_teacher" and share is not None:  # it needs noise to gain from a pool in so short a run
            usual = usual | size["mean_teacher"] | {"input_noise": size["input_noise"].get(dataset, 0.15)}
        usual = {setting: value for setting, value in usual.items() if setting not in study.overrides}
        if (study.overrides | changes).get("backbone"):  # those suit the paper's networks
            usual = {}
        runs += study.image_runs(
            method, scenario, name=row, on=[dataset], seeds=seeds, tuning=tuning, **usual | changes
        )
    return runs
