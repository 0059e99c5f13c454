"""One CEST iteration that trains the top two layers: from cached states, and with whole forward passes."""

import copy
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.cest.loop import annotate, train_student
from fewlabel.cest.model import Head, Inputs, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.data import sources
from fewlabel.data.splits import fixed_sample
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.layers import Bottom, layer_stack
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runtime.cpu import cores
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.sequences import Sequences

LABELLED = 16


class WholePass(nn.Module):
    """Token ids through the frozen layers, in a batch and without gradients, and on through the trainable ones."""

    def __init__(self, encoder: Encoder, top: nn.Module) -> None:
        super().__init__()
        model = encoder.model().requires_grad_(False)
        del layer_stack(model)[encoder.cut :]
        self.frozen, self.top = Bottom(model, encoder.depth).together, top  # a function, so `train()` passes it by

    def forward(self, tokens: Sequences) -> Tensor:
        return self.top(Sequences.of(self.frozen(tokens)))


def _side(task: Task, cache: bool) -> Timed:
    data = sources.load(task.dataset)
    settings = Settings(scored=task.settings["texts"], passes=task.settings["passes"])
    encoder = Encoder(EncoderSettings(task.settings["encoder"], "torch", 2, task.settings["max_tokens"]))
    rows = fixed_sample(len(data.train), LABELLED + settings.scored)
    texts, labels = [str(data.train[row]) for row in rows], torch.tensor(data.train_labels[rows[:LABELLED]])
    inputs: Inputs = encoder.states(texts, jobs=cores(), cache=False) if cache else encoder.tokens(texts)
    known, pool = Labelled(inputs[torch.arange(LABELLED)], labels), inputs[torch.arange(LABELLED, len(rows))]
    encoder.release()
    with seeded(0):
        head, top = Head(encoder.config.hidden_size, len(data.classes), settings), encoder.top()
    selection = settings.selection
    assert top is not None and selection is not None
    model = TextModel(head, top if cache else WholePass(encoder, top), centre=False)
    trained = [each for each in model.parameters() if each.requires_grad]
    start, head_at_first = copy.deepcopy(trained), parameters_to_vector(head.parameters())
    torch.optim.SGD(trained)  # the first optimiser of a process imports a good deal

    def iteration(repeat: int) -> np.ndarray:
        with torch.no_grad():
            for weights, first in zip(trained, start, strict=True):
                weights.copy_(first)
        with seeded(repeat), patch("fewlabel.runtime.cpu.has_bfloat16", lambda: False):  # all layers in float32
            train_student(model, known, pool, annotate(model, pool, selection), settings)
        return (parameters_to_vector(head.parameters()) - head_at_first).detach().numpy()

    return iteration


def compare(task: Task, first: list[np.ndarray], second: list[np.ndarray]) -> dict[str, float]:
    """How far the iteration moved the head's weights, and how far the sides disagree on that."""
    return {
        "largest_difference": float(np.abs(np.array(first) - np.array(second)).max()),
        "largest_change": float(np.abs(first).max()),
    }


WORK = Work({"cached states": partial(_side, cache=True), "whole passes": partial(_side, cache=False)}, compare)
