"""What keeps the records of every release under the keys that they were stored with.

A key is a hash of a run's settings. Settings have been added, code has moved, and some faults have been mended. This
module turns today's description of a run into the one that is hashed, so that no other code needs to know of that.
"""

import copyreg
from typing import Any

from fewlabel.data.catalogue import GENERATED, SOURCES
from fewlabel.interface.flat import built_on, our_fields
from fewlabel.settings import Flat
from fewlabel.training.method import Method

# At its neutral value, a setting does what runs did before it existed, and stays out of the key. These never change.
NEUTRAL_FOR_TEXTS: Flat = {
    **dict.fromkeys("own_sampler own_loss own_train own_view".split(), ""),
    **dict.fromkeys("mlm_epochs validation_batch first_check patience iteration_patience rising_steps".split(), 0),
    **dict.fromkeys("scored_each_iteration falling_rate even_batches shrinks texts_return".split(), True),
    **dict.fromkeys("repeats_small_class phce_trains teacher_competes".split(), True),
    **dict.fromkeys("equal_shares step_per_pass from_whole_pool by_class replacement equal_reliability".split(), False),
    **dict.fromkeys("authors_graph target_dropout samples_both".split(), False),
    **{"kept_tokens": "ends", "mlm_texts": "pool", "recipe": "equations", "chosen_by": "accuracy"},
    "student_encoder_share": 1.0,
}
NEUTRAL_FOR_IMAGES: Flat = {
    **dict.fromkeys("own_algorithm own_unlabelled_loss own_method own_weighting".split(), ""),
    **dict.fromkeys("input_noise dropout caution first_epoch".split(), 0),
    **dict.fromkeys("mixed_pool scored_each_epoch own_start mean_over_classes".split(), False),
    **{"standardise": True, "scored_network": "teacher", "radius": 0.3, "fairness": 0.01},
    **{"known": "", "imbalance": 1, "sample_images": 0, "backbone": ""},
}
NEUTRAL_FOR_THE_CLASSIFIER: Flat = {
    **{"iterations": 10, "tau": 10.0, "lam": 0.75, "k": 2, "kept_tokens": "ends"},
    **{"regression_c": 10.0, "self_training_c": 100.0, "least_confidence": 0.75, "neighbours": 40, "clamping": 0.5},
    **{"kept_classes": 0, "wrong_labels": 0.0, "precision": 0.0, "novel_set": ""},
}
NEUTRAL_FOR_THE_PLANE: Flat = {
    "loop": {"epochs": 10, "steps_per_epoch": 12, "ramp_start": 2, "ramp_end": 6, "lr": 0.3, "eta": 0.9},
    "a": {"pseudo_label": 1, "mean_teacher": 10},
}

# A run on texts is keyed by these fields even where it lacks them, as standard self-training is by tau.
KEYED_IF_ABSENT = dict.fromkeys("encoder_dropout encoder_lr student_encoder_share weight_decay passes".split(), True)
KEYED_IF_ABSENT |= dict.fromkeys("equal_reliability phce contrast k stopping".split(), True)

# A reader's own code is hashed with the names of ours that it uses. These modules are hashed under their first names.
FIRST_MODULES = {
    **{f"fewlabel.training.{name}": "fewlabel.novel.loop" for name in ("method", "batch")},
    **{f"fewlabel.later.{name}": f"fewlabel.novel.{name}" for name in "fixmatch flexmatch freematch softmatch".split()},
    **{f"fewlabel.later.{name}": f"fewlabel.novel.{name}" for name in "openmatch pi_model vat detectors".split()},
    "fewlabel.training.views": "fewlabel.novel.views",
    "fewlabel.training.data": "fewlabel.novel.training",
}


def method_as_hashed(method: Method) -> tuple[Any, ...]:
    """A reader's method, in the form that `__reduce__` gives. Our fields are left out, being among the settings."""
    left_out, ours = {"_chosen", *our_fields(method)}, built_on(method)
    kept = {name: each for name, each in vars(method).items() if name not in left_out}
    kept = {name: each for name, each in kept.items() if each is not None or not hasattr(ours, name)}
    return copyreg.__newobj__, (type(method),), kept | {"given": {}}  # type: ignore[attr-defined]


def further_for_images(dataset: str, asked: str, spec: Any) -> Flat:
    """What an image run is keyed by beyond the settings that it reads. A version outdates the runs that a fault met."""
    setup, source, own = spec.setup, SOURCES[dataset], spec.values
    outdated = {
        "vae_version": "vae_steps" in spec.read and source.colour,
        "views_version": asked in ("fixmatch", "openmatch") and (setup.standardise or source.own),
        "split_version": source.own,
        "vat_version": (asked == "vat" or own["own_algorithm"]) and (setup.dropout or setup.input_noise),
        "openmatch_version": asked == "openmatch" and (spec.by_distance or spec.by_detector or own["own_weighting"]),
    }
    found = {name: 2 for name, applies in outdated.items() if applies}
    return found | ({"ramp_end": spec.ramp_end} if asked == "openmatch" else {})


def filed_for_the_classifier(
    dataset: str, method: str, spec: Any, own: tuple[str, ...], names: bool
) -> tuple[str, Any]:
    """The kind that a run of the classifier or of a peer is filed under, and the settings that it keeps there.

    `own` are the settings of its estimator, and `names` says whether the call gave that setting.
    """
    texts = ["encoder", "encoder_files", "max_tokens", "pool_size", "test_size", "labels_per_class", *own]
    labelling, audits = ["rounds", "each_round", "strategy"], ["audits"] if spec.case.precision else []
    if dataset == GENERATED and spec.case.precision:
        return "audit", ["precision", *audits]
    if dataset == GENERATED:
        return "grid", ["estimator", *vars(spec.cell), *(own if method in ("safe", "plain", "tuned", "setfit") else ())]
    if method == "tuned":
        return "tuned", [*texts, "backend", "encoder_steps"]
    if method == "setfit":
        return "setfit", [*(each for each in texts if each not in own), "prefix", "num_iterations", "batch_size"]
    case = [each for each in vars(spec.case) if each not in (*labelling, "names", "encoder_steps", "audits")]
    kept = [*texts, *vars(spec.encoder), "scored_on", *case, *audits]
    if spec.case.rounds:
        return "labelling", [*kept, *labelling]
    return ("names", [*kept, "names"]) if names else ("pool", kept)
