"""What a notebook shows and saves. Every table and figure names its profile and its runs."""

import re
from collections.abc import Sequence
from io import BytesIO

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from fewlabel.data.catalogue import SOURCES
from fewlabel.report import tables
from fewlabel.report.provenance import budget_and_machine, values
from fewlabel.report.stats import by_seed, paired, summarise
from fewlabel.report.style import GREY, title
from fewlabel.runtime.files import atomic, write_text
from fewlabel.study.study import Study


def say(*paragraphs: str) -> None:
    """Show text that was worked out from the records."""
    display(Markdown("\n\n".join(paragraphs)))


def picture(figure: Figure, alt: str) -> Image:
    """The figure as an image for a cell's output. The figure is closed."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    plt.close(figure)
    return Image(buffer.getvalue(), alt=alt)


class Report:
    """Writes under `tables/` and `figures/` of the study's profile, and shows the same in the notebook."""

    def __init__(self, study: Study) -> None:
        study.check_overrides()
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
        latex = [r"% This needs \usepackage{booktabs, graphicx}."]
        for number, (caption, part) in enumerate(parts.items(), start=1):
            latex.append(tables.latex(part, f"{caption} {note}", label=f"{name}:{number}"))
        from_tables = re.sub(r"\]\((\S+\.ipynb)\)", r"](../../../notebooks/\1)", text)  # where a link starts from there
        write_text(self.study.store.folder / "tables" / f"{name}.md", from_tables + "\n")
        write_text(self.study.store.folder / "tables" / f"{name}.tex", "\n".join(latex))
        say(text)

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
        is_text, methods = (runs["kind"] != "image").all(), list(runs["method"].unique())
        summary, notes = summarise(runs, baseline), []
        if paper and not tables.at_papers_setting(runs, name):
            paper, notes = False, ["These are not the paper's settings, so none of its figures stands beside ours."]
            summary["published"] = summary["published_for"] = None
        if paper:
            theirs = tables.quoted(name, list(runs["dataset"].unique())).stack()
            summary["published"] = [theirs.get(key) for key in zip(summary["method"], summary["dataset"], strict=True)]
            summary["published_for"] = [SOURCES[dataset].published_as or dataset for dataset in summary["dataset"]]
        if "validation_labels" in runs:
            used = runs.groupby(["dataset", "method"])[["labelled", "validation_labels"]].max()
            summary = summary.join(used.rename(columns={"labelled": "training_labels"}), on=["dataset", "method"])
        self.data(name, summary if is_text else summary.rename(columns={"method": "scenario"}))

        counts = values(runs.groupby(["dataset", "method"]).size())
        caption = f"Accuracy in percent: mean ± standard deviation. Runs in a cell: {counts}."
        if paper:
            caption += " Figures in brackets are quoted."
        parts = {caption: tables.scores_table(runs, name if paper else None, is_text)}
        against = {
            f"{title(m)} − {title(baseline)}": (m, baseline) for m in methods if m != baseline and not only_pairs
        }
        if possible := {row: pair for row, pair in (against | (pairs or {})).items() if set(pair) <= set(methods)}:
            parts["Paired difference in points, with its 95% interval over seeds."] = tables.differences_table(
                runs, possible, is_text
            )
        self.table(name, parts, runs, notes)

    def figure(self, name: str, figure: Figure, runs: pd.DataFrame | None, alt: str) -> None:
        """Show a figure, and save it as `figures/<name>.png` and `.pdf`. A diagram has no `runs`."""
        if runs is not None:
            figure.supxlabel(f"Profile: {self.profile}", x=0.995, ha="right", fontsize=7, color=GREY, wrap=True)
        folder = self.study.store.folder / "figures"
        for suffix, stamps in (("png", {"Description": alt, "Software": None}), ("pdf", {"CreationDate": None})):
            with atomic(folder / f"{name}.{suffix}") as scratch:
                figure.savefig(scratch, dpi=120, bbox_inches="tight", metadata=stamps)
        plt.close(figure)
        display(Image((folder / f"{name}.png").read_bytes(), alt=alt), metadata={"figure": name})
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
