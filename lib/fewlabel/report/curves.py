"""Lines with their spread over seeds."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator


def band(axis: Axes, rows: pd.DataFrame, x: str, y: str, label: str, colour: str, line: str = "-") -> None:
    """The mean of `y` at each `x`, in a band of one standard deviation."""
    grouped = rows.astype({y: float}).groupby(x)[y]
    mean, spread = grouped.mean(), grouped.std().fillna(0)
    axis.plot(mean.index, mean, line, color=colour, label=label, marker="o", markersize=3)
    axis.fill_between(mean.index, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
    axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def histories(runs: pd.DataFrame) -> pd.DataFrame:
    """One row for each entry of each run's history, with the run's data set, method and seed."""
    return pd.DataFrame(
        {"dataset": run.dataset, "method": run.method, "seed": run.seed, **entry}
        for run in runs.itertuples()
        for entry in run.history
    )
