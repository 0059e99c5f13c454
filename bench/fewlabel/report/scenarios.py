"""Paper 2's Tables 3 and 4, which differ only in their method."""

import pandas as pd

from fewlabel.report import tables
from fewlabel.report.curves import dots
from fewlabel.report.output import Report, beside_paper, finding, say
from fewlabel.report.stats import summarise
from fewlabel.report.style import panels, title

PAIRS = {
    "The harm: include_pure − include_dirty": ("include_pure", "include_dirty"),
    "The harm, with a tuned again": ("include_pure", "include_dirty_retuned"),
    "with_weights_raw − include_dirty": ("with_weights_raw", "include_dirty"),
    "with_weights_vae − include_dirty": ("with_weights_vae", "include_dirty"),
    "with_weights_vae − include_pure": ("with_weights_vae", "include_pure"),
}


def show_scenarios(report: Report, name: str, runs: pd.DataFrame) -> None:
    """The table `name` beside the paper's, each seed's accuracy, and the a, β and mean weight behind each row."""
    report.comparison(name, runs, "exclude", paper=True, pairs=PAIRS)
    by_set = runs.groupby("dataset", sort=False)
    figure, axes = panels(by_set.ngroups, size=(3.6, 2.6), sharey=True)
    for axis, (dataset, part) in zip(axes, by_set, strict=True):
        dots(axis, part, rows="method")
        axis.set(title=title(str(dataset)), xlabel="test accuracy (%)")
    report.figure(name, figure, runs, "Each seed's accuracy, and the mean, in each scenario")
    for dataset, part in by_set:
        used = []
        for row in part[part["method"] != "exclude"].groupby("method", sort=False).mean(numeric_only=True).itertuples():
            weighted = f", β = {row.beta:g}, mean weight {row.mean_weight:.2f}" if "weights" in row.Index else ""
            used.append(f"`{row.Index}` a = {row.a:g}{weighted}")
        say(
            f"**{title(str(dataset))}.** A pure pool against none: {finding(part, 'include_pure', 'exclude')}. "
            f"A dirty pool against none: {finding(part, 'include_dirty', 'exclude')}. "
            f"Our `include_pure`: {beside_paper(part, 'include_pure', name)}. Settings: {'; '.join(used)}."
        )
    say("The weights also turn the whole unlabelled loss down. With a mean near 0, a weighted row is `exclude` again.")


def show_student_and_teacher(report: Report, name: str, runs: pd.DataFrame) -> None:
    """Both of Mean Teacher's networks in each scenario. `exclude` has one network, which stands for both."""
    pairs = {"The gain: include_pure − exclude": ("include_pure", "exclude")} | PAIRS
    pairs = {row: pair for row, pair in pairs.items() if set(pair) <= set(runs["method"])}
    shown, rows = {}, []
    for network in ("student", "teacher"):
        own = runs.assign(accuracy=runs.get(f"{network}_accuracy", runs["accuracy"]).fillna(runs["accuracy"]))
        parts = tables.scores_table(own, None, False), tables.differences_table(own, pairs, False)
        shown[f"**The {network}.** Accuracy in percent, and paired differences with 95% intervals."] = pd.concat(parts)
        rows.append(summarise(own, "exclude").assign(network=network))
    report.data(name, pd.concat(rows).rename(columns={"method": "scenario"}))
    report.table(name, shown, runs)
