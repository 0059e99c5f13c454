"""Runs that share a method's name, and differ in a swept value. That value joins the name only in a row's label."""

import json
from itertools import product
from typing import Any

import pandas as pd

from fewlabel.errors import FewlabelError
from fewlabel.study.titles import title


def swept_values(runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Of each run."""
    return [json.loads(each) for each in runs["swept"]] if "swept" in runs else [{} for _ in range(len(runs))]


def described(values: dict[str, Any]) -> str:
    """Such as "tau = 5, k = 2"."""
    words = {name: f"{value:.10g}" if isinstance(value, float) else str(value) for name, value in values.items()}
    return ", ".join(title(value) if name == "algorithm" else f"{name} = {value}" for name, value in words.items())


def with_values(name: str, values: str) -> str:
    return f"{name}, {values}" if values else name


def labelled(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs as rows of a table or a plot, on which each swept value is a method of its own."""
    rows = zip(runs["method"], swept_values(runs), strict=True)
    return runs.assign(method=[with_values(title(m), described(v)) if v else m for m, v in rows], swept="{}")


def each_value(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The runs at each mix of the swept values, in words. A method that was not swept is in every part."""
    swept = [{name: described({name: value}) for name, value in each.items()} for each in swept_values(runs)]
    names = dict.fromkeys(name for each in swept for name in each)
    mixes = product(*(dict.fromkeys(each[name] for each in swept if name in each) for name in names))
    return {", ".join(mix): runs.loc[[set(each.values()) <= set(mix) for each in swept]] for mix in mixes}


def told_apart(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, each once. If several calls gave one name to different runs, what differs counts as swept."""
    if "key" not in runs:
        return runs
    runs = runs.reset_index(drop=True)
    swept, settings = swept_values(runs), [json.loads(each) for each in runs["settings"]]

    def add(name: str, method: str, absent: Any = None) -> None:
        for row in runs.index[runs["method"] == method]:
            if (value := settings[row].get(name, absent)) is not None:
                swept[row].setdefault(name, value)

    for method, name in {
        (method, name): 0 for method, each in zip(runs["method"], swept, strict=True) for name in each
    }:
        add(name, method)
    while True:
        found = runs.assign(swept=[json.dumps(each) for each in swept]).drop_duplicates(["key", "method"])
        clashes = found[found.duplicated(["dataset", "method", "seed", "swept"], keep=False)]
        if clashes.empty:
            return found
        (_, method, _, _), alike = next(iter(clashes.groupby(["dataset", "method", "seed", "swept"], sort=False)))
        first, second = (settings[row] for row in alike.index[:2])
        unused = [name for name in ["algorithm", *first, *second] if name not in swept[alike.index[0]]]
        differing = [name for name in unused if first.get(name) != second.get(name)]
        if not differing:
            raise FewlabelError("These runs were made on two copies of a data set. Collect them in one call.")
        add(differing[0], str(method), absent="none")


def picked_out(runs: pd.DataFrame, labels: set[str]) -> pd.DataFrame:
    """Each row that one of `labels` names, as "cest, tau = 2" does, becomes a method of that name."""
    names = pd.Series([with_values(m, described(v)) for m, v in zip(runs["method"], swept_values(runs), strict=True)])
    is_picked = names.isin(labels).to_numpy()
    return runs.assign(
        method=runs["method"].mask(is_picked, names.to_numpy()), swept=runs["swept"].mask(is_picked, "{}")
    )
