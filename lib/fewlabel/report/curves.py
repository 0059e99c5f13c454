"""Lines and dots that show the spread over seeds."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fewlabel.report.style import colour, title


def band(axis: Axes, rows: pd.DataFrame, x: str, y: str, label: str, shade: str, line: str = "-") -> None:
    """The mean of `y` at each `x`, in a band of one standard deviation."""
    grouped = rows.astype({y: float}).groupby(x)[y]
    mean, spread = grouped.mean(), grouped.std().fillna(0)
    axis.plot(mean.index, mean, line, color=shade, label=label, marker="o", markersize=3)
    axis.fill_between(mean.index, mean - spread, mean + spread, color=shade, alpha=0.15, linewidth=0)
    axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def histories(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each entry of each run's history, with the run's data set, method and seed."""
    return pd.DataFrame(
        {"dataset": run.dataset, "method": run.method, "seed": run.seed, **entry}
        for run in runs.itertuples()
        for entry in run.history
    )


def dots(axis: Axes, runs: pd.DataFrame, rows: str) -> None:
    """A dot for each run's accuracy and a diamond for each method's mean, in one line for each value of `rows`."""
    names = list(runs[rows].unique())
    for (row, method), part in runs.groupby([rows, "method"], sort=False):
        beside = list(runs.loc[runs[rows] == row, "method"].unique())
        height = names.index(row) + 0.7 / max(len(beside), 2) * (beside.index(method) - (len(beside) - 1) / 2)
        shade, label = colour(str(method)), title(str(method)) if row == names[0] else None
        axis.plot(part["accuracy"], [height] * len(part), ".", color=shade, alpha=0.45)
        axis.plot(part["accuracy"].mean(), height, "D", color=shade, markeredgecolor="white", markersize=7, label=label)
    axis.set_yticks(range(len(names)), [title(name) for name in names])
    axis.set(xlabel="test accuracy (%): each seed, and the mean", ylim=(len(names) - 0.4, -0.6))


def drops(runs: pd.DataFrame) -> list[float]:
    """How unsteady each run is: all the test accuracy that it loses from one iteration to the next."""
    curves = (pd.Series([entry["test_accuracy"] for entry in history], dtype=float) for history in runs["history"])
    return [-curve.diff().clip(upper=0).sum() if len(curve) else float("nan") for curve in curves]
