"""On the site, a picture's first slider moves over saved frames."""

import base64
from io import BytesIO
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure
from PIL import Image

from fewlabel.study.places import REDRAWING
from fewlabel.teaching import show


@pytest.mark.parametrize(("profile", "levels"), [("laptop", [0, 3, 4, 6, 9]), ("smoke", [])])
def test_the_first_slider_has_a_frame_for_each_value_while_the_others_stand(monkeypatch, profile, levels):
    def grey(level, other):
        assert other == 2
        figure = Figure(figsize=(5, 1))
        figure.add_axes((0, 0, 1, 1), facecolor=str(level / 10))
        return figure

    def level_of(png):
        return round(Image.open(BytesIO(png)).convert("L").getpixel((250, 50)) / 25.5)

    shown = []
    monkeypatch.setenv(REDRAWING, "1")
    monkeypatch.setattr(show, "get_ipython", lambda: SimpleNamespace(user_ns={"profile": profile}))
    monkeypatch.setattr(show, "display", lambda image, metadata: shown.append((image, metadata)))
    show.play(grey, level=(4, 0, 9), other=(2, 0, 5))
    ((first, about),) = shown
    frames = {int(value): level_of(base64.b64decode(png)) for value, png in about.get("frames", [])}
    assert level_of(first.data) == 4 and list(frames) == list(frames.values()) == levels
