"""All methods of a seed start from the same first teacher, so a worker trains it once."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from fewlabel.cest.loop import train_teacher
from fewlabel.cest.model import TextModel
from fewlabel.cest.settings import STUDENT_SETTINGS, Settings
from fewlabel.cest.training import Checkpoints, Labelled
from fewlabel.sweep.run import Run

_latest: dict[str, tuple[Any, ...]] = {}  # one teacher, under its key


def shared_teacher(run: Run) -> Callable[[TextModel, Labelled, Settings, Checkpoints], dict[str, float]]:
    """A `train_teacher` for this run. It leaves the same weights and random state, whether it trains or recalls."""
    unread = {*STUDENT_SETTINGS, "iterations", "tsne", "own_sampler", "own_loss"}
    key = replace(run, settings={name: run.settings[name] for name in run.settings.keys() - unread}).key

    def train_or_recall(
        model: TextModel, labelled: Labelled, settings: Settings, best: Checkpoints
    ) -> dict[str, float]:
        if model.device.type != "cpu" or run.settings["trainable_layers"] == "all":
            return train_teacher(model, labelled, settings, best)
        if key not in _latest:
            losses = train_teacher(model, labelled, settings, best)
            _latest.clear()
            _latest[key] = copy.deepcopy(model.state_dict()), best.state_dict(), torch.get_rng_state(), losses
        weights, checkpoint, random_state, losses = _latest[key]
        model.load_state_dict(weights)
        best.load_state_dict(checkpoint)
        torch.set_rng_state(random_state)
        return losses

    return train_or_recall
