"""Pictures of paper 2 in the plane."""

from functools import cache
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewlabel.novel.training import predict
from fewlabel.report.ranks import diagrams
from fewlabel.report.style import RED
from fewlabel.runs.plane import PlaneRun
from fewlabel.teaching.plane import draw


class Toy(PlaneRun):
    def draw(self, axis: Axes, heading: str) -> None:
        """Novel points are red crosses, whose size follows their weight."""
        draw(axis, lambda xy: predict(self.model, xy), self.labelled, self.known.xy, f"{heading}: {self.accuracy:.1f}%")
        sizes = 1 + 14 * self.weights[len(self.known.xy) :]
        axis.scatter(self.novel[:, 0], self.novel[:, 1], s=sizes, marker="x", linewidths=0.6, color=RED)


@cache
def _row(algorithm: str, scenario: str, seed: int) -> dict[str, Any]:
    accuracy = Toy(algorithm, scenario, seed=seed, steps_per_epoch=6).accuracy
    return {"dataset": "The toy", "method": scenario, "seed": seed, "status": "finished", "accuracy": accuracy}


def ranked(algorithm: str, scenarios: list[str], seeds: int) -> Figure:
    """A critical-difference diagram of the toy's scenarios."""
    return diagrams(pd.DataFrame(_row(algorithm, name, seed) for name in scenarios for seed in range(seeds)))[0]
