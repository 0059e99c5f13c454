"""A few steps of training for an encoder: on a fitted model's surer guesses or, with no pool, on the labels alone."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torch.optim.lr_scheduler import LambdaLR
from tqdm import tqdm

from fewlabel.encoders.encoder import Tuning
from fewlabel.encoders.layers import Top
from fewlabel.refine.shares import class_means
from fewlabel.refine.vector_model import VectorModel
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.gpu import send
from fewlabel.runtime.sequences import Sequences
from fewlabel.training.descent import Descent, Terms

TEXTS = 8  # in a batch
# These were chosen on hidden labels of training texts, with seeds from 100.
PEAK_RATE, WARM_UP = 5e-5, 0.1  # the rate rises for this share of the steps, and then falls to 0
SCALE = 10  # from cosines to logits
SURER = 0.7  # the share of each class's guesses that may teach
MOST_TOKENS = 96  # of a text while it teaches


class Lesson(NamedTuple):
    rows: Tensor  # in the order in which they teach
    classes: Tensor  # for each of those, a row of `directions`
    centre: Tensor  # (width,)
    directions: Tensor  # (classes, width): unit vectors


def surer_rows(confidence: Tensor, guesses: Tensor) -> Tensor:
    """Class by class, or the easy classes would crowd the others out."""
    order = confidence.argsort(descending=True, stable=True)
    members = [order[guesses[order] == each] for each in guesses.unique()]
    return torch.cat([rows[: max(round(SURER * len(rows)), 1)] for rows in members])


@torch.no_grad()
def surer_guesses(model: VectorModel, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that may teach, and the class that the model guesses for each."""
    confidence, guesses = in_blocks(lambda block: tuple(model(block).log_softmax(1).max(1)), vectors)
    rows = surer_rows(confidence, guesses)
    return rows, guesses[rows]


def lesson(vectors: Tensor, centre: Tensor, rows: Tensor, labels: Tensor, count: int) -> Lesson:
    """`count` of these rows, drawn so that each of their classes is as likely as any other."""
    classes = labels.unique(return_inverse=True)[1]
    means = class_means(normalize(vectors[rows, 0] - centre), classes)
    drawn = torch.multinomial(1 / classes.bincount()[classes], count, replacement=True)
    return Lesson(rows[drawn], classes[drawn], centre, normalize(means - means.mean(0)))


def class_loss(vectors: Tensor, classes: Tensor, centre: Tensor, directions: Tensor) -> Tensor:
    """The cross-entropy of the cosines between each vector, seen from `centre`, and each class's direction."""
    return cross_entropy(SCALE * normalize(vectors - centre) @ directions.T, classes)


def tune(model: Any, pooling: str, texts: Sequences, taught: Lesson, title: str = "") -> Tuning:
    """One pass over the lesson's texts, which moves each toward the fixed direction of its class.

    It trains all of `model` but its embeddings, which so few texts would hardly touch.
    """
    getattr(model, "embeddings", model.get_input_embeddings()).requires_grad_(False)
    before = {name: weight.detach().clone() for name, weight in model.named_parameters() if weight.requires_grad}
    top = Top(model.to(device := pick_device()), 0, pooling).train()
    batches = torch.arange(len(texts)).split(TEXTS)
    optimizer, steps = torch.optim.AdamW(map(model.get_parameter, before), PEAK_RATE, fused=True), len(batches)
    schedule = LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP, (steps - step) / (1 - WARM_UP), steps) / steps
    )

    def loss_of(rows: Tensor) -> list[Terms]:
        targets = (send(each, device) for each in (taught.classes[rows], taught.centre, taught.directions))
        return [{"loss": class_loss(top(texts[rows]), *targets)}]

    descent = Descent(device, [optimizer], [schedule], clip=1, rates="encoder_steps to 0")
    descent.run(tqdm(batches, desc=title, unit="step", disable=not title, delay=1), loss_of)
    changes = {name: (model.get_parameter(name).detach().cpu() - old).bfloat16() for name, old in before.items()}
    return Tuning.of(changes)
