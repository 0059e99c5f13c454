"""Each unlabelled image's distance to the nearest labelled one, beside scikit-learn. The pixels are random."""

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.novel.weights import nearest_labelled_distance


def _images(task: Task) -> list[np.ndarray]:
    random, sizes = np.random.default_rng(0), (task.settings["unlabelled"], task.settings["labelled"])
    return [random.integers(256, size=(count, task.settings["pixels"]), dtype=np.uint8) for count in sizes]


def ours(task: Task) -> Timed:
    pool, labelled = map(torch.from_numpy, _images(task))
    return lambda _: nearest_labelled_distance(pool, labelled).numpy()


def theirs(task: Task) -> Timed:
    """It gets float32, which its quick path needs, and the conversion is not timed."""
    pool, labelled = (each.astype(np.float32) for each in _images(task))
    return lambda _: NearestNeighbors(n_neighbors=1).fit(labelled).kneighbors(pool)[0][:, 0]


def compare(task: Task, first: list[np.ndarray], second: list[np.ndarray]) -> dict[str, float]:
    return {"largest_difference": float(np.abs(first[0] / second[0] - 1).max())}


WORK = Work({"fewlabel": ours, "NearestNeighbors": theirs}, compare)
