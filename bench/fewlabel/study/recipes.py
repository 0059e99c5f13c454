"""What the authors did, as settings of our loops: facts from their released code, and from paper 2's supplement."""

from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from fewlabel.data.catalogue import published_key

# CEST's released code. The model, its pre-training and the numbers of texts belong to the profile.
RELEASED: dict[str, Any] = {
    **{"head_optimizer": "adamw", "teacher_lr": 1e-3, "student_lr": 1e-5, "falling_rate": False},
    **{"encoder_lr": 1e-5, "student_encoder_share": 1},
    **{"encoder_dropout": 0.3, "input_dropout": 0, "hidden_dropout": 0.5},
    # One step for each whole pass, until the loss on 30 further labels a class has stopped falling.
    **{"step_per_pass": True, "teacher_steps": 200, "teacher_epochs": 0, "student_epochs": 200},
    **{"validation_per_class": 30, "chosen_by": "loss", "check_every": 1, "first_check": 10},
    **{"patience": 10, "iteration_patience": 5, "teacher_competes": False},
    **{"by_class": True, "repeats_small_class": False, "replacement": True, "texts_return": False, "shrinks": False},
    **{"phce_trains": False, "equal_reliability": True, "labelled_weight": 0},
    **{"authors_graph": True, "even_batches": False, "validation_batch": 300, "from_whole_pool": True},
}
STANDARD = {"by_class": False, "replacement": False, "texts_return": True}  # their option for a uniform draw
# The baselines follow their own authors' code (microsoft/UST and google-research/uda) in these points.
UST = {"replacement": False, "repeats_small_class": True, "texts_return": True}
UDA = {"target_dropout": True, "confidence": 0, "temperature": 0.85, "rising_steps": 1000, "samples_both": True}
OWN_POINTS: dict[str, dict[str, Any]] = {"self_training": STANDARD, "no_sampling": STANDARD, "ust": UST, "uda": UDA}


def recipe_for(recipe: str, method: str) -> dict[str, Any]:
    """The authors released no code for all labels, on which their rule of one step a pass would hardly train."""
    if recipe != "released" or method == "full":
        return {}
    return RELEASED | OWN_POINTS.get(method, {})


@cache
def supplement() -> pd.DataFrame:
    """The settings that the supplement of paper 2 lists, by method, scenario and data set."""
    table = pd.read_csv(Path(__file__).with_name("novel_supplement.csv"), index_col=["method", "scenario", "dataset"])
    return table.rename(columns={"ramp_epochs": "ramp_end"})


def authors_settings(algorithm: str, scenario: str, dataset: str) -> dict[str, Any]:
    """A run of paper 2 at its full size. The supplement has no `exclude`, so that gets the pure pool's rates."""
    dataset = published_key(dataset)
    listed_as = {"exclude": "include_pure", "with_weights_other": "include_dirty"}.get(scenario, scenario)
    settings = supplement().loc[algorithm, listed_as, dataset].dropna().to_dict()
    settings |= {"epochs": 50, "first_epoch": 1, "steps_per_epoch": 0, "pool_images": 0, "width": 1}
    settings["optimizer"] = "rmsprop" if dataset == "cifar10" else "sgd"
    settings["standardise"] = (algorithm, dataset) == ("pseudo_label", "mnist")
    if algorithm == "pseudo_label":
        start, end = (10, 40) if dataset == "cifar10" else (2, 30)
        return settings | {"ramp_start": start, "ramp_end": end}
    if dataset == "mnist":
        settings |= {"labelled_batch": 25, "unlabelled_batch": 75}
    settings["ramp_end"] = int(settings["ramp_end"])
    return settings | {"own_start": True, "mean_over_classes": True, "scored_network": "student"}
