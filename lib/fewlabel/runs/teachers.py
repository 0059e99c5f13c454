"""All methods of a seed start from the same first teacher, so a worker trains it once."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from fewlabel.cest.loop import train_teacher
from fewlabel.cest.model import TextModel
from fewlabel.cest.settings import STUDENT_SETTINGS, Settings
from fewlabel.cest.training import Labelled
from fewlabel.sweep.run import Run

_latest: dict[str, tuple[Any, ...]] = {}  # one teacher, under its key


def shared_teacher(run: Run) -> Callable[[TextModel, Labelled, Settings, Labelled | None], dict[str, float]]:
    """A `train_teacher` for this run. It leaves the same weights and random state, whether it trains or recalls."""
    unread = {*STUDENT_SETTINGS, "iterations", "equal_shares", "tsne", "own_sampler", "own_loss"}
    key = replace(run, settings={name: run.settings[name] for name in run.settings.keys() - unread}).key

    def train_or_recall(
        model: TextModel, labelled: Labelled, settings: Settings, validation: Labelled | None
    ) -> dict[str, float]:
        if model.device.type != "cpu":
            return train_teacher(model, labelled, settings, validation)
        if key not in _latest:
            _latest.clear()
            losses = train_teacher(model, labelled, settings, validation)
            _latest[key] = copy.deepcopy(model.state_dict()), torch.get_rng_state(), losses
        weights, random_state, losses = _latest[key]
        model.load_state_dict(weights)
        torch.set_rng_state(random_state)
        return losses

    return train_or_recall
