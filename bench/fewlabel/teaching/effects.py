"""A toy's effect on each of several seeds, so that a page can show a typical seed and say how the others went."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from fewlabel.report.output import Report, headline, say
from fewlabel.report.style import BLACK, BLUE, GREY, panels

SEEDS = 9  # an odd number, so that one seed has the median


class Effect:
    """`change` maps a seed to a difference in percentage points, such as a method's accuracy less its baseline's."""

    def __init__(self, change: Callable[[int], float]) -> None:
        self.changes = pd.Series([change(seed) for seed in range(SEEDS)])
        self.median = float(self.changes.median())

    @property
    def slider(self) -> tuple[int, int, int]:
        """A slider for the seed, which starts at the seed with the median change."""
        return int((self.changes - self.median).abs().idxmin()), 0, SEEDS - 1

    def tell(self, subject: str, baseline: str) -> None:
        """Finish the sentence that `subject` begins, such as "With a pool, accuracy", and say how many seeds agree."""
        verb, agrees = ("rises", self.changes > 0) if self.median >= 0 else ("falls", self.changes < 0)
        headline(f"{subject} {verb} by a median of {abs(self.median):.1f} points.")
        say(f"Compared with {baseline}, it {verb} on {agrees.sum()} of the {SEEDS} seeds.")


def _dots(effects: dict[str, Effect]) -> Figure:
    figure, (axis,) = panels(size=(7, 0.9 + 0.4 * len(effects)))
    for row, effect in enumerate(effects.values()):
        seeds = axis.scatter(effect.changes, [row] * SEEDS, color=BLUE, alpha=0.5, linewidths=0)
        median = axis.scatter(effect.median, row, s=250, marker="|", color=BLACK)
    axis.axvline(0, color=GREY, linewidth=0.8)
    axis.set_yticks(range(len(effects)), list(effects))
    axis.set(xlabel="change, in percentage points", ylim=(len(effects) - 0.5, -0.5))
    figure.legend([seeds, median], ["one seed", "the median"], loc="outside upper right", ncols=2, markerscale=0.7)
    return figure


def report_effects(report: Report, name: str, effects: dict[str, Effect]) -> None:
    """Draw every seed of each effect, and save the figure and its numbers under `name`."""
    rows = [
        {"effect": heading, "seed": seed, "change": change, "shown": seed == effect.slider[0]}
        for heading, effect in effects.items()
        for seed, change in effect.changes.items()
    ]
    agreeing = min((effect.changes * effect.median > 0).sum() for effect in effects.values())
    share = "all" if agreeing == SEEDS else f"at least {agreeing} of the"
    headline(f"Each of these effects appears on {share} {SEEDS} seeds.")
    report.data(name, pd.DataFrame(rows))
    report.figure(name, _dots(effects), None, f"The effect in each of this page's toys, on each of {SEEDS} seeds")
