"""A figure laid out again, in type that stays legible: for one column of a paper, or for a slide."""

from textwrap import fill

from matplotlib.figure import Figure
from matplotlib.text import Text

POINTS = 7  # the size of all text
LETTERS_AN_INCH = 15  # at that size
ROOM = 0.2  # inches for a row of a legend
SLIDE, SLIDE_POINTS = (9.6, 3.5), 9  # this size in inches fills a slide, where such type is over 16 pixels high


def _wrapped(text: str, inches: float) -> str:
    return "\n".join(fill(line, round(LETTERS_AN_INCH * inches), break_long_words=False) for line in text.splitlines())


def fit_to_column(figure: Figure, width: float) -> None:
    """Change the figure in place, to `width` inches. More than four panels stand in two columns."""
    axes = [axis for axis in figure.axes if axis.get_subplotspec() and axis.get_label() != "<colorbar>"]
    rows_before = max(axis.get_gridspec().nrows for axis in axes)  # type: ignore[union-attr]
    across = 1 if len(axes) <= 4 else 2
    down, height = -(-len(axes) // across), figure.get_figheight() / rows_before
    grid = figure.add_gridspec(down, across)
    for place, axis in enumerate(axes):
        axis.set_subplotspec(grid[place])
        axis.set_title(_wrapped(axis.get_title(), 0.7 * width / across))
        axis.set_xlabel(_wrapped(axis.get_xlabel(), 0.6 * width / across))
        axis.tick_params(labelsize=POINTS, labelbottom=axis.xaxis.get_ticks_position() != "top", labelleft=True)
        names = [label.get_text() for label in axis.get_yticklabels()]
        if any(len(name) > 12 for name in names):
            axis.set_yticks(axis.get_yticks(), [_wrapped(name, width / 2 / across) for name in names])
            height = max(height, 0.33 * len(names)) if max(map(len, names)) > 24 else height
    entries = 0
    for legend in list(figure.legends):
        labels = [_wrapped(text.get_text(), 0.38 * width) for text in legend.get_texts()]
        legend.remove()
        handles = [handle for handle in legend.legend_handles if handle]
        figure.legend(handles, labels, loc="outside upper center", ncols=2, fontsize=POINTS)
        entries += len(labels)
    for text in figure.texts:
        text.set_text(_wrapped(text.get_text(), 0.9 * width))
    for text in figure.findobj(Text):
        text.set_fontsize(POINTS)
    if len(axes) > 1:
        height = min(height, 2.2 if across == 1 else 1.5)
    figure.set_size_inches(width, down * height + ROOM * entries / 2)


def fit_to_slide(figure: Figure) -> None:
    """Change the figure in place."""
    figure.set_size_inches(*SLIDE)
    for text in figure.findobj(Text):
        text.set_fontsize(max(SLIDE_POINTS, float(text.get_fontsize())))
