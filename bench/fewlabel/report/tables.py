"""Tables for readers: ours beside the published figures, as Markdown and LaTeX."""

import re
from importlib.resources import files
from itertools import product
from typing import Any

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from fewlabel.data.catalogue import published_key
from fewlabel.report.stats import by_seed, paired_by_value
from fewlabel.report.sweeps import labelled, with_values
from fewlabel.study.titles import set_titles, title

PAPERS_SETTINGS: dict[str, Any] = {
    "tau": 10,
    "k": 2,
    "margin": 1,
    "lam": 0.75,
    "label_noise": 0,
    "input_noise": 0,
    "dropout": 0,
    "mixed_pool": False,
    "scored_on": "test",
}
PAPERS_LABELS = {"mnist": 50, "fashion_mnist": 100, "cifar10": 3000}


def published(name: str) -> pd.DataFrame:
    """A table quoted from a paper. Paper 2's column `scenario` is called `method` here."""
    with (files("fewlabel.report") / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file).rename(columns={"scenario": "method"})


def quoted(name: str, datasets: list[str]) -> pd.DataFrame:
    """A published table's accuracies as methods by `datasets`, with NaN where the paper has none."""
    table = published(name).pivot(index="method", columns="dataset", values="accuracy")
    return table.reindex(columns=[published_key(each) for each in datasets]).set_axis(datasets, axis=1)


def quoted_effect(table: str, runs: pd.DataFrame, first: str, second: str) -> float | None:
    """The paper's `first` minus its `second`, averaged over the data sets of the `runs`, if it has any of them."""
    theirs = quoted(table, list(runs["dataset"].unique())).mean(axis=1)
    return theirs[first] - theirs[second] if theirs.notna().any() else None


def has_papers_setting(runs: pd.DataFrame, name: str) -> pd.Series:
    """Which runs have the labels, the pool and the constants that the published table `name` was made with."""
    stated = PAPERS_SETTINGS | {"labels_per_class": 10 if name == "cest_table4" else 30}
    if "labels" in runs:
        stated["labels"] = runs["dataset"].map(published_key).map(PAPERS_LABELS).fillna(runs["labels"])
    if "constant_weight" in runs:
        stated["constant_weight"] = runs["method"].str.endswith("_mean")
    found = pd.Series(True, runs.index)
    for setting in stated.keys() & set(runs):  # a run lacks the settings that it does not read
        found &= (runs[setting].isna() | (runs[setting] == stated[setting])).to_numpy()
    return found


def at_papers_setting(runs: pd.DataFrame, name: str) -> bool:
    return bool(has_papers_setting(runs, name).all())


def columns_of(runs: pd.DataFrame, average: bool | pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The runs behind each column: one data set's, or the average's, for which `average` may hold other runs."""
    parts = {name: runs[runs["dataset"] == dataset] for dataset, name in set_titles(runs["dataset"].unique()).items()}
    if average is False or len(parts) < 2:
        return parts
    return parts | {"Average": runs if average is True else average}


def with_size(name: str, runs: pd.DataFrame) -> str:
    """Such as "MNIST (short runs)", if the runs have come through `report.sizes`."""
    return f"{name} ({runs['run_size'].iloc[0]})" if "run_size" in runs else name


def spread(runs: pd.DataFrame, method: str, score: str = "accuracy") -> str:
    """The mean and standard deviation over seeds, and how many runs diverged, if any did."""
    own = runs[runs["method"] == method]
    if own.empty:
        return "not run"
    values, diverged = by_seed(own, score)[method].dropna(), (own["status"] == "diverged").sum()
    if values.empty:
        return "diverged" if diverged else "not defined"
    text = f"{values.mean():.2f}" + (f" ± {values.std():.2f}" if len(values) > 1 else "")
    return f"{text}, {diverged} diverged" if diverged else text


def scores_table(
    runs: pd.DataFrame, paper: str | None, average: bool | pd.DataFrame, score: str = "accuracy"
) -> pd.DataFrame:
    """Methods by data sets. The figure quoted from the table `paper` follows ours."""
    runs = labelled(runs)
    parts = columns_of(runs, average)
    methods = list(pd.concat([runs, *parts.values()])["method"].unique())
    theirs = quoted(paper, list(runs["dataset"].unique())) if paper else pd.DataFrame()

    def cell(part: pd.DataFrame, method: str) -> str:
        figure = theirs.loc[method, part["dataset"].unique()].mean(skipna=False) if method in theirs.index else None
        return spread(part, method, score) + ("" if pd.isna(figure) else f" (paper: {figure:.2f})")

    return pd.DataFrame(
        {with_size(name, part): {title(m): cell(part, m) for m in methods} for name, part in parts.items()}
    )


def differences_table(
    runs: pd.DataFrame, pairs: dict[str, tuple[str, str]], average: bool | pd.DataFrame, score: str = "accuracy"
) -> pd.DataFrame:
    """The paired difference of each named (method, baseline), by data set."""
    columns = {
        with_size(name, part): {
            with_values(row, values): str(difference)
            for row, pair in pairs.items()
            for values, difference in paired_by_value(part, *pair, score).items()
        }
        for name, part in columns_of(runs, average).items()
    }
    return pd.DataFrame(columns).fillna("not run")


def as_text(text: object) -> str:
    """Markdown that shows `text` as it is. Only what could act is escaped, so that the file stays easy to read."""
    return re.sub(
        r"[\\`*<$~{]|&(?=#?\w+;)|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).splitlines())
    )


def markdown(table: pd.DataFrame, is_markdown: bool = False) -> str:
    """A table of text, with its index as the first column. Its rows are shown as they are, unless they are Markdown."""
    text = table.rename_axis(index=table.index.name or " ", columns=None).reset_index()
    text = text.map(str if is_markdown else as_text).rename(columns=as_text)
    escaped = text.replace(r"\|", r"\|", regex=True).rename(columns=lambda name: name.replace("|", r"\|"))
    return escaped.to_markdown(index=False, disable_numparse=True)


def latex(table: pd.DataFrame, caption: str = "", label: str = "") -> str:
    """The same table as floats that fit one column of a two-column paper, at the size of a footnote.

    Cells wrap, and what is too wide or too long for one float goes on in the next. It needs booktabs and array.
    """
    text = table.map(_as_a_cell).rename(index=_as_a_cell, columns=_as_a_cell).rename_axis(index=None, columns=None)
    longest = table.map(lambda cell: len(str(cell))).to_numpy().max(initial=0)
    across, down = (3, 14) if longest <= 30 else (2, 8) if longest <= 60 else (1, 8)
    floats: list[str] = []
    for row, column in product(range(0, len(text), down), range(0, text.shape[1], across)):
        part = text.iloc[row : row + down, column : column + across]
        shares = [0.28] + [0.72 / part.shape[1]] * part.shape[1]
        columns = "".join(
            rf">{{\raggedright\arraybackslash}}p{{\dimexpr{share:.2f}\linewidth-4pt}}" for share in shares
        )
        heading = rf"\caption{{{_in_latex(without_markup(caption))}}}\label{{tab:{label}}}"
        lines = [r"\begin{table}", rf"\caption{{Table \ref{{tab:{label}}}, continued.}}" if floats else heading]
        lines += [r"\footnotesize\setlength{\tabcolsep}{2pt}\setlength{\extrarowheight}{3pt}"]
        lines += [part.to_latex(escape=False, column_format=columns)]
        floats.append("\n".join(lines) + "\\end{table}\n")
    return "\n".join(floats)


def without_links(text: str) -> str:
    """Markdown in which each link has become its words."""
    return re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", text)


def _as_a_cell(text: object) -> str:
    """An interval or a quoted figure goes under its number, and a long name may break at an underscore."""
    cell = re.sub(r"(?<=\d) (?=\{\[\}|\(paper)", r"\\newline ", _in_latex(text))
    return cell.replace(r"\_", r"\_\allowbreak{}")


def without_markup(text: object) -> str:
    """Markdown as plain text: without its links, its emphasis, its escapes and the scorecard's signs."""
    plain = re.sub(r"\\(.)|\*\*|`", lambda found: found[1] or "", without_links(str(text)))
    return re.sub(r"^[✔✘?∅] ", "", plain)


def _in_latex(text: object) -> str:
    """Each character becomes one that pdfLaTeX knows. A bare [ or * that starts a row would be read as an option."""
    return unicode_to_latex(str(text)).replace("[", "{[}").replace("*", "{*}")
