"""Tables for readers: ours beside the published figures, as Markdown and LaTeX."""

from importlib.resources import files

import pandas as pd

from fewlabel.data.sources import SOURCES
from fewlabel.report.stats import by_seed, paired
from fewlabel.report.style import title


def published(name: str) -> pd.DataFrame:
    """A table quoted from a paper. Paper 2's column `scenario` is called `method` here."""
    with (files("fewlabel.report") / "published" / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file).rename(columns={"scenario": "method"})


def published_key(dataset: str) -> str:
    return SOURCES[dataset].published_as or dataset


def quoted(name: str, datasets: list[str]) -> pd.DataFrame:
    """A published table's accuracies as methods by `datasets`, with NaN where the paper has none."""
    table = published(name).pivot(index="method", columns="dataset", values="accuracy")
    return table.reindex(columns=[published_key(each) for each in datasets]).set_axis(datasets, axis=1)


def columns_of(runs: pd.DataFrame, average: bool) -> dict[str, pd.DataFrame]:
    """The runs behind each column of a table: one data set's, or all of them for the average."""
    parts = {title(str(dataset)): part for dataset, part in runs.groupby("dataset", sort=False)}
    return parts | {"Average": runs} if average and len(parts) > 1 else parts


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


def scores_table(runs: pd.DataFrame, paper: str | None, average: bool, score: str = "accuracy") -> pd.DataFrame:
    """Methods by data sets. The figure quoted from the table `paper` follows ours, in brackets."""
    methods = list(runs["method"].unique())
    theirs = quoted(paper, list(runs["dataset"].unique())) if paper else pd.DataFrame()

    def cell(part: pd.DataFrame, method: str) -> str:
        figure = theirs.loc[method, part["dataset"].unique()].mean(skipna=False) if method in theirs.index else None
        return spread(part, method, score) + ("" if pd.isna(figure) else f" (paper {figure:.2f})")

    parts = columns_of(runs, average)
    return pd.DataFrame({name: {title(m): cell(part, m) for m in methods} for name, part in parts.items()})


def differences_table(
    runs: pd.DataFrame, pairs: dict[str, tuple[str, str]], average: bool, score: str = "accuracy"
) -> pd.DataFrame:
    """The paired difference of each named (method, baseline), by data set."""
    parts = columns_of(runs, average)
    return pd.DataFrame(
        {name: {row: str(paired(part, *pair, score)) for row, pair in pairs.items()} for name, part in parts.items()}
    )


def markdown(table: pd.DataFrame) -> str:
    """A table of text, with its index as the first column."""

    def line(cells: list[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

    body = [line([index, *row]) for index, *row in table.itertuples()]
    return "\n".join([line([table.index.name or " ", *table.columns]), "|---" * (table.shape[1] + 1) + "|", *body])


def latex(table: pd.DataFrame) -> str:
    """The same table for a document that uses booktabs."""
    return (
        table.to_latex(escape=True)
        .replace("±", r"$\pm$")
        .replace("…", r"\ldots{}")
        .replace("−", "$-$")
        .replace("τ", r"$\tau$")
        .replace("β", r"$\beta$")
    )
