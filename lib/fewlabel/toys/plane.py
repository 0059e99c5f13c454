"""Points in the plane, a classifier's regions over them, and sliders to play with."""

from collections.abc import Callable

import numpy as np
import torch
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from torch import Tensor

from fewlabel.data.plane import Points
from fewlabel.report.output import picture
from fewlabel.report.style import BLACK, CLASS_COLOURS

REACH = 3.5  # the pictures span -REACH to REACH


def draw(axis: Axes, classify: Callable[[Tensor], Tensor], labelled: Points, unlabelled: Tensor, heading: str) -> None:
    """The regions of `classify`, which maps points to logits, under the unlabelled and the labelled points."""
    steps = torch.linspace(-REACH, REACH, 120)
    regions = classify(torch.cartesian_prod(steps, steps)).argmax(1).reshape(120, 120).T
    colours = ListedColormap(CLASS_COLOURS[: int(labelled.labels.max()) + 1])
    axis.imshow(
        regions, cmap=colours, vmin=0, vmax=colours.N - 1, alpha=0.22, origin="lower", extent=(-REACH, REACH) * 2
    )
    axis.scatter(unlabelled[:, 0], unlabelled[:, 1], s=4, color="#888888", linewidths=0)
    axis.scatter(
        labelled.xy[:, 0],
        labelled.xy[:, 1],
        s=45,
        c=np.array(CLASS_COLOURS)[labelled.labels],
        edgecolors=BLACK,
        zorder=3,
    )
    axis.set(title=heading, xticks=[], yticks=[], xlim=(-REACH, REACH), ylim=(-REACH, REACH))
    axis.spines[:].set_visible(False)


def play(make_figure: Callable[..., Figure], **sliders: tuple[float, float, float]) -> None:
    """Show `make_figure`, with a slider for each argument given as (start, lowest, highest).

    The picture is an ordinary output that the sliders redraw, so it is still there on a saved page.
    """
    import ipywidgets

    knobs = {}
    for name, (start, low, high) in sliders.items():
        kind, step = (ipywidgets.IntSlider, 1) if isinstance(start, int) else (ipywidgets.FloatSlider, 0.05)
        knobs[name] = kind(start, min=low, max=high, step=step, description=name, continuous_update=False)

    def redraw() -> object:
        values = {name: knob.value for name, knob in knobs.items()}
        return picture(make_figure(**values), getattr(make_figure, "func", make_figure).__doc__ or "A toy")

    display(ipywidgets.HBox(list(knobs.values()), layout={"flex_flow": "row wrap"}))
    shown = display(redraw(), display_id=True)
    for knob in knobs.values():
        knob.observe(lambda _: shown.update(redraw()), names="value")
