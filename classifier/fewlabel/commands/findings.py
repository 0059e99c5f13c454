"""What `fit` and `evaluate` say about a model, on the terminal and as a page."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from fewlabel.commands.terminal import shown
from fewlabel.estimators.assessment import Accuracy, Assessment
from fewlabel.runtime.files import write_text

ON_THE_TERMINAL, ON_THE_PAGE = 5, 200  # lines of each list
BINS = 5  # of confidence, with equally many texts each


class Findings(NamedTuple):
    title: str
    scores: dict[str, Accuracy]
    notes: list[str]
    assessment: Assessment
    texts: list[str]  # by the assessment's row numbers, as are
    places: list[str]  # their files and rows
    doubts: str = "Labels that look wrong"  # the heading of those that the model is surest to disagree with


def tell(found: Findings, page: Path | None) -> None:
    tested = max((each.tested for each in found.scores.values()), default=0)
    if not tested:
        found = found._replace(
            scores={}, notes=["There are too few labels to test the model, so its accuracy is unknown."]
        )
    else:
        print(f"{found.title}, on {tested:,} labelled texts:")
    print(*(f"  {name:18}{accuracy}" for name, accuracy in found.scores.items()), *found.notes, sep="\n")

    weakest, pairs = found.assessment.by_class().query("f1 < 1"), found.assessment.confusions()
    if len(weakest):
        print("The weakest classes (F1, labels tested):")
    for row in weakest.head(ON_THE_TERMINAL).itertuples():
        print(f"  {row.f1:.2f} {row.labels:5,}  {shown(row.Index)}")
    if len(pairs):
        print("The most confused pairs (texts, their label, what they were taken for):")
    for row in pairs.head(ON_THE_TERMINAL).itertuples():
        print(f"  {row.texts:4,}  {shown(str(row.label), 45)} -> {shown(str(row.guess), 45)}")
    if len(doubtful := found.assessment.doubtful()):
        print(f"{found.doubts}: {len(doubtful):,}")
    for row in doubtful.head(4 * ON_THE_TERMINAL).itertuples():
        print(f"  {shown(found.places[row.Index])}: {shown(str(row.label), 40)}, or {shown(str(row.guess), 40)}?")
        print(f"      {shown(found.texts[row.Index])}")
    if page:
        write_text(page, _page(found))
        print(f"Wrote a report to {page}")


def _curves(assessment: Assessment) -> dict[str, Any]:
    """Points (x, y) from 0 to 1: accuracy against confidence, and precision against the share accepted."""
    rows = assessment.tested.sort_values("confidence", ascending=False)
    confidence, right = rows["confidence"].to_numpy(), (rows["guess"] == rows["label"]).to_numpy()
    bins, counts = np.array_split(np.arange(len(rows)), min(BINS, len(rows))), np.arange(1, len(rows) + 1)
    routed = np.column_stack([counts / len(rows), right.cumsum() / counts])
    return {
        "reliability": [(confidence[places].mean(), right[places].mean()) for places in bins],
        "routed": routed[np.unique(np.linspace(0, len(rows) - 1, ON_THE_PAGE).astype(int))],
        "least": min(np.floor(10 * routed[:, 1].min()) / 10, 0.8),
    }


def _page(found: Findings) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("fewlabel.commands"), autoescape=True, trim_blocks=True)
    curves = _curves(found.assessment) if len(found.assessment.tested) else {}
    return pages.get_template("report.html").render(**found._asdict(), **curves, most=ON_THE_PAGE)
