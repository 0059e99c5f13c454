"""What `fit` and `evaluate` say about a model, on the terminal and as a page."""

import re
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup, escape

from fewlabel.commands.outputs import shown
from fewlabel.estimators.assessment import Accuracy, Assessment
from fewlabel.userfiles.written import replacing

ON_THE_TERMINAL, ON_THE_PAGE = 5, 200  # lines of each list
BINS = 5  # of confidence, with equally many texts each


class Findings(NamedTuple):
    title: str
    scores: dict[str, Accuracy]
    notes: list[str]
    warned: list[str]  # what the command has printed as warnings
    encoder: str
    assessment: Assessment
    texts: list[str]  # by the assessment's row numbers, as are
    places: list[str]  # their files and rows
    doubts: str = "Labels that look wrong"  # the heading of those that the model is surest to disagree with


def tell(found: Findings, page: Path | None, force: bool) -> None:
    tested = max((each.tested for each in found.scores.values()), default=0)
    if not tested:
        found = found._replace(
            scores={}, notes=["There are too few labels to test the model, so its accuracy is unknown."]
        )
    else:
        if untested := found.assessment.untested:
            count, names = len(found.assessment.classes), ", ".join(shown(str(name), 40) for name in untested[:10])
            gap = f"Not tested, for lack of labels: {names}{', …' * (len(untested) > 10)}. Their accuracy is unknown."
            title = f"{found.title} for {count - len(untested):,} of the {count:,} classes only"
            found = found._replace(title=title, notes=[gap, *found.notes])
        print(f"{found.title}, on {tested:,} labelled texts:")
    print(*(f"  {name:24}{accuracy}" for name, accuracy in found.scores.items()), *found.notes, sep="\n")

    weakest, pairs = found.assessment.by_class().query("f1 < 1"), found.assessment.confusions()
    if len(weakest):
        print("The weakest classes (F1 score from 0 to 1, number of labels tested, class):")
    for row in weakest.head(ON_THE_TERMINAL).itertuples():
        print(f"  {row.f1:.2f} {row.labels:5,}  {shown(row.Index)}")
    if len(pairs):
        print("The most common mistakes (number of texts, their label -> the predicted class):")
    for row in pairs.head(ON_THE_TERMINAL).itertuples():
        print(f"  {row.texts:4,}  {shown(str(row.label), 45)} -> {shown(str(row.guess), 45)}")
    if len(doubtful := found.assessment.doubtful()):
        print(f"{found.doubts}: {len(doubtful):,}")
    for row in doubtful.head(4 * ON_THE_TERMINAL).itertuples():
        print(f"  {shown(found.places[row.Index])}: {shown(str(row.label), 40)}, or {shown(str(row.guess), 40)}?")
        print(f"      {shown(found.texts[row.Index])}")
    if page:
        with replacing(page, force, private=True) as scratch:
            scratch.write_text(_page(found), encoding="utf-8")
        print(f"Wrote a report to {page}")


def _with_code(note: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(note)))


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
    pages.filters["with_code"] = _with_code
    shared = {"today": date.today(), "most": ON_THE_PAGE}
    encoder = Path(found.encoder).name if Path(found.encoder).is_absolute() else found.encoder
    return pages.get_template("report.html").render(found._asdict() | curves | shared, encoder=encoder)
