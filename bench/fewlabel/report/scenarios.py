"""What the pages of the second paper's Tables 3 and 4 share."""

import pandas as pd
import seaborn as sns

from fewlabel.errors import counted
from fewlabel.report import tables
from fewlabel.report.output import Report, finding, say
from fewlabel.report.stats import paired_by_value
from fewlabel.report.style import BLACK, BLUE, RED, panels
from fewlabel.report.sweeps import labelled
from fewlabel.study.titles import title

PAIRS = {
    "Loss from novel classes: include_pure − include_dirty": ("include_pure", "include_dirty"),
    "with_weights_raw − include_dirty": ("with_weights_raw", "include_dirty"),
    "with_weights_vae − include_dirty": ("with_weights_vae", "include_dirty"),
    "with_weights_vae − include_pure": ("with_weights_vae", "include_pure"),
    "VAE weights − one constant weight": ("with_weights_vae", "with_weights_vae_mean"),
    "VAE weights − one constant weight, at our β": ("with_weights_vae_tuned", "with_weights_vae_tuned_mean"),
}
SETTINGS = {
    "steps": "Steps",
    "a": "a",
    "lr": "Learning rate",
    "beta": "β",
    "mean_weight": "Mean weight",
    "known_weight": "Mean weight of known images",
}


def harm_in_words(method: str, runs: pd.DataFrame) -> str:
    """Such as "Novel classes cost Pseudo-Label 1.7 points on MNIST and 0.7 on Fashion-MNIST."."""
    losses = {
        f"{title(str(dataset))}{values and f' at {values}'}": loss
        for dataset, part in runs.groupby("dataset", sort=False)
        for values, loss in paired_by_value(part, "include_pure", "include_dirty").items()
    }
    if not losses:
        return f"These runs of {method} do not compare a pure pool with a dirty one."
    costs = [f"{loss.mean:.1f} points on {where}" for where, loss in losses.items() if loss.low > 0]
    if not costs:
        return f"In these runs, novel classes cause {method} no significant loss of accuracy."
    others = " or ".join(where for where, loss in losses.items() if not loss.low > 0)
    said = f"Novel classes cost {method} {' and '.join(costs)}."
    return f"{said} On {others} we find no significant loss." if others else said


def draw_runs(report: Report, table: str, runs: pd.DataFrame) -> None:
    """A dot for each run, beside our mean and the paper's. A baseline's worst runs would squeeze all the others."""
    drawn, is_comparable = labelled(runs), tables.at_papers_setting(runs, table)
    order = list(drawn["method"].unique())
    figure, axes = panels(runs["dataset"].nunique(), size=(3.3, 1.3 + 0.28 * len(order)), sharey=True)
    for axis, (dataset, part) in zip(axes, drawn.groupby("dataset", sort=False), strict=True):
        sns.stripplot(part, x="accuracy", y="method", order=order, color=BLUE, size=3, alpha=0.4, jitter=False, ax=axis)
        means = part.groupby("method")["accuracy"].mean().reindex(order)
        axis.plot(means, order, "D", color=BLACK, markersize=4, zorder=4, label="our mean")
        in_view = [part.query("method != 'exclude'")["accuracy"], means]
        if is_comparable:
            in_view.append(tables.quoted(table, [str(dataset)])[dataset].reindex(order))
            axis.plot(in_view[-1], order, "*", color=RED, markersize=8, zorder=5, label="the paper's mean (quoted)")
        label, lowest = "test accuracy (%)", pd.concat(in_view).min() - 2
        if hidden := (part["accuracy"] < lowest).sum():
            axis.set_xlim(left=lowest)
            label += f"\n({counted(hidden, 'run')} of exclude further left)"
        heading = f"{title(str(dataset))}\n{part['run_size'].iloc[0]}"
        axis.set(title=heading, xlabel=label, ylabel="", ylim=(len(order) - 0.5, -0.5))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    report.figure(table, figure, runs, "The test accuracy of each seed and the mean, by scenario", slide=True)


def say_whether_a_pool_helps(runs: pd.DataFrame) -> None:
    for dataset, part in runs.groupby("dataset", sort=False):
        if {"include_pure", "exclude"} <= set(part["method"]):
            change = finding(part, "include_pure", "exclude")
            say(f"On {title(str(dataset))}, a pure pool changes the accuracy by {change}.")
        else:
            say(f"On {title(str(dataset))}, these runs lack one of the two scenarios for that check.")


def show_settings(runs: pd.DataFrame) -> None:
    """A table for each data set. Only the weighted scenarios have a β."""
    for name, part in tables.columns_of(labelled(runs), average=False).items():
        means = (
            part.reindex(columns=["method", *SETTINGS]).groupby("method", sort=False).mean().dropna(axis=1, how="all")
        )
        shown = means.map(lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}").replace("nan", "")
        say(tables.markdown(shown.rename(columns=SETTINGS).rename_axis(tables.with_size(name, part))))
