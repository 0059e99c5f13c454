"""One name for each method and data set, in every table and figure."""

from collections.abc import Iterable

from fewlabel.data.catalogue import SOURCES
from fewlabel.runs.image_settings import OTHER_WEIGHTS, SCENARIOS

TITLES = {
    "full": "All labels of the pool",
    "logistic_regression": "Logistic regression",
    "supervised": "Few labels alone",
    "pretrained": "Few labels, after further pre-training",
    "equal_shares": "Few labels, moved to equal shares",
    "uda": "UDA",
    "self_training": "Standard self-training",
    "self_training_by_class": "Self-training with balanced classes",
    "threshold": "Confidence threshold",
    "ust": "UST",
    "cest": "CEST",
    "cest_by_class": "CEST, sampled class by class",
    "cest_whole_pool": "CEST, sampled by eq. 7",
    "no_robust_loss": "CEST without PHCE",
    "no_reliable_subgraph": "… nor the reliable sub-graph",
    "no_smoothness": "… nor the contrastive term",
    "no_sampling": "… nor sampling",
    "cest_noisy": "CEST, labels flipped",
    "cest_noisy_strong": "CEST with a lower τ, labels flipped",
    "no_robust_loss_noisy": "CEST without PHCE, labels flipped",
    "supervised_frozen": "Few labels alone, frozen",
    "supervised_top_layers": "Few labels alone, top layers trained",
    "cest_frozen": "CEST, frozen",
    "cest_top_layers": "CEST, top layers trained",
    "safe": "CESTClassifier",
    "plain": "CESTClassifier, novel_safe=False",
    "alone": "Few labels alone",
    "sklearn_self_training": "SelfTrainingClassifier",
    "label_spreading": "LabelSpreading",
    "tuned": "CESTClassifier, encoder tuned",
    "setfit": "SetFit",
    "labels_alone": "Labels alone",
    "labels_augmented": "Labels alone, augmented",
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
