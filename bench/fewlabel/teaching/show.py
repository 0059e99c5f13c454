"""Sliders to play with, and the source of the function that a notebook speaks of."""

import inspect
from collections.abc import Callable
from typing import Any

import ipywidgets
from IPython.display import Image, Markdown, display
from matplotlib.figure import Figure

from fewlabel.report.output import picture

WIDGET = "application/vnd.jupyter.widget-view+json"


def source(*functions: Callable[..., Any]) -> None:
    """Show each function as it stands in the library now."""
    for function in functions:
        file = function.__module__.replace(".", "/")
        display(Markdown(f"```python\n# {file}.py\n{inspect.getsource(function)}```"))


def play(make_figure: Callable[..., Figure], **sliders: tuple[float, float, float]) -> None:
    """Show `make_figure`, with a slider for each argument given as (start, lowest, highest).

    The picture is a widget too, so it follows the sliders even after the browser has reloaded. A page that has no
    kernel shows the first picture alone.
    """
    knobs = {}
    for name, (start, low, high) in sliders.items():
        kind, step = (ipywidgets.IntSlider, 1) if isinstance(start, int) else (ipywidgets.FloatSlider, 0.05)
        knobs[name] = kind(start, min=low, max=high, step=step, description=name, continuous_update=False)
    alt = getattr(make_figure, "func", make_figure).__doc__ or "A toy"

    def redraw() -> Image:
        return picture(make_figure(**{name: knob.value for name, knob in knobs.items()}), alt)

    first = redraw()
    live = ipywidgets.Image(value=first.data, layout={"object_fit": "contain", "align_self": "flex-start"})
    for knob in knobs.values():
        knob.observe(lambda _: live.set_trait("value", redraw().data), names="value")
    box = ipywidgets.VBox([ipywidgets.HBox(list(knobs.values()), layout={"flex_flow": "row wrap"}), live])
    view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
    display({WIDGET: view, "image/png": first.data, "text/plain": alt}, metadata={"image/png": {"alt": alt}}, raw=True)
