"""CEST's loop on a pool and on ten times that pool, with all of it scored in each iteration. The vectors are random."""

from functools import partial

import torch

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import Labelled
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded

CLASSES, WIDTH, LABELLED = 4, 768, 120


def _side(task: Task, factor: int) -> Timed:
    count = factor * task.settings["texts"]
    labels, settings = torch.arange(LABELLED + count) % CLASSES, Settings.of(task.settings | {"scored": count})
    with seeded(0):
        vectors = 0.2 * torch.randn(CLASSES, WIDTH)[labels] + torch.randn(len(labels), WIDTH)

    def run(repeat: int, settings: Settings = settings) -> None:
        with seeded(repeat), threads(1):  # as the sweep runs it
            model = TextModel(Head(WIDTH, CLASSES, settings))
            self_train(model, Labelled(vectors[:LABELLED], labels[:LABELLED]), vectors[LABELLED:], settings)

    run(0, Settings(iterations=0))
    return run


WORK = Work({"the usual pool": partial(_side, factor=1), "ten times the pool": partial(_side, factor=10)})
