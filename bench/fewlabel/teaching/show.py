"""Sliders to play with, and the source of the function that a notebook speaks of."""

import base64
import inspect
import os
from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np
from IPython.core.getipython import get_ipython
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure

from fewlabel.report.output import picture
from fewlabel.study.places import REDRAWING

# A saved notebook loses its widgets, so the first picture is a plain image that follows them. In JupyterLab, these
# rules hide that image once a slider has moved, and hide the error that stands in for a lost widget.
STILL = """<style class="still">
.jp-OutputArea-child:has(.moved) + .jp-OutputArea-child:has(.still) + * { display: none; }
.jp-OutputArea-child:has(+ * .still) .jp-OutputArea-output:not(:has(*)) { display: none; }
</style>"""
STEP = 0.05  # of a slider whose start is not a whole number
Slider = tuple[float, float, float]  # its start, its lowest value and its highest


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


def _spaced(start: float, low: float, high: float, count: int) -> list[float]:
    """Evenly spaced values of a slider, with its start."""
    spaced = np.linspace(low, high, count).tolist()
    values = {round(each) if isinstance(start, int) else round(STEP * round(each / STEP), 2) for each in spaced}
    return sorted(values | {start})


def _for_the_site(draw: Callable[..., Image], frames: int, sliders: dict[str, Slider]) -> None:
    """A picture at each of some values of the first slider. The `smoke` profile, which is to be quick, draws one."""
    shell, first = get_ipython(), draw()
    about: dict[str, Any] = {"sliders": list(sliders)}
    if sliders and not (shell and shell.user_ns.get("profile") == "smoke"):
        name, (start, low, high) = next(iter(sliders.items()))
        drawn = {
            value: first if value == start else draw(**{name: value}) for value in _spaced(start, low, high, frames)
        }
        about["frames"] = [[f"{value:g}", base64.b64encode(each.data).decode()] for value, each in drawn.items()]
        about["start"] = list(drawn).index(start)
    display(first, metadata=about)


def _with_widgets(draw: Callable[..., Image], sliders: dict[str, Slider]) -> None:
    """The picture that follows the sliders is a widget too, so it does that even after the browser has reloaded."""
    knobs = {}
    for name, (start, low, high) in sliders.items():
        kind, step = (ipywidgets.IntSlider, 1) if isinstance(start, int) else (ipywidgets.FloatSlider, STEP)
        knobs[name] = kind(start, min=low, max=high, step=step, description=name, continuous_update=False)
    live = ipywidgets.Image(layout={"object_fit": "contain", "align_self": "flex-start", "display": "none"})

    def redraw(_change: object) -> None:
        live.value = draw(**{name: knob.value for name, knob in knobs.items()}).data
        live.layout.display = None
        live.add_class("moved")

    for knob in knobs.values():
        knob.observe(redraw, names="value")
    row = ipywidgets.HBox(list(knobs.values()), layout={"flex_flow": "row wrap"})
    display(ipywidgets.VBox([row, live]), HTML(STILL), draw())


def play(make_figure: Callable[..., Figure], frames: int = 4, **sliders: Slider) -> None:
    """Show `make_figure`, with a slider for each argument given as (start, lowest, highest).

    The site has no kernel, so there only the first slider moves, over `frames` evenly spaced values and its start.
    """
    alt = getattr(make_figure, "func", make_figure).__doc__ or "A toy"
    starts = {name: start for name, (start, *_) in sliders.items()}

    def draw(**moved: float) -> Image:
        return picture(make_figure(**starts | moved), alt)

    if os.environ.get(REDRAWING):
        _for_the_site(draw, frames, sliders)
    else:
        _with_widgets(draw, sliders)
