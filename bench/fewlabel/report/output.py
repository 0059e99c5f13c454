"""What a notebook shows and saves. Every table and figure names its profile and its runs."""

import re
from collections.abc import Sequence
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from fewlabel.errors import FewlabelError, check_number
from fewlabel.report import tables
from fewlabel.report.column import fit_to_column
from fewlabel.report.curves import with_intervals
from fewlabel.report.provenance import budget_and_machine, values
from fewlabel.report.stats import baseline_for, by_seed, paired, summarise, told_apart
from fewlabel.report.style import CLASS_COLOURS, GREY, panels
from fewlabel.runtime.files import atomic, write_text
from fewlabel.study.study import Study
from fewlabel.study.titles import title


def say(*paragraphs: str) -> None:
    """Show text that was worked out from the records."""
    display(Markdown("\n\n".join(paragraphs)))


def picture(figure: Figure, alt: str) -> Image:
    """The figure as an image for a cell's output. The figure is closed."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    plt.close(figure)
    return Image(buffer.getvalue(), alt=alt)


def _save(figure: Figure, stem: Path, alt: str, **options: Any) -> None:
    """As PNG and PDF, with no date or version inside, so that the same figure gives the same file."""
    for suffix, notes in (("png", {"Description": alt, "Software": None}), ("pdf", {"CreationDate": None})):
        with atomic(stem.with_name(f"{stem.name}.{suffix}")) as scratch:
            figure.savefig(scratch, dpi=120, metadata=notes, **options)


class Report:
    """Writes under `tables/` and `figures/` of the study's profile, and shows the same in the notebook.

    With a `column_width` in inches, each figure is also saved at that width, and with no stamp, in `figures/column/`.
    """

    def __init__(self, study: Study, column_width: float | None = None) -> None:
        study.check_overrides()
        if column_width is not None:
            check_number("column_width", column_width, 2, 20)
        self.column_width = column_width
        if study.is_scratch:
            say(f"*Tables, figures and new runs go to `{study.store.folder.as_posix()}`, which git ignores.*")
        self.study = study
        changes = ", ".join(f"{name}={value}" for name, value in study.overrides.items())
        self.profile = study.name + (f", changed: {changes}" if changes else "")

    def provenance(self, runs: pd.DataFrame) -> str:
        """The profile, budget, seeds and machine behind some runs."""
        return f"**Profile: {self.profile}.** {budget_and_machine(runs)}"

    def data(self, name: str, table: pd.DataFrame) -> None:
        """Save `tables/<name>.csv`."""
        text = table.assign(profile=self.profile).round(4).to_csv(index=False, lineterminator="\n")
        write_text(self.study.store.folder / "tables" / f"{name}.csv", text)

    def table(self, name: str, parts: dict[str, pd.DataFrame], runs: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        """Show tables of text under their captions, and save them as `tables/<name>.md` and `.tex`."""
        note = self.provenance(runs)
        text = "\n\n".join(
            [*(f"{caption}\n\n{tables.markdown(part)}" for caption, part in parts.items()), *notes, note]
        )
        latex = [r"% This needs \usepackage{array, booktabs}."]
        for number, (caption, part) in enumerate(parts.items(), start=1):
            latex.append(tables.latex(part, f"{caption} {note}", label=f"{name}:{number}"))
        from_tables = re.sub(r"\]\((\S+\.ipynb)", r"](../../../notebooks/\1", text)  # where a link starts from there
        write_text(self.study.store.folder / "tables" / f"{name}.md", from_tables + "\n")
        write_text(self.study.store.folder / "tables" / f"{name}.tex", "\n".join(latex))
        display(Markdown(text), metadata={"saved": name})

    def comparison(
        self,
        name: str,
        runs: pd.DataFrame,
        baseline: str,
        *,
        paper: bool = False,
        pairs: dict[str, tuple[str, str]] | None = None,
        only_pairs: bool = False,
    ) -> None:
        """The usual result: accuracies, beside the `paper`'s table of this name, and paired differences.

        The differences are each method's from `baseline`, unless `only_pairs`, and then the named `pairs`.
        """
        runs = told_apart(runs)
        is_text, methods = (runs["kind"] != "image").all(), list(runs["method"].unique())
        summary, notes = summarise(runs, baseline), []
        if paper and not tables.at_papers_setting(runs, name):
            paper, notes = False, ["These are not the paper's settings, so none of its figures stands beside ours."]
            summary["published"] = summary["published_for"] = None
        if paper:
            theirs = tables.quoted(name, list(runs["dataset"].unique())).stack()
            summary["published"] = [theirs.get(key) for key in zip(summary["method"], summary["dataset"], strict=True)]
            summary["published_for"] = summary["dataset"].map(tables.published_key)
        if "validation_labels" in runs:
            used = runs.groupby(["dataset", "method"])[["labelled", "validation_labels"]].max()
            summary = summary.join(used.rename(columns={"labelled": "training_labels"}), on=["dataset", "method"])
        self.data(name, summary if is_text else summary.rename(columns={"method": "scenario"}))

        counts = values(runs.groupby(["dataset", "method"]).size())
        caption = f"Accuracy in percent: mean ± standard deviation. Runs in a cell: {counts}."
        if paper:
            caption += " Figures in brackets are quoted."
        parts = {caption: tables.scores_table(runs, name if paper else None, is_text)}
        baselines = {} if only_pairs else {method: baseline_for(method, baseline, runs) for method in methods}
        against = {f"{title(m)} − {title(own)}": (m, own) for m, own in baselines.items() if own and own != m}
        if possible := {row: pair for row, pair in (against | (pairs or {})).items() if set(pair) <= set(methods)}:
            parts["Paired difference in points, with its 95% interval over seeds."] = tables.differences_table(
                runs, possible, is_text
            )
        self.table(name, parts, runs, notes)
        for setting in dict.fromkeys(each for run in runs["run"] for each in run.varied if each != "algorithm"):
            self.sweep(f"{name}_{setting}", runs, setting)

    def sweep(self, name: str, runs: pd.DataFrame, setting: str, score: str = "accuracy") -> None:
        """Draw the score against a setting that was given a list of values, and save the numbers.

        A method that does not read the setting is a dashed line.
        """
        swept = pd.Series([setting in run.varied for run in runs["run"]], runs.index)
        if not swept.any():
            raise FewlabelError(f"No run was given several values of {setting}. Pass a list, such as {setting}=[1, 2].")
        runs = told_apart(runs.assign(is_swept=swept.to_numpy()))
        lines = runs["method"].str.replace(rf", {re.escape(setting)} = [^,]*", "", regex=True)
        shades = dict(zip(lines.unique(), cycle(CLASS_COLOURS)))
        figure, axes = panels(runs["dataset"].nunique())
        for axis, (dataset, part) in zip(axes, runs.assign(line=lines).groupby("dataset", sort=False), strict=True):
            for line, rows in part.groupby("line", sort=False):
                if rows["is_swept"].all():
                    with_intervals(axis, rows, setting, score, title(line), shades[line])
                else:
                    axis.axhline(rows[score].mean(), linestyle="--", color=shades[line], label=title(line))
            axis.set(title=title(dataset), xlabel=setting, ylabel=f"{score}, with its 95% interval")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        at = runs[runs["is_swept"]].groupby("method")[setting].first()
        self.data(name, summarise(runs, score=score).join(at, on="method"))
        self.figure(name, figure, runs, f"The {score} of each method against {setting}")

    def figure(self, name: str, figure: Figure, runs: pd.DataFrame | None, alt: str) -> None:
        """Show a figure, and save it as `figures/<name>.png` and `.pdf`. A diagram has no `runs`."""
        folder, stamp = self.study.store.folder / "figures", "" if runs is None else f"Profile: {self.profile}"
        figure.supxlabel(stamp, x=0.995, ha="right", fontsize=7, color=GREY, wrap=True)
        _save(figure, folder / name, alt, bbox_inches="tight")
        if self.column_width:
            figure.supxlabel("")
            fit_to_column(figure, self.column_width)
            _save(figure, folder / "column" / name, alt)
        plt.close(figure)
        display(Image((folder / f"{name}.png").read_bytes(), alt=alt), metadata={"saved": name})
        if runs is not None:
            say(self.provenance(runs))

    @staticmethod
    def sketch(figure: Figure, alt: str) -> None:
        """Show a figure that is not a result, and so is not saved."""
        display(picture(figure, alt))


def finding(runs: pd.DataFrame, method: str, baseline: str, score: str = "accuracy") -> str:
    """A paired difference and what it allows, such as "+1.20 [+0.80, +1.60], a gain"."""
    if not {method, baseline} <= set(runs["method"]):
        return "not run"
    difference = paired(runs, method, baseline, score)
    return f"{difference}, {difference.verdict}"


def beside_paper(runs: pd.DataFrame, method: str, table: str) -> str:
    """Our mean and the published one, over the sets that both have, and which is ahead."""
    if method not in set(runs["method"]):
        return "nothing, since it was not run"
    if not tables.at_papers_setting(runs, table):
        return "no figure at the paper's settings"
    theirs = tables.quoted(table, list(runs["dataset"].unique())).loc[method].dropna()
    own = runs[runs["dataset"].isin(theirs.index) & (runs["method"] == method)]
    if own["accuracy"].isna().all():
        return "no figure that the paper has too"
    ours = by_seed(own)[method].mean()
    gap = round(ours, 2) - round(theirs.mean(), 2)
    return (
        f"{ours:.2f}, which is {abs(gap):.2f} {'above' if gap >= 0 else 'short of'} the published {theirs.mean():.2f}"
    )
