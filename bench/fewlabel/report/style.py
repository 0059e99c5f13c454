"""One colour for each method, everywhere. They are Okabe and Ito's, with a brown for their faint yellow."""

import re

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BROWN = "#CC79A7", "#56B4E9", "#7F5A00"
GREY, BLACK = "#777777", "#222222"
CLASS_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY, BROWN)

METHODS_IN = {
    BLACK: ["full", "labels_augmented"],
    GREY: ["supervised", "supervised_frozen", "supervised_top_layers", "alone", "exclude", "labels_alone"],
    BLUE: ["cest", "cest_noisy", "cest_frozen", "cest_top_layers", "safe", "pseudo_label", "with_weights_vae"],
    SKY: ["pretrained", "cest_by_class", "no_smoothness", "setfit", "with_weights_raw", "pseudo_label_weights"],
    ORANGE: ["self_training", "no_sampling", "sklearn_self_training", "mean_teacher", "flexmatch"],
    GREEN: ["ust", "cest_noisy_strong", "label_spreading", "include_pure", "fixmatch"],
    RED: ["threshold", "no_robust_loss", "no_robust_loss_noisy", "plain", "tuned", "include_dirty", "openmatch"],
    BROWN: ["uda", "fixmatch_weights", "vat", "softmatch"],
}


def colour(method: str) -> str:
    return next((shade for shade, methods in METHODS_IN.items() if method in methods), PURPLE)


def in_a_plot(name: str) -> str:
    """A name that matplotlib shows as it is: dollars start no formula, and an underscore hides no legend's entry."""
    return re.sub("^_", "\N{ZERO WIDTH SPACE}_", name.replace("$", r"\$"))


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 3.0), **options: bool | str
) -> tuple[Figure, list[Axes]]:
    """A figure in the project's style, and its axes as a flat list. `size` is one panel's, in inches."""
    frame = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
    text = {"font.family": "DejaVu Sans", "pdf.fonttype": 42}  # matplotlib ships this font, so all machines have it
    sns.set_theme("paper", "ticks", CLASS_COLOURS, rc=frame | text | {"figure.dpi": 100})
    width = max(size[0] * columns, 5.5)  # room for the line that names the profile
    figure, axes = plt.subplots(
        rows, columns, figsize=(width, size[1] * rows), squeeze=False, layout="constrained", **options
    )  # type: ignore[call-overload]
    return figure, list(axes.flat)
