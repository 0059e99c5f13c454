"""What `fit` and `evaluate` say about a model, on the terminal and as a page."""

from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewlabel.commands.outputs import shown
from fewlabel.commands.pages import Gallery, write_page
from fewlabel.errors import counted
from fewlabel.estimators.assessment import Accuracy, Assessment

ON_THE_TERMINAL, ON_THE_PAGE = 5, 200  # lines of each list
BINS = 5  # of confidence, with equally many texts each


class Findings(NamedTuple):
    title: str
    scores: dict[str, Accuracy]
    notes: list[str]
    warned: list[str]  # what the command has printed as warnings
    encoder: str
    assessment: Assessment
    texts: list[Any]  # by the assessment's row numbers, as are
    places: list[str]  # their files and rows
    noun: str  # "text", or "picture" if the texts are the paths of pictures
    doubts: str = "Labels that look wrong"  # the heading of those that the model is surest to disagree with
    groups: list[Gallery] | None = None  # of pictures that no label covers, if they were looked for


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
        print(f"{found.title}, on {tested:,} labelled {found.noun}s:")
    print(*(f"  {name:24}{accuracy}" for name, accuracy in found.scores.items()), *found.notes, sep="\n")

    weakest, pairs = found.assessment.by_class().query("f1 < 1"), found.assessment.confusions()
    if len(weakest):
        print("The weakest classes (F1 score from 0 to 1, number of labels tested, class):")
    for row in weakest.head(ON_THE_TERMINAL).itertuples():
        print(f"  {row.f1:.2f} {row.labels:5,}  {shown(row.Index)}")
    if len(pairs):
        print(f"The most common mistakes (number of {found.noun}s, their label -> the predicted class):")
    for row in pairs.head(ON_THE_TERMINAL).itertuples():
        print(f"  {row.texts:4,}  {shown(str(row.label), 45)} -> {shown(str(row.guess), 45)}")
    if len(doubtful := found.assessment.doubtful()):
        print(f"{found.doubts}: {len(doubtful):,}")
    for row in doubtful.head(4 * ON_THE_TERMINAL).itertuples():
        print(f"  {shown(found.places[row.Index])}: {shown(str(row.label), 40)}, or {shown(str(row.guess), 40)}?")
        if found.places[row.Index] != (example := str(found.texts[row.Index])):
            print(f"      {shown(example)}")
    if found.groups:
        print(f"The report shows {counted(len(found.groups), 'group')} of pictures that no label covers.")
    if page:
        _write(found, page, force)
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


def _write(found: Findings, page: Path, force: bool) -> None:
    curves = _curves(found.assessment) if len(found.assessment.tested) else {}
    encoder = Path(found.encoder).name if Path(found.encoder).is_absolute() else found.encoder
    shared = {"today": date.today(), "most": ON_THE_PAGE, "encoder": encoder}
    write_page("report.html", page, force, **found._asdict() | curves | shared)
