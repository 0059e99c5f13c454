"""`fewlabel predict` on a file, and on one with ten times the rows."""

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import pandas as pd

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.commands import predict as command
from fewlabel.commands.options import parser
from fewlabel.data import sources
from fewlabel.estimators.cest import CESTClassifier

FITTED_ON = 40


def prepare(task: Task) -> None:
    """The larger file is the smaller one ten times over, so their texts are equally long. `predict` caches nothing."""
    data, read = sources.load(task.dataset), {name: task.settings[name] for name in ("backend", "max_tokens")}
    labels = [label if row % 2 else -1 for row, label in enumerate(data.train_labels[:FITTED_ON])]
    model = CESTClassifier(task.settings["encoder"], iterations=0, random_state=0, **read)
    model.fit(data.train[:FITTED_ON], labels).save(task.folder / "model")
    rows = pd.DataFrame({"text": data.train[: task.settings["texts"]]})
    for name, table in (("warm_up", rows[:4]), ("1", rows), ("10", pd.concat([rows] * 10))):
        table.to_csv(task.folder / f"{name}.csv", index=False)


def _side(task: Task, name: str) -> Timed:
    def predict(file: str) -> None:
        paths = [str(task.folder / each) for each in ("model", f"{file}.csv", f"predicted_{name}.csv")]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            command.run(parser().parse_args(["predict", *paths[:2], "-o", paths[2]]))

    predict("warm_up")
    return lambda _: predict(name)


def profile(task: Task) -> dict[str, float]:
    """It is all encoding, which has a benchmark of its own."""
    return {}


WORK = Work(
    {"the file": partial(_side, name="1"), "ten times the rows": partial(_side, name="10")},
    profile=profile,
    prepare=prepare,
)
