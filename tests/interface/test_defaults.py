"""With default settings, no method may be over 2 points behind the labels alone on a plain problem.

pytest tries part of the grid, and `python tests/interface/test_defaults.py` prints all of it,
which takes about a quarter of an hour. The defaults' constants were chosen on other seeds, from 100 up.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from fewlabel.methods import IMAGE_METHODS, LabelledOnly, predict, train, train_cest

ALLOWED = 2  # points
TEXT_METHODS = ("self_training", "threshold", "ust", "cest", "uda")


class Problem(NamedTuple):
    labelled: tuple[Tensor, Tensor]
    pool: Tensor
    test: Tensor
    truth: Tensor


def split(inputs, labels, counts, shares, pool=800):
    """So many labels of each class. The pool and the test set have the classes in these shares."""
    order = torch.randperm(len(labels))
    rows = [order[labels[order] == each] for each in range(len(counts))]
    unit = min((len(own) - count) / share for own, count, share in zip(rows, counts, shares, strict=True))
    known = torch.cat([own[:count] for own, count in zip(rows, counts, strict=True)])
    rest = torch.cat([own[count:][: int(unit * share)] for own, count, share in zip(rows, counts, shares, strict=True)])
    unlabelled, test = rest[torch.randperm(len(rest))].tensor_split(2)
    return Problem((inputs[known], labels[known]), inputs[unlabelled[:pool]], inputs[test], labels[test])


def digits(counts=(3,) * 10, shares=(1,) * 10, pool=800):
    """The 8 x 8 digits. With two classes, the task is to tell even from odd."""
    images, labels = load_digits(return_X_y=True)
    images = torch.tensor(images).float().view(-1, 1, 8, 8) / 16
    return split(images, torch.tensor(labels) % len(counts), counts, shares, pool)


def flat(problem):
    (inputs, labels), pool, test, truth = problem
    return Problem((inputs.flatten(1), labels), pool.flatten(1), test.flatten(1), truth)


def clouds(counts, shares, pool=800, width=64, gap=3.0):
    """Gaussian classes whose means are `gap` apart. Like a sentence encoder's vectors, they lie far from 0."""
    labels = torch.arange(2000 * len(counts)) % len(counts)
    vectors = 2 + torch.randn(len(labels), width) + gap / 2**0.5 * torch.eye(width)[labels]
    return split(vectors, labels, counts, shares, pool)


def convolutional(outputs, norm=nn.Identity, dropout=0.0):
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3), norm(16), nn.ReLU(), nn.Conv2d(16, 32, 3), norm(32), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(dropout), nn.Linear(512, outputs)),
    )


def with_batch_norm(outputs):
    return convolutional(outputs, nn.BatchNorm2d)


def pooled(outputs):
    """It ends in an average over the image, as a ResNet does. It learns slowly, and relies on batch norm."""
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, outputs)),
    )


def deeper(outputs):
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, outputs)),
    )


def dense(outputs):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, outputs)
    )


def perceptron(outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))


TAIL = (10, 8, 6, 5, 4, 3, 2, 2, 1, 1)
FOR_TRAIN = {
    "plain": (digits, convolutional),
    "batch norm": (digits, with_batch_norm),
    "dropout": (digits, lambda outputs: convolutional(outputs, dropout=0.5)),
    "dense, with both": (digits, dense),
    "pooled": (digits, pooled),
    "deeper": (digits, deeper),
    "82 to 18": (lambda: digits((41, 9), (82, 18)), with_batch_norm),
    "perceptron, 82 to 18": (lambda: digits((41, 9), (82, 18)), perceptron),
    "long tail": (lambda: digits(TAIL, TAIL), dense),
    "pool of 3": (lambda: digits(pool=3), dense),
}
FOR_CEST = {
    "equal": lambda: clouds((10,) * 4, (1,) * 4),
    "82 to 18": lambda: clouds((41, 9), (82, 18)),
    "95 to 5": lambda: clouds((57, 3), (95, 5)),
    "82 to 18, equal labels": lambda: clouds((20, 20), (82, 18)),
    "equal, labels 82 to 18": lambda: clouds((41, 9), (1, 1)),
    "pool of 3": lambda: clouds((10,) * 4, (1,) * 4, pool=3),
    "digits": lambda: flat(digits()),
    "digits, 82 to 18": lambda: flat(digits((41, 9), (82, 18))),
    "digits, long tail": lambda: flat(digits(TAIL, TAIL)),
}


WITH_ENCODER = {
    "encoder": digits,
    "encoder, 82 to 18": lambda: digits((41, 9), (82, 18)),
}


def score(model, problem):
    return 100 * (predict(model, problem.test).argmax(1) == problem.truth).double().mean().item()


@cache
def by_train(name, method, seed, **settings):
    torch.manual_seed(seed)
    make_problem, make_network = FOR_TRAIN[name]
    problem = make_problem()
    network = make_network((int(problem.truth.max()) + 1) * (3 if method == "openmatch" else 1))
    method = LabelledOnly() if method == "supervised" else IMAGE_METHODS[method]
    return score(train(network, method, problem.labelled, problem.pool, progress=False, **settings)[0], problem)


@cache
def by_cest(name, method, seed, **settings):
    torch.manual_seed(seed)
    problem = (FOR_CEST | WITH_ENCODER)[name]()
    settings |= {"encoder": dense(64)} if name in WITH_ENCODER else {}
    return score(train_cest(problem.labelled, problem.pool, method=method, progress=False, **settings)[0], problem)


def gain(accuracy, name, method, seeds):
    """The mean, in points over the labels alone, with the same labels and test set."""
    return np.mean([accuracy(name, method, seed) - accuracy(name, "supervised", seed) for seed in seeds])


@pytest.mark.parametrize("method", IMAGE_METHODS)
@pytest.mark.parametrize("name", ["dense, with both", "perceptron, 82 to 18"])
def test_no_method_of_train_is_far_behind(name, method):
    assert gain(by_train, name, method, range(3)) > -ALLOWED


def test_mean_teacher_keeps_up_on_a_convolutional_network_with_batch_norm():
    assert gain(by_train, "batch norm", "mean_teacher", range(3)) > -ALLOWED


@pytest.mark.parametrize("method", TEXT_METHODS)
@pytest.mark.parametrize("name", ["equal", "82 to 18", "equal, labels 82 to 18", "digits, 82 to 18"])
def test_no_method_of_train_cest_is_far_behind(name, method):
    assert gain(by_cest, name, method, range(3)) > -ALLOWED


def test_the_grid_can_show_both_a_gain_and_a_loss():
    assert gain(by_train, "dense, with both", "freematch", range(3)) > ALLOWED
    assert gain(by_cest, "equal", "cest", range(3)) > ALLOWED
    too_wide = [by_train("perceptron, 82 to 18", "vat", seed, radius=0.6) for seed in range(3)]
    assert np.mean(too_wide) < np.mean([by_train("perceptron, 82 to 18", "supervised", s) for s in range(3)]) - ALLOWED


if __name__ == "__main__":
    torch.set_num_threads(1)
    for accuracy, names, methods in (
        (by_cest, FOR_CEST | WITH_ENCODER, TEXT_METHODS),
        (by_train, FOR_TRAIN, IMAGE_METHODS),
    ):
        gains = {name: {method: gain(accuracy, name, method, range(5)) for method in methods} for name in names}
        print(pd.DataFrame(gains).T.round(1).to_string(), flush=True)
