"""One name for each method and data set, in every table and figure."""

from collections.abc import Iterable

from fewlabel.data.catalogue import SOURCES
from fewlabel.runs.image_settings import OTHER_WEIGHTS, SCENARIOS, START_AS_FIXMATCH

TITLES = {
    "full": "All labels of the pool",
    "logistic_regression": "Logistic regression",
    "supervised": "Labelled-only baseline",
    "pretrained": "Further pre-training only",
    "equal_shares": "Baseline with balanced predictions",
    "uda": "UDA",
    "self_training": "Standard self-training",
    "self_training_by_class": "Self-training with balanced classes",
    "threshold": "Confidence threshold",
    "ust": "UST",
    "cest": "CEST",
    "cest_by_class": "CEST with balanced classes",
    "cest_whole_pool": "CEST without balanced classes",
    "no_robust_loss": "CEST without PHCE",
    "no_reliable_subgraph": "CEST without PHCE or the sub-graph",
    "no_smoothness": "CEST without PHCE or the contrastive term",
    "no_sampling": "CEST without PHCE, the contrastive term or BALD",
    "cest_noisy": "CEST, pseudo-labels flipped",
    "cest_noisy_strong": "CEST with a lower τ, pseudo-labels flipped",
    "no_robust_loss_noisy": "CEST without PHCE, pseudo-labels flipped",
    "supervised_frozen": "Baseline, frozen encoder",
    "supervised_top_layers": "Baseline, top layers fine-tuned",
    "cest_frozen": "CEST, frozen encoder",
    "cest_top_layers": "CEST, top layers fine-tuned",
    "safe": "CESTClassifier",
    "plain": "CESTClassifier, novel_safe=False",
    "alone": "Labelled-only baseline",
    "sklearn_self_training": "SelfTrainingClassifier",
    "label_spreading": "LabelSpreading",
    "tuned": "CESTClassifier, encoder fine-tuned",
    "setfit": "SetFit",
    "labels_alone": "Labelled-only baseline",
    "labels_augmented": "Baseline with augmentation",
    "pseudo_label": "Pseudo-Label",
    "pseudo_label_weights": "Pseudo-Label + weights",
    "mean_teacher": "Mean Teacher",
    "fixmatch": "FixMatch",
    "fixmatch_weights": "FixMatch + weights",
    "fixmatch_random_walk": "FixMatch + random walk",
    "openmatch": "OpenMatch",
    "nearest": "Nearest labelled",
    "isolation_forest": "Isolation Forest",
    "local_outlier_factor": "Local Outlier Factor",
    "graph_distance": "Graph distance",
    "random_walk": "Random walk",
    "pi_model": "Π-model",
    "vat": "VAT",
    "flexmatch": "FlexMatch",
    "freematch": "FreeMatch",
    "softmatch": "SoftMatch",
}
TITLES |= {f"{name}_weights": f"{TITLES[name]} + weights" for name in START_AS_FIXMATCH}
TITLES |= {f"{name}_alone": f"{TITLES[name]} with no pool" for name in START_AS_FIXMATCH}
WEIGHTED_ROWS = [name + end for name in SCENARIOS[-2:] for end in ("_tuned", "_mean", "_tuned_mean")]
IMAGE_ROWS = (*SCENARIOS, *WEIGHTED_ROWS, OTHER_WEIGHTS)
OUR_ROWS = {*TITLES, *IMAGE_ROWS}


def title(key: str) -> str:
    """What a reader sees for a method's or a data set's key. Any other name stays as it is."""
    return SOURCES[key].title if key in SOURCES else TITLES.get(key, key)


def set_titles(datasets: Iterable[str]) -> dict[str, str]:
    """Each set's title. Sets that share one get their keys too."""
    found = {name: title(name) for name in datasets}
    return {name: f"{each} ({name})" if [*found.values()].count(each) > 1 else each for name, each in found.items()}
