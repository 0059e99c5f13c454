"""`compare`: from an idea to paired differences, in one call."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fewlabel.errors import FewlabelError, check_number
from fewlabel.report import tables
from fewlabel.report.curves import intervals
from fewlabel.report.output import Report
from fewlabel.report.stats import by_seed, interval, seeds_for_power
from fewlabel.report.style import GREEN, RED, in_a_plot, panels
from fewlabel.report.sweeps import each_value, with_values
from fewlabel.study.mismatch import DIRTY, PURE, mismatch_runs
from fewlabel.study.own import ImageMethod
from fewlabel.study.study import Names, Seeds, Study
from fewlabel.study.titles import title
from fewlabel.sweep.run import Run

POOLS = {"pure": PURE, "dirty": DIRTY}


def compared_runs(
    study: Study, method: Any, like: str, name: str = "", datasets: Names = None, tuning: bool = False, **settings: Any
) -> list[Run]:
    """The runs that `compare` needs: `method` and `like`, on both pools."""
    if not isinstance(method, str):
        method = ImageMethod.of(method, like, name)
        own = replace(method, settings=settings).parameters()
        method = replace(method, settings=method.settings | own)
        settings = {setting: value for setting, value in settings.items() if setting not in own}
    elif (name or method) == like:
        raise FewlabelError(
            f"method and like are both {like!r}. To change a setting, pass an object such as FixMatch(a=2)."
        )
    on = datasets or study.datasets or study.profile.confound_set
    return [
        run
        for share in POOLS.values()
        for each, called in ((method, name), (like, ""))
        for run in mismatch_runs(study, each, share, name=called, on=on, tuning=tuning, **settings)
    ]


def compare(
    method: Any,
    like: str,
    *,
    name: str = "",
    effect: float = 1.0,
    datasets: Names = None,
    seeds: Seeds = None,
    tuning: bool = False,
    profile: str | Path = "laptop",
    results: str | Path = "results",
    jobs: int | None = None,
    study: Study | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Compare your image method with one of ours, on the same seeds, and show a table and a plot.

    Both methods train on a pure pool, and on a dirty one of the same size in which half of the images are novel. Runs
    that are already stored, ours or yours, are reused.

    Parameters
    ----------
    method
        A `Method` or its class; a function from a `Batch` to its unlabelled loss, which then replaces that of `like`;
        an `ImageMethod`; or the name of another of our methods.
    like
        The method to compare with, whose settings yours takes: "pseudo_label", "mean_teacher", "pi_model", "vat",
        "fixmatch", "flexmatch", "freematch", "softmatch" or "openmatch".
    name
        What the table and the files call your method. By default it is the name of its class or function.
    effect
        The smallest difference that you care about, in points of accuracy.
    datasets
        Image sets, such as "fashion_mnist" or one from `image_set`. The default is MNIST.
    seeds
        How many seeds, or which. The default is the profile's, which is 10 at `laptop`.
    tuning
        If true, other seeds are used and the validation images are scored. Do that while you choose among ideas.
    profile, results, jobs
        As in `Study`. The table and the plot are saved under `<results>/<profile>`.
    study
        A `Study` that you already have, in place of `profile`, `results`, `seeds` and `jobs`.
    **settings
        A parameter of your own class or function goes to your method alone. Any other setting, such as `epochs` or
        `labels`, changes both methods. So do `backbone`, a vision model on whose frozen vectors both learn; `known`, a
        list of the known classes; and `imbalance`, by which every other class is rarer.
        A list of values gives rows for each.

    Returns
    -------
    pandas.DataFrame
        One row for each `dataset` and `pool`. `accuracy` and `baseline_accuracy` are means in percent. `difference` is
        the mean paired difference, with its 95% interval from `low` to `high`, over `seeds` pairs. `diverged` counts
        the runs that had to be left out. `seeds_needed` is how many seeds give 80% power to detect `effect`.
        With `imbalance` or a set of your own, there are also `balanced_accuracy` and `baseline_balanced_accuracy`.
    """
    check_number("effect", effect, 0.01, 100)
    if study and (profile, results, seeds, jobs) != ("laptop", "results", None, None):
        raise FewlabelError("A study has its own profile, results, seeds and jobs. Give either the study or those.")
    study = study or Study(profile, results, seeds, jobs=jobs)
    runs = study.collect(compared_runs(study, method, like, name, datasets, tuning, **settings))
    mine = runs["method"].iloc[0]

    rows, gaps_by_row = [], {}
    for (dataset, share), on_one_pool in runs.groupby(["dataset", "novel_share"], sort=False):
        pool = "pure" if share == PURE else "dirty"
        for values, part in each_value(on_one_pool).items():
            scores = by_seed(part)
            gaps = gaps_by_row[with_values(f"{title(dataset)}, {pool} pool", values)] = scores[mine] - scores[like]
            found = interval(gaps)
            row = {"dataset": dataset, "pool": pool, "method": with_values(mine, values), "baseline": like}
            row |= {"accuracy": scores[mine].mean(), "baseline_accuracy": scores[like].mean()}
            row |= {"difference": found.mean, "low": found.low, "high": found.high, "seeds": found.pairs}
            if "balanced_accuracy" in part:
                balanced = by_seed(part, "balanced_accuracy").mean()
                row |= {"balanced_accuracy": balanced[mine], "baseline_balanced_accuracy": balanced[like]}
            row |= {"diverged": (part["status"] == "diverged").sum(), "seeds_needed": seeds_for_power(gaps, effect)}
            rows.append(row)
    table = pd.DataFrame(rows)
    _show(Report(study), table, gaps_by_row, runs, effect, "tuning" if tuning else "compare")
    return table


def _show(
    report: Report,
    table: pd.DataFrame,
    gaps_by_row: dict[str, pd.Series],
    runs: pd.DataFrame,
    effect: float,
    stem: str,
) -> None:
    mine, theirs = (title(each) for each in runs["method"].unique())
    name = re.sub(r"\W+", "_", f"{stem}_{mine}_with_{theirs}").lower()
    report.data(name, table)
    differences = {label: interval(gaps) for label, gaps in gaps_by_row.items()}
    shown = pd.DataFrame(
        {
            mine: table["accuracy"].map("{:.2f}".format).replace("nan", "diverged"),
            theirs: table["baseline_accuracy"].map("{:.2f}".format).replace("nan", "diverged"),
            "Paired difference": [f"{each}, {each.verdict}" for each in differences.values()],
            "Lowest, median and highest seed": [
                ", ".join(f"{gap:+.2f}" for gap in gaps.quantile([0, 0.5, 1])) for gaps in gaps_by_row.values()
            ],
            f"Seeds needed to detect {effect:g}": table["seeds_needed"].map("{:,.0f}".format).replace("nan", "unknown"),
        }
    )
    caption = (
        f"Mean accuracy in percent, and {tables.as_text(mine)} minus {theirs} in points, with its 95% interval. "
        "Half of the images in a dirty pool are of novel classes."
    )
    notes = [
        f"With the seeds in the last column, a true difference of {effect:g} would be significant in 80% of "
        "experiments. That count allows for these runs having understated the spread."
    ]
    if "balanced_accuracy" in table:
        shown["Balanced accuracy of each"] = [
            f"{row.balanced_accuracy:.2f} and {row.baseline_balanced_accuracy:.2f}" for row in table.itertuples()
        ]
        notes.append("Balanced accuracy is the mean over the classes, so a rare class counts as much as a common one.")
    if diverged := table["diverged"].sum():
        notes.append(f"**Runs that diverged: {diverged}.** Their seeds are left out of the differences.")
    report.table(name, {caption: shown.set_axis(list(differences))}, runs, notes)
    figure, (axis,) = panels(size=(6, 1.1 + 0.45 * len(table)))
    shades = [GREEN if pool == "pure" else RED for pool in table["pool"]]
    intervals(axis, {in_a_plot(label): each for label, each in differences.items()}, shades)
    for row, gaps in enumerate(gaps_by_row.values()):
        axis.plot(gaps, [row + 0.2] * len(gaps), ".", color=shades[row], alpha=0.4)
    axis.set_title(in_a_plot(f"{mine} minus {theirs} (a small dot is one seed)"))
    report.figure(name, figure, runs, f"The paired differences between {mine} and {theirs}")
