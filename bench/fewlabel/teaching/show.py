"""Sliders to play with, and the source of the function that a notebook speaks of."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np
from IPython.core.getipython import get_ipython
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from fewlabel.report.output import picture
from fewlabel.study.places import REDRAWING
from fewlabel.teaching.animation import animate

WIDGET = "application/vnd.jupyter.widget-view+json"
STEP = 0.05  # of a slider whose start is not a whole number


def _listing(code: Callable[..., Any]) -> str:
    return f"```python\n# {code.__module__.replace('.', '/')}.py\n{inspect.getsource(code)}```"


def source(*functions: Callable[..., Any]) -> None:
    """Show each function or class as it stands in the library now."""
    for function in functions:
        display(Markdown(_listing(function)))


def solution(*functions: Callable[..., Any]) -> None:
    """The same, but folded away, since an exercise asks the reader to write these functions first."""
    listings = "\n\n".join(map(_listing, functions))
    display(Markdown(f"<details><summary>Our solution</summary>\n\n{listings}\n\n</details>"))


def _is_animated() -> bool:
    """Only the site's pages play. Those of the `smoke` profile, which is there to be quick, stand still."""
    shell = get_ipython()
    return bool(os.environ.get(REDRAWING)) and not (shell and shell.user_ns.get("profile") == "smoke")


def _other_values(start: float, low: float, high: float, count: int) -> list[float]:
    """Evenly spaced values of a slider: those above `start`, and then those below it."""
    spaced = np.linspace(low, high, count).tolist()
    values = {round(each) if isinstance(start, int) else round(STEP * round(each / STEP), 2) for each in spaced}
    return sorted(values - {start}, key=lambda each: (each < start, each))


def play(make_figure: Callable[..., Figure], frames: int = 4, **sliders: tuple[float, float, float]) -> None:
    """Show `make_figure`, with a slider for each argument given as (start, lowest, highest).

    The picture is a widget too, so it follows the sliders even after the browser has reloaded. The site has no kernel,
    so there the picture is an animation: the first slider moves from its start through `frames` evenly spaced values.
    """
    knobs = {}
    for name, (start, low, high) in sliders.items():
        kind, step = (ipywidgets.IntSlider, 1) if isinstance(start, int) else (ipywidgets.FloatSlider, STEP)
        knobs[name] = kind(start, min=low, max=high, step=step, description=name, continuous_update=False)
    alt = getattr(make_figure, "func", make_figure).__doc__ or "A toy"

    def redraw(**moved: float) -> bytes:
        return picture(make_figure(**{name: knob.value for name, knob in knobs.items()} | moved), alt).data

    shown = redraw()
    live = ipywidgets.Image(value=shown, layout={"object_fit": "contain", "align_self": "flex-start"})
    for knob in knobs.values():
        knob.observe(lambda _: live.set_trait("value", redraw()), names="value")
    if sliders and _is_animated():
        name, (start, low, high) = next(iter(sliders.items()))
        others = {value: redraw(**{name: value}) for value in _other_values(start, low, high, frames)}
        shown = animate(name, {start: shown} | others)
    box = ipywidgets.VBox([ipywidgets.HBox(list(knobs.values()), layout={"flex_flow": "row wrap"}), live])
    view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
    display({WIDGET: view, "image/png": shown, "text/plain": alt}, metadata={"image/png": {"alt": alt}}, raw=True)
