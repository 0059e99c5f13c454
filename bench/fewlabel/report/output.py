"""What a notebook shows and saves. Every table and figure names its profile and its runs."""

import os
import re
from collections.abc import Sequence
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from fewlabel.errors import FewlabelError, check_choice, check_number
from fewlabel.report import tables
from fewlabel.report.curves import against
from fewlabel.report.layouts import fit_to_column, fit_to_slide
from fewlabel.report.provenance import budget_and_machine, set_up, values
from fewlabel.report.stats import interval, paired_by_value, summarise
from fewlabel.report.style import CLASS_COLOURS, GREY, in_a_plot, panels
from fewlabel.report.sweeps import described, picked_out, swept_values, told_apart, with_values
from fewlabel.runtime.files import atomic, write_text
from fewlabel.study.places import REDRAWING
from fewlabel.study.study import Study
from fewlabel.study.titles import OUR_ROWS, set_titles, title
from fewlabel.userfiles.spreadsheet import guard

SLIDE_DPI = 160
FIGURES = re.compile(r"[-+\d.,\[\] ]+")  # such as an interval, which needs no guard against running as a formula


def _without_html(markdown: str) -> str:
    return re.sub(r"(?<!\\)<(?=[A-Za-z/!?])", r"\\<", markdown)


def _show(markdown: str, **metadata: str) -> None:
    """In a notebook as formatted text, and in a script as it is."""
    if get_ipython():
        display(Markdown(markdown), metadata=metadata)
    else:
        print(markdown, end="\n\n")


def say(*paragraphs: str) -> None:
    """Show text that was worked out from the records."""
    _show(_without_html("\n\n".join(each for each in paragraphs if each)))


def headline(sentence: str) -> None:
    """Show a page's finding in bold. It is also the title of the page's slide."""
    _show(_without_html(f"**{sentence}**"), headline=sentence)


def picture(figure: Figure, alt: str) -> Image:
    """The figure as an image for a cell's output. The figure is closed."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    plt.close(figure)
    return Image(buffer.getvalue(), alt=alt)


def _save_png(figure: Figure, stem: Path, alt: str, dpi: int = 120, **options: Any) -> None:
    """With no date or version inside, so that the same figure gives the same file."""
    with atomic(stem.with_name(f"{stem.name}.png")) as scratch:
        figure.savefig(scratch, dpi=dpi, metadata={"Description": alt, "Software": None}, **options)


def _save(figure: Figure, stem: Path, alt: str, **options: Any) -> None:
    _save_png(figure, stem, alt, **options)
    with atomic(stem.with_name(f"{stem.name}.pdf")) as scratch:
        figure.savefig(scratch, dpi=120, metadata={"CreationDate": None}, **options)


def _facts(runs: pd.DataFrame) -> dict[str, Any]:
    """Of a row of a CSV file: its numbers of labels."""
    counts = {"training_labels": "labelled", "validation_labels": "validation_labels"}
    return {name: runs[column].max() for name, column in counts.items() if column in runs}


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
            say(f"*Tables, figures and new runs go to `{study.store.folder.as_posix()}`, and do not replace ours.*")
        self.study = study
        changes = ", ".join(f"{name}={value}" for name, value in study.overrides.items())
        self.profile = study.name + (f", changed: {changes}" if changes else "")

    def _profiles(self, rows: pd.DataFrame) -> pd.Series:
        """Of each row. It is the study's own, unless the row comes from a larger size."""
        return rows.reindex(columns=["run_profile"])["run_profile"].astype(object).fillna(self.profile)

    def provenance(self, runs: pd.DataFrame) -> str:
        """The profile, budget, seeds and machine behind some `runs`."""
        parts = runs.groupby(self._profiles(runs).to_numpy(), sort=False)
        return " ".join(f"**Profile: {tables.as_text(name)}.** {budget_and_machine(part)}" for name, part in parts)

    def text(self, name: str, markdown: str) -> None:
        """Save `tables/<name>.md`."""
        write_text(self._path("tables", name, ".md"), markdown + "\n")

    def data(self, name: str, table: pd.DataFrame) -> None:
        """Save the `table` as `tables/<name>.csv`."""
        table = table.assign(profile=self._profiles(table).to_numpy()).drop(columns="run_profile", errors="ignore")
        table = table[sorted(table, key=lambda column: column in ("run_size", "profile"))]  # those come last
        table = table.rename(columns={"run_size": "size"})
        table = table.round(12).rename(columns=lambda name: guard(str(name)))
        table = table.map(lambda cell: guard(cell) if isinstance(cell, str) and not FIGURES.fullmatch(cell) else cell)
        write_text(
            self._path("tables", name, ".csv"), table.to_csv(index=False, lineterminator="\n", float_format="%.6g")
        )

    def _path(self, folder: str, name: str, ending: str = "") -> Path:
        return self.study.store.folder / folder / f"{name}{self.study.suffix}{ending}"

    def table(
        self,
        name: str,
        parts: dict[str, pd.DataFrame],
        runs: pd.DataFrame,
        notes: Sequence[str] = (),
        is_markdown: bool = False,
    ) -> None:
        """Show tables of text under their captions, and save them as `tables/<name>.md` and `.tex`.

        `parts` maps each caption to its table. The `notes` follow, and then the budget and the machine of the `runs`.
        Captions and notes are Markdown. The rows are plain text, unless `is_markdown`.
        """
        note = self.provenance(runs)
        shown = [f"{caption}\n\n{tables.markdown(part, is_markdown)}" for caption, part in parts.items()]
        text = _without_html("\n\n".join([*shown, *notes, note]))
        latex = [r"% This needs \usepackage{array, booktabs}."]
        for number, (caption, part) in enumerate(parts.items(), start=1):
            plain = part.map(tables.without_markup).rename(index=tables.without_markup) if is_markdown else part
            latex.append(tables.latex(plain, f"{caption} {note}", label=f"{name}:{number}"))
        from_tables = re.sub(r"\]\((\S+\.ipynb)", r"](../../../notebooks/\1", text)  # where a link starts from there
        self.text(name, from_tables)
        write_text(self._path("tables", name, ".tex"), "\n".join(latex))
        _show(text, saved=self._path("tables", name).name, provenance=note, set_up=set_up(runs))

    def comparison(
        self,
        name: str,
        runs: pd.DataFrame,
        baseline: str,
        *,
        paper: bool | str = False,
        pairs: dict[str, tuple[str, str]] | None = None,
        only_pairs: bool = False,
        average: pd.DataFrame | None = None,
    ) -> None:
        """Show the accuracies of the `runs`, beside the `paper`'s table of this `name`, and paired differences.

        The differences are each method's from `baseline`, unless `only_pairs`, and then the named `pairs`.
        `paper` may also be the name of another of the paper's tables. If the data sets have different sizes,
        `average` holds the runs of one size for the last column.
        """
        named = {baseline, *(each for pair in (pairs or {}).values() for each in pair)}
        runs = picked_out(told_apart(runs), named)
        is_text, methods = (runs["kind"] != "image").all(), list(runs["method"].unique())
        for each in named - OUR_ROWS:  # one of ours may have been left out on purpose
            check_choice("method", each, methods)
        summary = summarise(runs, baseline, further=_facts)
        notes = [] if baseline in methods else [f"The baseline, {title(baseline)}, is not among these runs."]
        table = name if paper is True else paper or None
        if table and not tables.at_papers_setting(runs, table):
            table = None
            notes.append("These are not the paper's settings, so none of its figures stands beside ours.")
            summary["published"] = summary["published_for"] = None
        if table:
            theirs = tables.quoted(table, list(runs["dataset"].unique())).stack()
            summary["published"] = [theirs.get(key) for key in zip(summary["method"], summary["dataset"], strict=True)]
            summary["published_for"] = summary["dataset"].map(tables.published_key)
        summary = summary[sorted(summary, key=lambda column: column.endswith("_labels"))]  # those come last
        self.data(name, summary if is_text else summary.rename(columns={"method": "scenario"}))

        counts = values(summary["runs"] + summary["diverged"])
        caption = f"Accuracy in percent: mean ± standard deviation. Runs in a cell: {counts}."
        if table:
            caption += " The paper's figure is quoted in parentheses."
        is_mixed = average is not None and runs["run_size"].nunique() > 1
        averaged = average if is_mixed else bool(is_text)
        parts = {caption: tables.scores_table(runs, table, averaged)}
        usual = {f"{title(each)} − {title(baseline)}": (each, baseline) for each in methods if each != baseline}
        differences = tables.differences_table(runs, ({} if only_pairs else usual) | (pairs or {}), averaged)
        if len(differences):
            parts["Paired difference in points, with its 95% interval over seeds."] = differences
        self.table(name, parts, pd.concat([runs, average]) if is_mixed else runs, notes)
        for setting in dict.fromkeys(each for swept in swept_values(runs) for each in swept if each != "algorithm"):
            self.sweep(re.sub(r"\W+", "_", f"{name}_{setting}"), runs, setting)

    def sweep(self, name: str, runs: pd.DataFrame, setting: str, score: str = "accuracy") -> None:
        """Draw the `score` of the `runs` against a `setting` that had a list of values, and save both under `name`.

        A method that does not read the setting is a dashed line.
        """
        runs = told_apart(runs)
        summary = summarise(
            runs, score=score, further=lambda row: dict(zip(("low", "high"), interval(row[score])[1:3], strict=True))
        )
        swept = swept_values(runs)
        if not any(setting in each for each in swept):
            raise FewlabelError(f"No run was given several values of {setting}. Pass a list, such as {setting}=[1, 2].")
        self.data(name, summary)

        runs = runs.assign(x=pd.Series([each.pop(setting, None) for each in swept], runs.index, object))
        runs["line"] = [with_values(title(m), described(rest)) for m, rest in zip(runs["method"], swept, strict=True)]
        shades, titles = dict(zip(runs["line"].unique(), cycle(CLASS_COLOURS))), set_titles(runs["dataset"].unique())
        figure, axes = panels(len(titles))
        for axis, (dataset, heading) in zip(axes, titles.items(), strict=True):
            for line, rows in runs[runs["dataset"] == dataset].groupby("line", sort=False):
                if rows["x"].notna().all():
                    against(axis, rows.infer_objects(), setting, score, in_a_plot(line), shades[line])
                else:
                    axis.axhline(rows[score].mean(), linestyle="--", color=shades[line], label=in_a_plot(line))
            axis.set(title=in_a_plot(heading), xlabel=in_a_plot(setting), ylabel=f"{score}, with its 95% interval")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
        self.figure(name, figure, runs, f"The {score} of each method against {setting}")

    def figure(self, name: str, figure: Figure, runs: pd.DataFrame | None, alt: str, slide: bool = False) -> None:
        """Show a figure, and save `figures/<name>.png` and `.pdf`. `alt` describes it. A diagram has no `runs`.

        With `slide`, a copy is laid out for the page's slide.
        """
        stem, note = self._path("figures", name), "" if runs is None else self.provenance(runs)
        stamp = "" if runs is None else in_a_plot(f"Profile: {' and '.join(self._profiles(runs).unique())}")
        figure.supxlabel(stamp, x=0.995, ha="right", fontsize=7, color=GREY, wrap=True)
        _save(figure, stem, alt, bbox_inches="tight")
        figure.supxlabel("", fontsize=1).set_in_layout(False)
        if slide and runs is not None:
            size = figure.get_size_inches().copy()
            self.slide(name, figure, runs, alt)
            figure.set_size_inches(*size)
        if self.column_width:
            fit_to_column(figure, self.column_width)
            _save(figure, self._path("figures/column", name), alt)
        plt.close(figure)
        path = self._path("figures", name, ".png")
        if not get_ipython():
            return print(f"The figure is saved as {path}.")
        display(Image(path.read_bytes(), alt=alt), metadata={"saved": stem.name, "provenance": note})
        if note:
            say(note)

    def slide(self, name: str, figure: Figure, runs: pd.DataFrame, alt: str, heading: str = "") -> None:
        """Save a figure for a slide, and show nothing. The slide's title is the `heading`, or the page's headline."""
        fit_to_slide(figure)
        _save_png(figure, stem := self._path("figures/slides", name), alt, dpi=SLIDE_DPI)
        plt.close(figure)
        if REDRAWING in os.environ:
            about = {"slide": stem.name, "alt": alt, "title": heading, "set_up": set_up(runs)}
            display({"text/html": ""}, metadata=about | {"provenance": self.provenance(runs)}, raw=True)

    @staticmethod
    def sketch(figure: Figure, alt: str) -> None:
        """Show a figure that is not a result, and so is not saved. `alt` describes it."""
        display(picture(figure, alt))


def finding(runs: pd.DataFrame, method: str, baseline: str, score: str = "accuracy") -> str:
    """A paired difference and what it allows, such as "+1.20 [+0.80, +1.60], a gain"."""
    found = paired_by_value(runs, method, baseline, score).items()
    return "; ".join(f"{each}, {each.verdict}{values and f' at {values}'}" for values, each in found) or "not run"
