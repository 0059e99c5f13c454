"""Means, spreads and paired differences over seeds."""

import math
from typing import NamedTuple

import pandas as pd
from scipy import stats

from fewlabel.errors import FewlabelError
from fewlabel.study.variants import described


class Difference(NamedTuple):
    """A mean paired difference with its 95% t interval, which is NaN for fewer than two pairs."""

    mean: float
    low: float
    high: float
    pairs: int

    def __str__(self) -> str:
        if self.pairs < 2:
            return f"{self.mean:+.2f} (one seed: no interval)" if self.pairs else "no pair"
        return f"{self.mean:+.2f} [{self.low:+.2f}, {self.high:+.2f}]"

    @property
    def verdict(self) -> str:
        """What the interval allows one to say."""
        if self.pairs < 2:
            return "too few seeds to tell"
        if self.low > 0:
            return "a gain"
        return "a loss" if self.high < 0 else "no clear difference"


def interval(differences: pd.Series) -> Difference:
    """The mean of the differences that exist, and its interval."""
    values = differences.dropna().to_numpy(float)
    if len(values) < 2:
        return Difference(values[0] if len(values) else math.nan, math.nan, math.nan, len(values))
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Difference(values.mean(), values.mean() - half, values.mean() + half, len(values))


def told_apart(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs, each once. Where different runs share a method's name, the settings that differ are added to it."""
    if "run" not in runs:
        return runs
    runs = runs[
        ~pd.Series([(run.key, name) for run, name in zip(runs["run"], runs["method"], strict=True)])
        .duplicated()
        .to_numpy()
    ]
    while (clashes := runs.duplicated(["dataset", "method", "seed"], keep=False)).any():
        given = pd.DataFrame([run.settings | run.varied for run in runs["run"]], dtype=object).map(repr)
        values = given[clashes.to_numpy()].groupby(
            [runs.loc[clashes, name].to_numpy() for name in ("dataset", "method")]
        )
        differing = given.columns[values.nunique().max() > 1]
        if differing.empty:
            raise FewlabelError("These runs were made on two copies of a data set. Collect them in one call.")
        name = "algorithm" if "algorithm" in differing else differing[0]
        renamed = runs["method"].isin(runs.loc[clashes, "method"])
        endings = [described({name: (run.settings | run.varied).get(name, "none")})[0] for run in runs["run"]]
        runs = runs.assign(method=runs["method"].where(~renamed, runs["method"] + ", " + endings))
    return runs


def baseline_for(method: str, baseline: str, runs: pd.DataFrame) -> str | None:
    """The row to compare `method` with. Of a baseline with several variants, it is the one most like the method."""
    variants = [name for name in runs["method"].unique() if name == baseline or name.startswith(f"{baseline}, ")]
    if baseline in variants:
        return baseline
    return max(variants, key=lambda name: len(set(name.split(", ")) & set(method.split(", "))), default=None)


def by_seed(runs: pd.DataFrame, score: str = "accuracy") -> pd.DataFrame:
    """Seeds by methods. Over several data sets, each entry is the average, or NaN if a set lacks that run."""
    wide = runs.pivot(index=["seed", "dataset"], columns="method", values=score).astype(float)
    if "full" in wide:  # no draw of labels varies it, so its runs stand in for the seeds that it lacks
        wide["full"] = wide["full"].fillna(wide["full"].groupby("dataset").transform("mean"))
    whole = wide.groupby("seed").count() == runs["dataset"].nunique()
    return wide.groupby("seed").mean().where(whole)[list(runs["method"].unique())]


def paired(runs: pd.DataFrame, method: str, baseline: str, score: str = "accuracy") -> Difference:
    """`method` minus `baseline`, seed by seed, averaged over the data sets in `runs`."""
    wide = by_seed(runs[runs["method"].isin([method, baseline])], score).reindex(columns=[method, baseline])
    return interval(wide[method] - wide[baseline])


def summarise(runs: pd.DataFrame, baseline: str | None = None, score: str = "accuracy") -> pd.DataFrame:
    """One row a data set and method. `runs` counts those that finished, and `diverged` the rest."""
    rows = []
    for (dataset, method), group in runs.groupby(["dataset", "method"], sort=False):
        values, diverged = group[score].astype(float), int((group["status"] == "diverged").sum())
        row = {"dataset": dataset, "method": method, "mean": values.mean(), "std": values.std()}
        row |= {"runs": len(group) - diverged, "diverged": diverged}
        if baseline and (own := baseline_for(str(method), baseline, runs)) not in (None, method):
            difference = paired(runs[runs["dataset"] == dataset], str(method), str(own), score)
            row |= {"baseline": own, "difference": difference.mean}
            row |= {"difference_low": difference.low, "difference_high": difference.high}
        rows.append(row)
    return pd.DataFrame(rows)
