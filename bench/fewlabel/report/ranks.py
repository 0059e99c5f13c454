"""The Friedman test and Nemenyi's critical difference (Demšar, 2006), ranked over paired seeds."""

import contextlib
import io
import warnings
from typing import Any

import pandas as pd
from autorank import autorank, plot_stats
from matplotlib.figure import Figure

from fewlabel.errors import FewlabelError, counted
from fewlabel.report import tables
from fewlabel.report.output import Report
from fewlabel.report.stats import paired, summarise
from fewlabel.report.style import in_a_plot, panels
from fewlabel.report.sweeps import labelled, told_apart
from fewlabel.study.titles import set_titles, title

MIN_SEEDS = 5
ALPHA = 0.05


def shared_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs of one data set on the seeds that every method has."""
    return runs[runs.groupby("seed")["method"].transform("nunique") == runs["method"].nunique()]


def rank(runs: pd.DataFrame) -> Any:
    """autorank's result for one data set, on the seeds that all methods share. A run that diverged comes last."""
    scores = shared_seeds(runs).pivot(index="seed", columns="method", values="accuracy").astype(float).fillna(-1.0)
    scores = scores.reindex(columns=runs["method"].unique()).reset_index(drop=True)
    if scores.shape[1] < 3:
        raise FewlabelError(
            "The Friedman test needs three methods or more. To compare two, use their paired difference."
        )
    if len(scores) < MIN_SEEDS:
        raise FewlabelError(f"Too few seeds: the Friedman test needs {MIN_SEEDS}, and these runs have {len(scores)}.")
    if (scores.nunique(axis=1) == 1).all():
        raise FewlabelError("The scenarios tie on every seed, so there is nothing to rank.")
    # autorank also tests for normality and prints what it finds, which the forced Friedman test has no use for.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="scipy|autorank")
        return autorank(scores, alpha=ALPHA, order="descending", force_mode="nonparametric")


def separated(result: Any, first: str, second: str) -> bool:
    """Whether the Friedman test rejects, and the two mean ranks are further apart than the critical difference."""
    ranks = result.rankdf["meanrank"]
    return bool(result.pvalue < ALPHA and abs(ranks[first] - ranks[second]) > result.cd)


def diagrams(runs: pd.DataFrame) -> tuple[Figure, dict[str, Any]]:
    """A critical-difference diagram for each data set, or the reason why it has none; and each test's result."""
    runs, results, titles = labelled(told_apart(runs)), {}, set_titles(runs["dataset"].unique())
    figure, axes = panels(1, runs["dataset"].nunique(), size=(7, 2.1))
    width, height = figure.get_size_inches()  # autorank resizes the figure
    for axis, (dataset, part) in zip(axes, runs.groupby("dataset", sort=False), strict=True):
        ranked = shared_seeds(part)
        heading = f"{in_a_plot(titles[str(dataset)])}, {counted(ranked['seed'].nunique(), 'seed')}"
        heading += " that all methods share" if len(ranked) < len(part) else ""
        if diverged := (ranked["status"] == "diverged").sum():
            heading += f", {diverged} diverged and ranked last"
        try:
            result = results[str(dataset)] = rank(part)
        except FewlabelError as error:
            axis.text(0.5, 0.5, str(error), ha="center", transform=axis.transAxes)
            axis.set_axis_off()
        else:
            heading += f"\nFriedman test: p = {result.pvalue:.2g}. Critical difference (CD): {result.cd:.2f} ranks"
            heading += "" if result.pvalue < ALPHA else "\nNot significant: the order below may be due to chance"
            named = result._replace(rankdf=result.rankdf.rename(index=title).rename(index=in_a_plot))
            with contextlib.redirect_stdout(io.StringIO()):
                plot_stats(named, allow_insignificant=True, ax=axis)
        axis.set_title(heading)
    figure.set_size_inches(width, height)
    return figure, results


def show_ranks(report: Report, name: str, runs: pd.DataFrame, verdicts: dict[tuple[str, str], dict[str, str]]) -> None:
    """The diagrams, and for each pair of scenarios the paper's verdict by data set, ours, and the paired difference."""
    figure, results = diagrams(runs)
    report.figure(name, figure, runs, "Critical-difference diagrams of the scenarios, one for each data set")
    summary = summarise(runs)
    summary["mean_rank"] = [
        results[row.dataset].rankdf["meanrank"][row.method] if row.dataset in results else None
        for row in summary.itertuples()
    ]
    for column, field in (("friedman_p", "pvalue"), ("critical_difference", "cd")):
        summary[column] = summary["dataset"].map({dataset: getattr(each, field) for dataset, each in results.items()})
    report.data(name, summary.rename(columns={"method": "scenario"}))

    def ours(dataset: str, first: str, second: str) -> str:
        if dataset not in results:
            return "not tested"
        ranks = results[dataset].rankdf["meanrank"]
        if separated(results[dataset], first, second):
            return "better" if ranks[first] < ranks[second] else "worse"
        return "not separated"

    parts, comparable = {}, tables.at_papers_setting(runs, name)
    for (first, second), theirs in verdicts.items():
        rows = {
            title(dataset): {
                "The paper's verdict": theirs.get(dataset, "none for this data set")
                if comparable
                else "none at these settings",
                "Our verdict, by the Nemenyi test": ours(dataset, first, second),
                "Our paired difference in points, with its 95% interval": str(paired(part, first, second)),
            }
            for dataset, part in dict(list(runs.groupby("dataset", sort=False))).items()
        }
        parts[f"Is `{first}` better or worse than `{second}`?"] = pd.DataFrame(rows).T
    report.table(name, parts, runs, ["*Not separated* means that the difference in mean rank is not significant."])
