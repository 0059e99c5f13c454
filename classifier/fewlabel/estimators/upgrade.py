"""Models that earlier releases saved or pickled, brought up to date as they are opened."""

import sys
from collections import namedtuple
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fewlabel.encoders import encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.encoders.stated import E5_NAME, E5_PREFIX, pooling_config
from fewlabel.refine import calibration, novelty, ranking, vector_model
from fewlabel.runtime import cpu

# Those releases pickled their objects whole, and so their pickles name these places.
for _name, _module in {
    "estimators.novelty": novelty,
    "estimators.vector_model": vector_model,
    "encoders.tuning": encoder,
    "runtime.dropout": cpu,
}.items():
    sys.modules[f"fewlabel.{_name}"] = _module
vars(calibration)["Precisions"] = namedtuple("Precisions", "thresholds shares expected belief")

FORMER_FOCUS = 20  # `novelty.CLUSTER_FOCUS` before format 7
LATER_ATTRIBUTES: dict[str, Any] = {"class_weight": None, "prefix": "auto", "fallback_": "", "_holds_encoder": False}
LATER_ATTRIBUTES |= {"_evidence": None, "_probes": None, "_labelled": None, "n_set_aside_": 0}


def pickled_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a `CESTClassifier` that was pickled whole."""
    state = LATER_ATTRIBUTES | state
    if "model_" in state:
        state["model_"] = model(state["model_"].state_dict())
        state["_reader"] = state["_reader"] and reader(vars(state["_reader"]))
        state["_evidence"] = state["_evidence"] and state["_evidence"][:2]
        state["_reference"] = reference(state["model_"], {})
    return state


def model(state: dict[str, torch.Tensor]) -> vector_model.VectorModel:
    """Before format 7, a cluster's reach was its cosine to the nearest class, and familiarity was half as large."""
    if "novelty.reach" not in state:
        clusters, centres, usual = (state[f"novelty.{name}"] for name in ("clusters", "centres", "usual"))
        state = state | {
            "novelty.reach": (clusters @ centres.T).amax(1),
            "novelty.clusters": clusters * FORMER_FOCUS / novelty.CLUSTER_FOCUS,
            "novelty.usual": 2 * usual,
        }
    return vector_model.VectorModel.restore(state).double()


def reference(fitted: vector_model.VectorModel, tensors: dict[str, torch.Tensor]) -> ranking.Reference:
    """Format 5 has two more rows of quantiles. Earlier ones have none, and an audit then ranks by confidence alone."""
    if "reference.quantiles" in tensors:
        means, noise, quantiles = (tensors[f"reference.{name}"] for name in ranking.Reference._fields)
        return ranking.Reference(means, noise, quantiles[:3])
    return ranking.Reference(torch.zeros(1, len(fitted.centre)).double(), torch.zeros(1), torch.full((3, 1), torch.inf))


def reader(settings: dict[str, Any]) -> EncoderSettings:
    """Format 1 left the prefix to the encoder's name."""
    found = EncoderSettings(**settings)
    by_name = E5_PREFIX if E5_NAME.search(Path(found.encoder).name) else ""
    return replace(found, prefix=by_name) if found.prefix == "auto" else found


def with_pooling(found: EncoderSettings) -> EncoderSettings:
    """It also left the pooling to the encoder's files, which may have moved, and so are read only when needed."""
    if found.pooling != "auto":
        return found
    config = pooling_config(found.encoder)
    is_first = config.get("pooling_mode_cls_token") or config.get("pooling_mode") in ("cls", ["cls"])
    return replace(found, pooling="cls" if is_first else "mean")
