"""A few steps of training for an encoder: on a fitted model's surer guesses or, with no pool, on the labels alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from tqdm import trange

from fewlabel.encoders.encoder import Tuning
from fewlabel.encoders.layers import Sequences, Top
from fewlabel.refine.shares import class_means
from fewlabel.refine.vector_model import VectorModel
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.gpu import Descent, send

TEXTS, CLASSES = 8, 7  # a batch has about this many texts. One of labels has two each of at most this many classes
RATE = 2e-5  # on labels
# On guesses. These were chosen on hidden labels of training texts, with seeds from 100.
PEAK_RATE, WARM_UP = 5e-5, 0.1  # the rate rises for this share of the steps, and then falls to 0
SCALE = 10  # from cosines to logits
SURER = 0.7  # the share of each class's guesses that may teach
MOST_TOKENS = 96  # of a text while it teaches


class Lesson(NamedTuple):
    rows: Tensor  # in the order in which they teach
    guesses: Tensor  # for each of those, a row of `directions`
    centre: Tensor  # (width,)
    directions: Tensor  # (classes, width): unit vectors


def surer_rows(confidence: Tensor, guesses: Tensor) -> Tensor:
    """Class by class, or the easy classes would crowd the others out."""
    order = confidence.argsort(descending=True, stable=True)
    members = [order[guesses[order] == each] for each in guesses.unique()]
    return torch.cat([rows[: max(round(SURER * len(rows)), 1)] for rows in members])


@torch.no_grad()
def lesson(model: VectorModel, vectors: Tensor, count: int) -> Lesson:
    """`count` texts, drawn so that each guessed class is as likely as any other."""
    confidence, guesses = in_blocks(lambda block: tuple(model(block).log_softmax(1).max(1)), vectors)
    rows = surer_rows(confidence, guesses)
    classes = guesses[rows].unique(return_inverse=True)[1]
    means = class_means(normalize(vectors[rows, 0] - model.centre), classes)
    drawn = torch.multinomial(1 / classes.bincount()[classes], count, replacement=True)
    return Lesson(rows[drawn], classes[drawn], model.centre, normalize(means - means.mean(0)))


def _train(
    model: Any, pooling: str, loss: Callable[[Top, int], Tensor], rates: list[float], clip: float, title: str
) -> Tuning:
    """One step at each rate. It trains all of `model` but its embeddings, which so few texts would hardly touch."""
    getattr(model, "embeddings", model.get_input_embeddings()).requires_grad_(False)
    before = {name: weight.detach().clone() for name, weight in model.named_parameters() if weight.requires_grad}
    top = Top(model.to(device := pick_device()), 0, pooling).train()
    optimizer = torch.optim.AdamW(map(model.get_parameter, before), fused=True)
    descent = Descent(device, optimizer)
    for step in trange(len(rates), desc=title, unit="step", disable=not title, delay=1):
        optimizer.param_groups[0]["lr"] = rates[step]
        descent.add(loss(top, step))
        descent.step(clip)
    return Tuning.of(
        {name: (model.get_parameter(name).detach().cpu() - old).bfloat16() for name, old in before.items()}
    )


def class_loss(vectors: Tensor, classes: Tensor, centre: Tensor, directions: Tensor) -> Tensor:
    """The cross-entropy of the cosines between each vector, seen from `centre`, and each class's direction."""
    return cross_entropy(SCALE * normalize(vectors - centre) @ directions.T, classes)


def tune_on_guesses(
    model: Any, pooling: str, texts: Sequences, guesses: Tensor, centre: Tensor, directions: Tensor, title: str = ""
) -> Tuning:
    """One pass over `texts`, which moves each toward the fixed direction of its guessed class."""
    batches = torch.arange(len(texts)).split(TEXTS)

    def loss(top: Top, step: int) -> Tensor:
        vectors = top(texts[batches[step]])
        targets = (send(each, vectors.device) for each in (guesses[batches[step]], centre, directions))
        return class_loss(vectors, *targets)

    steps = len(batches)
    shares = [min((step + 1) / WARM_UP, (steps - step) / (1 - WARM_UP), steps) / steps for step in range(steps)]
    return _train(model, pooling, loss, [PEAK_RATE * share for share in shares], 1, title)


def pair_loss(vectors: Tensor, labels: Tensor) -> Tensor:
    """The mean squared error of all cosines: 1 is wanted within a class, and 0 between classes."""
    directions = normalize(vectors)
    return (directions @ directions.T - (labels[:, None] == labels).float()).square().mean()


def draw_batch(labels: Tensor) -> Tensor:
    """Rows of some classes, equally many of each where they have enough."""
    classes = int(labels.max()) + 1
    members = [(labels == each).nonzero()[:, 0] for each in torch.randperm(classes)[:CLASSES]]
    return torch.cat([rows[torch.randperm(len(rows))[: max(2, TEXTS // classes)]] for rows in members])


def tune(model: Any, pooling: str, texts: Sequences, labels: Tensor, steps: int, title: str = "") -> Tuning:
    """Pulls the labelled texts of a class together."""

    def loss(top: Top, _: int) -> Tensor:
        rows = draw_batch(labels)
        vectors = torch.cat([top(texts[row]) for row in rows[:, None]])  # one at a time, so nothing is padded
        return pair_loss(vectors, send(labels[rows], vectors.device))

    return _train(model, pooling, loss, [RATE] * steps, 0, title)
