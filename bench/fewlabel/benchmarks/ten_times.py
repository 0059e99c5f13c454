"""Some work beside ten times as much: CEST's loop on a pool, and `fewlabel predict` on a file."""

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import pandas as pd
import torch

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.commands import predict as command
from fewlabel.commands.options import parser
from fewlabel.data import sources
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded

CLASSES, WIDTH, LABELLED = 4, 768, 120
FITTED_ON = 40


def _loop(task: Task, factor: int) -> Timed:
    """All of the pool is scored in each iteration. The vectors are random."""
    count = factor * task.settings["texts"]
    labels, settings = torch.arange(LABELLED + count) % CLASSES, Settings.of(task.settings | {"scored": count})
    with seeded(0):
        vectors = 0.2 * torch.randn(CLASSES, WIDTH)[labels] + torch.randn(len(labels), WIDTH)

    def run(repeat: int, settings: Settings = settings) -> None:
        with seeded(repeat), threads(1):  # as the sweep runs it
            model = TextModel(Head(WIDTH, CLASSES, settings), centre=False)
            self_train(model, Labelled(vectors[:LABELLED], labels[:LABELLED]), vectors[LABELLED:], settings)

    run(0, Settings(iterations=0))
    return run


POOL = Work({"the usual pool": partial(_loop, factor=1), "ten times the pool": partial(_loop, factor=10)})


def prepare(task: Task) -> None:
    """The larger file is the smaller one ten times over, so their texts are equally long. `predict` caches nothing."""
    data, read = sources.load(task.dataset), {name: task.settings[name] for name in ("backend", "max_tokens")}
    labels = [label if row % 2 else -1 for row, label in enumerate(data.train_labels[:FITTED_ON])]
    model = CESTClassifier(task.settings["encoder"], iterations=0, random_state=0, **read)
    model.fit(data.train[:FITTED_ON], labels).save(task.folder / "model")
    rows = pd.DataFrame({"text": data.train[: task.settings["texts"]]})
    for name, table in (("warm_up", rows[:4]), ("1", rows), ("10", pd.concat([rows] * 10))):
        table.to_csv(task.folder / f"{name}.csv", index=False)


def _predicting(task: Task, name: str) -> Timed:
    def predict(file: str) -> None:
        paths = [str(task.folder / each) for each in ("model", f"{file}.csv", f"predicted_{name}.csv")]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            command.run(parser().parse_args(["predict", *paths[:2], "-o", paths[2]]))

    predict("warm_up")
    return lambda _: predict(name)


def profile(task: Task) -> dict[str, float]:
    """It is all encoding, which has a benchmark of its own."""
    return {}


PREDICT = Work(
    {"the file": partial(_predicting, name="1"), "ten times the rows": partial(_predicting, name="10")},
    profile=profile,
    prepare=prepare,
)
