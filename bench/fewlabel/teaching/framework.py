"""CEST's framework (the paper's Figure 1), redrawn."""

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from fewlabel.report.style import BLACK, BLUE, GREEN, GREY, ORANGE, panels

BOXES = {  # centre, colour, heading, detail
    "labels": ((0.0, 1.5), GREY, "Labelled texts", "K per class"),
    "teacher": ((2.7, 1.5), BLUE, "Teacher", "first trained on the labels"),
    "student": ((8.1, 1.5), ORANGE, "4  Train the student", "PHCE + λ R (eq. 16 and 13)"),
    "pool": ((0.0, 0.0), GREY, "Unlabelled texts", "the pool"),
    "annotate": ((2.7, 0.0), GREEN, "1  Pseudo-annotate", "hard labels ŷ"),
    "certainty": ((5.4, 0.0), GREEN, "2  Estimate certainty", "B and γ (eq. 4 to 6, 11)"),
    "sample": ((8.1, 0.0), GREEN, "3  Sample S", "in proportion to 1 − B (eq. 7)"),
}
ARROWS = (
    ("labels", "teacher"),
    ("teacher", "annotate"),
    ("pool", "annotate"),
    ("annotate", "certainty"),
    ("certainty", "sample"),
    ("sample", "student"),
    ("student", "teacher"),
)


def framework() -> Figure:
    figure, (axis,) = panels(size=(9.5, 2.5))
    boxes = {}
    for name, ((x, y), colour, heading, detail) in BOXES.items():
        box = FancyBboxPatch((x - 1.05, y - 0.33), 2.1, 0.66, boxstyle="round,pad=0.06", fc=(colour, 0.15), ec=colour)
        boxes[name] = axis.add_patch(box)
        axis.text(x, y + 0.13, heading, ha="center", va="center", weight="bold")
        axis.text(x, y - 0.16, detail, ha="center", va="center", fontsize=8)
    for start, end in ARROWS:
        style = {"arrowstyle": "-|>", "color": BLACK, "patchA": boxes[start], "patchB": boxes[end]}
        axis.annotate("", BOXES[end][0], BOXES[start][0], arrowprops=style)
    axis.text(5.4, 1.62, "5  Copy, and repeat", ha="center", weight="bold")
    axis.set(xlim=(-1.2, 9.3), ylim=(-0.5, 2.0))
    axis.set_axis_off()
    return figure
