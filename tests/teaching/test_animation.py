"""On the site, a picture that has sliders plays as an animation."""

from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from fewlabel.study.places import REDRAWING
from fewlabel.teaching import show


@pytest.mark.parametrize(
    ("redrawing", "profile", "levels"), [("1", "laptop", [4, 6, 9, 0, 3]), ("1", "smoke", [4]), ("", "laptop", [4])]
)
def test_the_first_slider_moves_from_its_start_while_the_others_stand(monkeypatch, redrawing, profile, levels):
    def grey(level, other):
        assert other == 2
        figure = Figure(figsize=(5, 1))
        figure.add_axes((0, 0, 1, 1), facecolor=str(level / 10))
        return figure

    shown = []
    monkeypatch.setenv(REDRAWING, redrawing)
    monkeypatch.setattr(show, "get_ipython", lambda: SimpleNamespace(user_ns={"profile": profile}))
    monkeypatch.setattr(show, "display", lambda data, **_: shown.append(data["image/png"]))
    show.play(grey, level=(4, 0, 9), other=(2, 0, 5))
    frames = [np.asarray(each.convert("L")) for each in ImageSequence.Iterator(Image.open(BytesIO(shown[0])))]
    assert [round(frame[50, 250] / 25.5) for frame in frames] == levels
