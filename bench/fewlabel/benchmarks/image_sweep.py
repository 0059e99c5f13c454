"""Runs of Pseudo-Label on a dirty pool: through the sweep, and through the loop that one would write first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset

from fewlabel.benchmarks.measure import Task, Timed, Work, torch_profile
from fewlabel.data import sources
from fewlabel.interface.flat import Settings
from fewlabel.novel.networks import network_a
from fewlabel.novel.pseudo_label import linear_ramp
from fewlabel.runs import image as image_runs
from fewlabel.runs import image_data
from fewlabel.runs.image_settings import ImageSpec
from fewlabel.runtime.cpu import cores
from fewlabel.runtime.devices import seeded
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import sweep

WARM_UP = {"epochs": 1, "ramp_start": 0, "ramp_end": 0}


def _runs(task: Task, repeat: int, **changes: Any) -> list[Run]:
    """As many runs as there are cores."""
    own = {name: value for name, value in task.settings.items() if name in ImageSpec.names()}
    settings = Settings().values | own | {"scenario": "include_dirty"} | changes
    run = image_runs.specify(task.dataset, "pseudo_label", settings)
    return [replace(run, seed=cores() * repeat + each) for each in range(cores())]


def ours(task: Task) -> Timed:
    store = Store(task.folder / "records")

    def train(runs: list[Run]) -> list[float]:
        done = sweep(runs, store, cores())
        if done.failures:
            raise RuntimeError(*done.failures.values())
        return [(store.read(run) or {})["scores"]["accuracy"] for run in done.bound.values()]

    train(_runs(task, 0, **WARM_UP))
    return lambda repeat: train(_runs(task, repeat))


class Digits(Dataset):
    """Hands out one image at a time through PIL and a transform, as torchvision's MNIST does."""

    def __init__(self, images: Any, labels: np.ndarray) -> None:
        from torchvision import transforms

        self.images, self.labels = images, labels
        self.transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.13, 0.31)])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[row, 0])), int(self.labels[row])


def _plain_run(run: Run) -> float:
    """The same steps and the same pseudo-labelling, with the paper's order of layers and torch's own defaults."""
    data, split, loop = sources.load(run.dataset), image_data.split_of(run), run.spec.loop

    def endless(rows: np.ndarray, size: int) -> Iterator[list[Tensor]]:
        loader = DataLoader(Digits(data.train[rows], data.train_labels[rows]), size, shuffle=True)
        while True:
            yield from loader

    layers = list(network_a(data.known, run.settings["width"]).children())
    layers[1], layers[2], layers[4], layers[5] = layers[2], layers[1], layers[5], layers[4]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), loop.lr)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, loop.gamma)
    labelled, pool = endless(split.labelled, loop.labelled_batch), endless(split.dirty, loop.unlabelled_batch)
    for epoch in range(loop.epochs):
        a = linear_ramp(epoch, loop.a, loop.ramp_start, loop.ramp_end)
        with torch.no_grad():
            guessed = [
                (images, model(images).argmax(1)) for images, _ in islice(pool, loop.steps_per_epoch if a else 0)
            ]
        for step, (images, labels) in enumerate(islice(labelled, loop.steps_per_epoch)):
            loss = cross_entropy(model(images), labels)
            if a:
                loss = loss + a * cross_entropy(model(guessed[step][0]), guessed[step][1])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        test = DataLoader(Digits(data.test[split.test], data.test_labels[split.test]), 200)
        return 100 * sum(int((model(images).argmax(1) == labels).sum()) for images, labels in test) / len(split.test)


def theirs(task: Task) -> Timed:
    def train(runs: list[Run]) -> list[float]:
        with seeded(runs[0].seed):
            return [_plain_run(run) for run in runs]

    train(_runs(task, 0, **WARM_UP)[:1])
    return lambda repeat: train(_runs(task, repeat))


def compare(task: Task, first: list[list[float]], second: list[list[float]]) -> dict[str, float]:
    return {"accuracy": float(np.mean(first)), "their_accuracy": float(np.mean(second))}


def profile(task: Task) -> dict[str, float]:
    image_runs.train(_runs(task, 0, **WARM_UP)[0], torch.device("cpu"))
    return torch_profile(lambda: image_runs.train(_runs(task, 0)[0], torch.device("cpu")))


WORK = Work({"the sweep": ours, "a plain loop": theirs}, compare, profile)
