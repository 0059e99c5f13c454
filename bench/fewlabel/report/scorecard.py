"""The claims as a table and as a forest plot."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fewlabel.report import tables
from fewlabel.report.claims import HELD, NOT_HELD, NOT_TESTED, OPEN, Control, verdict
from fewlabel.report.output import Report
from fewlabel.report.stats import Difference
from fewlabel.report.style import BLACK, BLUE, GREY, ORANGE, RED, panels, title

LOOKS = {  # a sign for the table, and a marker and a colour for the plot
    HELD: ("✔", "o", BLUE),
    NOT_HELD: ("✘", "X", RED),
    OPEN: ("?", "D", ORANGE),
    NOT_TESTED: ("∅", "s", GREY),
}
PAPERS = {"cest": "**CEST**, averaged over the text sets.", "novel": "**Novel classes.**"}


def row(
    claim: str,
    page: str,
    runs: pd.DataFrame,
    effect: Difference,
    published: float | None,
    control: Control,
    tie: bool = False,
) -> dict[str, Any]:
    """One claim. `page` is the notebook that shows the same effect."""
    paper = page.split("_")[0]
    if not tables.at_papers_setting(runs, page):
        published = None
    found, reading = verdict(effect, published, control, tie)
    return {
        "paper": paper,
        "claim": claim,
        "dataset": "average" if paper == "cest" else runs["dataset"].iloc[0],
        "verdict": found,
        "scope": _scope(runs),
        **{"effect": effect.mean, "low": effect.low, "high": effect.high, "runs": effect.pairs},
        "published_effect": published,
        **{"reading": reading, "control": control.finding, "control_passed": control.passed},
        **{"page": page, "shown": str(effect)},
    }


def _scope(runs: pd.DataFrame) -> str:
    if "trainable_layers" in runs:
        return {0: "frozen encoder", 1: "last layer trained", "all": ""}.get(
            runs["trainable_layers"].iloc[0], "top layers trained"
        )
    return "short runs" if runs["steps_per_epoch"].max() else ""


def _names(claims: pd.DataFrame) -> list[str]:
    return [
        each.claim if each.paper == "cest" else f"{each.claim} ({title(each.dataset)})" for each in claims.itertuples()
    ]


def forest_plot(claims: pd.DataFrame) -> Figure:
    """One line a claim: our interval, marked by its verdict, and the published effect."""
    figure, (axis,) = panels(size=(8.8, 0.21 * len(claims) + 1.1))
    for found, (_, marker, shade) in LOOKS.items():
        own = claims[claims["verdict"] == found]
        fill = "white" if found == NOT_TESTED else shade
        spread = own["high"] - own["effect"]
        axis.errorbar(own["effect"], own.index, xerr=spread, fmt=marker, color=shade, markerfacecolor=fill, label=found)
    published = claims["published_effect"].astype(float)
    axis.plot(published, claims.index, "*", color=BLACK, label="published (quoted)", zorder=3)
    axis.axvline(0, color=GREY, linewidth=0.6)
    axis.axhline((claims["paper"] == "cest").sum() - 0.5, color=GREY, linewidth=0.6)
    axis.grid(axis="y", color="#eeeeee")
    axis.set_yticks(claims.index, _names(claims))
    axis.set(xlabel="effect in points, with its 95% interval", ylim=(len(claims) - 0.4, -0.6))
    figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def show(report: Report, claims: pd.DataFrame, runs: pd.DataFrame) -> None:
    """Draw and save the scorecard, from a table of `row`s."""
    report.data("claims", claims)
    report.figure("claims", forest_plot(claims), runs, "Each claim's effect in our runs, beside the published one")
    folders = claims["paper"].map({"cest": "cest", "novel": "novel_classes"})
    links = [
        f"[{name}]({folder}/{page}.ipynb)"
        for name, folder, page in zip(_names(claims), folders, claims["page"], strict=True)
    ]
    signs = claims["verdict"].map(lambda found: LOOKS[found][0])
    shown = pd.DataFrame(
        {
            "Verdict": signs + " **" + claims["verdict"] + "**: " + claims["reading"],
            "Our effect, in points": claims["shown"],
            "Published (quoted)": claims["published_effect"].map("{:+.2f}".format, na_action="ignore").fillna(""),
            "Control": claims["control_passed"].map({True: "Passed. ", False: "**Failed.** "}) + claims["control"],
        }
    ).set_axis(links)
    held, failed, undecided, untested = ((claims["verdict"] == found).sum() for found in LOOKS)
    headline = (
        f"Of {len(claims)} claims, {held} held, {failed} did not, {undecided} had too few runs to tell, and "
        f"{untested} could not be tested."
    )
    parts = {heading: shown[claims["paper"].to_numpy() == paper] for paper, heading in PAPERS.items()}
    report.table("claims", parts, runs, [headline])
