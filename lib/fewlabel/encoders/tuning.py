"""A few steps of contrastive training for a whole encoder, on the labelled texts alone."""

from dataclasses import dataclass, field
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import trange

from fewlabel.encoders.layers import Sequences, Top
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.files import bytes_digest
from fewlabel.runtime.gpu import Descent, send

RATE = 2e-5
TEXTS, CLASSES = 8, 7  # a batch has about this many texts, or two each of at most this many classes


@dataclass(frozen=True)
class Tuning:
    """What tuning added to an encoder's weights. Small as these changes are, 16 bits hold them well."""

    changes: dict[str, Tensor] = field(compare=False, repr=False)
    digest: str

    @classmethod
    def of(cls, changes: dict[str, Tensor]) -> "Tuning":
        return cls(changes, bytes_digest(save(changes)))

    @torch.no_grad()
    def apply(self, model: Any) -> None:
        for name, change in self.changes.items():
            model.get_parameter(name).add_(change)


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
    """Trains all of `model` but its embeddings, which so few texts would hardly touch."""
    getattr(model, "embeddings", model.get_input_embeddings()).requires_grad_(False)
    before = {name: weight.detach().clone() for name, weight in model.named_parameters() if weight.requires_grad}
    top = Top(model.to(device := pick_device()), 0, pooling).train()
    descent = Descent(device, torch.optim.AdamW(map(model.get_parameter, before), RATE, fused=True))
    for _ in trange(steps, desc=title, unit="step", disable=not title, delay=1):
        rows = draw_batch(labels)
        vectors = torch.cat([top(texts[row]) for row in rows[:, None]])  # one at a time, so nothing is padded
        descent.step(pair_loss(vectors, send(labels[rows], device)))
    return Tuning.of(
        {name: (model.get_parameter(name).detach().cpu() - old).bfloat16() for name, old in before.items()}
    )
