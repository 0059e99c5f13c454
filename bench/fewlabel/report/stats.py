"""Means, spreads and paired differences over seeds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from fewlabel.errors import check_choice
from fewlabel.report.sweeps import described, each_value, swept_values, with_values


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
    def is_significant(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def verdict(self) -> str:
        """What the interval allows one to say."""
        if self.pairs < 2:
            return "too few seeds to tell"
        if self.low > 0:
            return "a gain"
        return "a loss" if self.high < 0 else "not significant"


def interval(differences: pd.Series) -> Difference:
    """The mean of the differences that exist, and its interval."""
    values = differences.dropna().to_numpy(float)
    if len(values) < 2:
        return Difference(values[0] if len(values) else math.nan, math.nan, math.nan, len(values))
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return Difference(values.mean(), values.mean() - half, values.mean() + half, len(values))


def power(seeds: int, effect: float, deviation: float) -> float:
    """The chance that the 95% interval over so many seeds lies above 0, if the true difference is `effect`."""
    return stats.nct.sf(stats.t.ppf(0.975, seeds - 1), seeds - 1, effect / deviation * np.sqrt(seeds))


def seeds_for_power(differences: pd.Series, effect: float) -> float:
    """How many seeds give 80% power to detect `effect`, judging by these paired differences. NaN if they cannot tell.

    A few seeds understate the standard deviation more often than not, so its upper 80% confidence limit is used.
    """
    freedom, deviation = differences.count() - 1, differences.std()
    if not deviation > 0:
        return math.nan
    deviation *= math.sqrt(freedom / stats.chi2.ppf(0.2, freedom))
    seeds = max(int((2.8 * deviation / effect) ** 2), 2)  # by the normal distribution, which asks for a few too few
    while power(seeds, effect, deviation) < 0.8:
        seeds += 1
    return seeds


def by_seed(runs: pd.DataFrame, score: str = "accuracy") -> pd.DataFrame:
    """Seeds by methods. Over several data sets, each entry is the average, or NaN if a set lacks that run."""
    wide = runs.pivot(index=["seed", "dataset"], columns="method", values=score).astype(float)
    if "full" in wide:  # no draw of labels varies it, so its runs stand in for the seeds that it lacks
        wide["full"] = wide["full"].fillna(wide["full"].groupby("dataset").transform("mean"))
    whole = wide.groupby("seed").count() == runs["dataset"].nunique()
    return wide.groupby("seed").mean().where(whole)[list(runs["method"].unique())]


def paired(runs: pd.DataFrame, method: str, baseline: str, score: str = "accuracy") -> Difference:
    """`method` minus `baseline`, seed by seed, averaged over the data sets in `runs`."""
    wide = by_seed(runs[runs["method"].isin([method, baseline])], score).reindex(columns=list({method, baseline}))
    return interval(wide[method] - wide[baseline])


def paired_by_value(runs: pd.DataFrame, method: str, baseline: str, score: str = "accuracy") -> dict[str, Difference]:
    """The same at each swept value that both have. With no sweep there is one entry, under the empty name."""
    parts = each_value(runs[runs["method"].isin([method, baseline])])
    both = {values: part for values, part in parts.items() if {method, baseline} <= set(part["method"])}
    return {values: paired(part, method, baseline, score) for values, part in both.items()}


def summarise(
    runs: pd.DataFrame,
    baseline: str | None = None,
    score: str = "accuracy",
    further: Callable[[pd.DataFrame], dict[str, Any]] = lambda _: {},
) -> pd.DataFrame:
    """One row a data set, method and swept value. `runs` counts those that finished, and `diverged` the rest.

    `further` gives more columns from the runs of a row. Runs from `sizes.by_size` also keep their size and profile.
    """
    check_choice("score", score, runs.select_dtypes("number").columns if score not in runs else [score])
    rows, swept = [], [described(each) for each in swept_values(runs)]
    for (dataset, method, _), group in runs.groupby(["dataset", "method", np.array(swept)], sort=False):
        values, diverged = group[score].astype(float), int((group["status"] == "diverged").sum())
        row = {"dataset": dataset, "method": method, "mean": values.mean(), "std": values.std()}
        row |= {"runs": len(group) - diverged, "diverged": diverged} | further(group)
        row |= group.iloc[0].filter(["run_size", "run_profile"]).to_dict()
        others = runs[(runs["dataset"] == dataset) & (runs["method"] == baseline) & (method != baseline)]
        for part in each_value(pd.concat([group, others])).values():
            if {method, baseline} == set(part["method"]) and method != baseline and "baseline" not in row:
                difference = paired(part, str(method), str(baseline), score)
                theirs = swept_values(part[part["method"] == baseline])[0]
                row |= {"baseline": with_values(str(baseline), described(theirs)), "difference": difference.mean}
                row |= {"difference_low": difference.low, "difference_high": difference.high}
        rows.append(
            row | {f"own_{name}" if name in row else name: each for name, each in swept_values(group)[0].items()}
        )
    return pd.DataFrame(rows)
