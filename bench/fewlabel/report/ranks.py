"""The Friedman test and Nemenyi's critical difference (Demšar, 2006), ranked over paired seeds."""

import contextlib
import io
import math
import warnings
from textwrap import fill
from typing import Any

import pandas as pd
from autorank import autorank
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewlabel.errors import FewlabelError, counted
from fewlabel.report import tables
from fewlabel.report.output import Report
from fewlabel.report.stats import paired, summarise
from fewlabel.report.style import BLACK, GREY, in_a_plot, panels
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


def _draw(axis: Axes, result: Any) -> None:
    """The names are the axis's own labels, so a layout of any width makes room for them."""
    ranks = result.rankdf["meanrank"].sort_values()
    count, reach = len(ranks), result.cd if result.pvalue < ALPHA else math.inf
    ends = {ranks[ranks <= start + reach].max(): start for start in reversed(ranks.tolist())}  # each with its longest
    bars = [(start, end) for end, start in sorted(ends.items()) if ranks.between(start, end).sum() > 1]
    left, top = 1 - 0.15 * count, -1 - 0.4 * len(bars)
    for row, place in enumerate(ranks):
        axis.plot([place, place, left], [top, row, row], color=BLACK, linewidth=0.8)
        axis.annotate(f"{place:.2f}", (left, row), (0, 2), textcoords="offset points", color=GREY)
    for number, (start, end) in enumerate(bars):
        axis.plot([start - 0.03, end + 0.03], [top + 0.5 + 0.4 * number] * 2, color=BLACK, linewidth=3)
    axis.set_yticks(range(count), [in_a_plot(title(name)) for name in ranks.index])
    axis.set(xlim=(left, count + 0.1), ylim=(count - 0.5, top), xticks=range(1, count + 1))
    axis.set_xlabel("mean rank (1 is the best)")
    axis.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, left=False)
    axis.spines[["left", "bottom"]].set_visible(False)
    axis.spines["top"].set_visible(True)


def diagrams(runs: pd.DataFrame) -> tuple[Figure, dict[str, Any]]:
    """A critical-difference diagram for each data set, or the reason why it has none; and each test's result."""
    runs, results, titles = labelled(told_apart(runs)), {}, set_titles(runs["dataset"].unique())
    across, height = min(len(titles), 3), 1.6 + 0.25 * runs["method"].nunique()
    figure, axes = panels(across, math.ceil(len(titles) / across), size=(3.6, height))
    for axis, (dataset, part) in zip(axes, runs.groupby("dataset", sort=False), strict=False):
        ranked = shared_seeds(part)
        lines = [in_a_plot(titles[str(dataset)]), counted(ranked["seed"].nunique(), "seed")]
        lines[1] += " that all methods share" if len(ranked) < len(part) else ""
        lines[1] = f"{part['run_size'].iloc[0]}, {lines[1]}" if "run_size" in part else lines[1]
        if diverged := (ranked["status"] == "diverged").sum():
            lines.append(f"{diverged} diverged and ranked last")
        try:
            result = results[str(dataset)] = rank(part)
        except FewlabelError as error:
            axis.text(0.5, 0.5, fill(str(error), 45), ha="center", va="center", transform=axis.transAxes)
            axis.set_axis_off()
        else:
            outcome = f"CD = {result.cd:.2f}" if result.pvalue < ALPHA else "not significant"
            lines.append(f"p = {result.pvalue:.2g}, {outcome}")
            _draw(axis, result)
        axis.set_title("\n".join(lines))
    for axis in axes[len(titles) :]:
        axis.remove()
    return figure, results


def ranked_in_words(claim: str, runs: pd.DataFrame, better: str, worse: str) -> str:
    """Finish a `claim`, such as "A pure pool ranks significantly better than a dirty one", with where it is true."""
    outcomes = {}
    for dataset, part in runs.groupby("dataset", sort=False):
        with contextlib.suppress(FewlabelError):  # the test refuses too few seeds, and the diagram then says so
            result = rank(part)
            is_ahead = result.rankdf["meanrank"][better] < result.rankdf["meanrank"][worse]
            outcomes[title(str(dataset))] = is_ahead and separated(result, better, worse)
    if not outcomes:
        return "These runs are too few, or too alike, for a test of ranks."
    holds, fails = ([name for name, outcome in outcomes.items() if outcome == each] for each in (True, False))
    if not holds:
        return f"{claim} on none of these data sets."
    return f"{claim} on {' and '.join(holds)}" + (f", but not on {' or '.join(fails)}." if fails else ".")


def show_ranks(report: Report, name: str, runs: pd.DataFrame, verdicts: dict[tuple[str, str], dict[str, str]]) -> None:
    """The diagrams, and for each pair of scenarios the paper's verdict by data set, ours, and the paired difference."""
    figure, results = diagrams(runs)
    report.figure(
        name, figure, runs, "Critical-difference diagrams of the scenarios, one for each data set", slide=True
    )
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
        if first not in ranks or second not in ranks:
            return "not run"
        if separated(results[dataset], first, second):
            return "better" if ranks[first] < ranks[second] else "worse"
        return "not separated"

    parts, comparable = {}, tables.at_papers_setting(runs, name)
    for (first, second), theirs in verdicts.items():
        rows = {
            tables.with_size(title(dataset), part): {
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
