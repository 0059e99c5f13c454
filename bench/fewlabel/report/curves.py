"""Lines and dots that show the spread over seeds."""

from collections.abc import Mapping

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from fewlabel.report.stats import Difference, interval
from fewlabel.report.style import BLUE, GREY, colour, in_a_plot
from fewlabel.study.titles import title


def band(axis: Axes, rows: pd.DataFrame, x: str, y: str, label: str, shade: str, line: str = "-") -> None:
    """The mean of `y` at each `x`, in a band of one standard deviation."""
    style = {"color": shade, "linestyle": line, "marker": "o", "markersize": 4, "err_kws": {"linewidth": 0}}
    sns.lineplot(
        x=rows[x].to_numpy(), y=rows[y].to_numpy(float), errorbar="sd", label=label, legend=False, ax=axis, **style
    )
    axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def with_intervals(axis: Axes, rows: pd.DataFrame, x: str, y: str, label: str, shade: str, marker: str = "o") -> None:
    """The mean of `y` at each `x`, with its 95% interval over the rows."""
    found = pd.DataFrame({value: interval(part[y])._asdict() for value, part in rows.groupby(x)}).T
    reach = found["high"] - found["mean"]
    axis.errorbar(found.index, found["mean"], reach, marker=marker, markersize=4, capsize=2, color=shade, label=label)


def against(axis: Axes, rows: pd.DataFrame, setting: str, score: str, label: str, shade: str) -> None:
    """The mean score at each value `x` of a setting. A cross on the axis marks a value at which runs diverged.

    Learning rates, and values that span a factor of ten, get a logarithmic axis.
    """
    values = sorted(rows["x"].unique()) if pd.api.types.is_numeric_dtype(rows["x"]) else []
    if not values or pd.api.types.is_bool_dtype(rows["x"]):
        rows = rows.assign(x=rows["x"].map(str).map(in_a_plot))
    elif values[0] > 0 and (setting.endswith("lr") or values[-1] >= 10 * values[0]):
        axis.set_xscale("log")
        axis.set_xticks(values, [f"{value:g}" for value in values])
        axis.xaxis.set_minor_locator(NullLocator())
    with_intervals(axis, rows, "x", score, label, shade)
    for x, count in rows.loc[rows["status"] == "diverged", "x"].value_counts().items():
        on_the_axis = axis.get_xaxis_transform()
        axis.plot([x], [0.03], "x", color=shade, transform=on_the_axis)
        axis.text(x, 0.07, f"{count} diverged", color=shade, rotation=90, ha="center", transform=on_the_axis)


def intervals(axis: Axes, effects: Mapping[str, Difference], shades: list[str] | None = None) -> None:
    """One line for each named difference: its mean and its 95% interval."""
    for row, effect in enumerate(effects.values()):
        axis.errorbar(effect.mean, row, xerr=effect.high - effect.mean, fmt="o", color=shades[row] if shades else BLUE)
    axis.axvline(0, color=GREY, linewidth=0.6)
    axis.set_yticks(range(len(effects)), effects)
    axis.set(xlabel="paired difference in points, with its 95% interval", ylim=(len(effects) - 0.5, -0.5))


def histories(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each entry of each run's history, with the run's data set, method and seed."""
    return pd.DataFrame(
        {"dataset": run.dataset, "method": run.method, "seed": run.seed, **entry}
        for run in runs.itertuples()
        for entry in run.history
    )


def dots(axis: Axes, runs: pd.DataFrame, rows: str, colours: Mapping[str, str] | None = None) -> None:
    """A dot for each run's accuracy and a diamond for each method's mean, in one line for each value of `rows`."""
    methods = runs["method"].map(title).map(in_a_plot)
    shared = {
        "x": runs["accuracy"].to_numpy(),
        "y": runs[rows].map(title).map(in_a_plot).to_numpy(),
        "hue": methods.to_numpy(),
        "ax": axis,
    }
    shared["palette"] = dict(zip(methods, runs["method"].map(colours or colour), strict=True))
    side_by_side = rows != "method"
    sns.stripplot(**shared, dodge=side_by_side, jitter=False, size=3, alpha=0.45, legend=False)
    apart = 0.8 - 0.8 / methods.nunique() if side_by_side else False  # as far as the strips are
    sns.pointplot(**shared, dodge=apart, errorbar=None, linestyle="none", marker="D", markersize=4, legend=True)
    for line in range(1, runs[rows].nunique() if side_by_side else 0):
        axis.axhline(line - 0.5, color=GREY, linewidth=0.4)
    axis.legend().remove()  # a figure has one for all of its panels
    axis.set(xlabel="test accuracy (%): each seed, and the mean")


def drops(runs: pd.DataFrame) -> list[float]:
    """How unsteady each run is: all the test accuracy that it loses from one iteration to the next."""
    curves = (pd.Series([entry["test_accuracy"] for entry in history], dtype=float) for history in runs["history"])
    return [-curve.diff().clip(upper=0).sum() if len(curve) else float("nan") for curve in curves]
