"""One name and one colour for each method, everywhere. The colours are Okabe and Ito's, safe for colour blindness."""

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewlabel.data.catalogue import SOURCES

BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
GREY, BLACK = "#777777", "#222222"
CLASS_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY, YELLOW)

METHODS = {
    "full": ("All labels of the pool", BLACK),
    "logistic_regression": ("Logistic regression", PURPLE),
    "supervised": ("Few labels alone", GREY),
    "uda": ("UDA", YELLOW),
    "self_training": ("Standard self-training", ORANGE),
    "threshold": ("Confidence threshold", RED),
    "ust": ("UST", GREEN),
    "cest": ("CEST", BLUE),
    "cest_by_class": ("CEST, sampled class by class", SKY),
    "no_robust_loss": ("CEST without PHCE", RED),
    "no_reliable_subgraph": ("… nor the reliable sub-graph", PURPLE),
    "no_smoothness": ("… nor the contrastive term", SKY),
    "no_sampling": ("… nor sampling", ORANGE),
    "cest_noisy": ("CEST, labels flipped", BLUE),
    "cest_noisy_strong": ("CEST with a lower τ, labels flipped", GREEN),
    "no_robust_loss_noisy": ("CEST without PHCE, labels flipped", RED),
    "supervised_frozen": ("Few labels alone, frozen", GREY),
    "supervised_top_layers": ("Few labels alone, top layers trained", GREY),
    "cest_frozen": ("CEST, frozen", BLUE),
    "cest_top_layers": ("CEST, top layers trained", BLUE),
    "safe": ("CESTClassifier", BLUE),
    "plain": ("CESTClassifier, novel_safe=False", RED),
    "alone": ("Few labels alone", GREY),
    "sklearn_self_training": ("SelfTrainingClassifier", ORANGE),
    "label_spreading": ("LabelSpreading", GREEN),
    "tuned": ("CESTClassifier, encoder tuned", RED),
    "setfit": ("SetFit", SKY),
    "BERT, few labels alone": ("BERT, few labels alone", GREY),
    "BERT, CEST": ("BERT, CEST", BLUE),
    "e5, few labels alone": ("e5, few labels alone", ORANGE),
    "e5, CEST": ("e5, CEST", GREEN),
    "pseudo_label": ("Pseudo-Label", BLUE),
    "mean_teacher": ("Mean Teacher", ORANGE),
    "exclude": ("exclude", GREY),
    "include_pure": ("include_pure", GREEN),
    "include_dirty": ("include_dirty", RED),
    "include_dirty_retuned": ("include_dirty_retuned", ORANGE),
    "with_weights_raw": ("with_weights_raw", SKY),
    "with_weights_vae": ("with_weights_vae", BLUE),
}

OTHER_NAMES = {
    "nearest": "Nearest labelled",
    "isolation_forest": "Isolation Forest",
    "local_outlier_factor": "Local Outlier Factor",
    "graph_distance": "Graph distance",
    "random_walk": "Random walk",
    "pixels": "pixels",
    "vae": "VAE codes",
    "edges": "edges",
    "pretrained": "ResNet (outside data)",
}


def title(key: str) -> str:
    """What a reader sees for a method's or a data set's key."""
    if key in SOURCES:
        return SOURCES[key].title
    return METHODS[key][0] if key in METHODS else OTHER_NAMES.get(key, key)


def colour(method: str) -> str:
    return METHODS[method][1] if method in METHODS else PURPLE


def panels(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.4, 3.0), **options: bool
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
