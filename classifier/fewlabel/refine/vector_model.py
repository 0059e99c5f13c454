"""What a fit of `CESTClassifier` learns, and so what is saved."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.refine.novelty import Novelty


class VectorModel(nn.Module):
    """Vectors (n, layers, width) to log-probabilities, up to a constant: CEST's head plus a linear discriminant.

    Layer 0 is the encoder's last, or a ready-made embedding. Only the discriminant reads an inner layer: that holds
    more of what tells classes apart, but also more noise than a few labels can see through.
    """

    centre: Tensor
    length: Tensor
    shares: Tensor
    sharpness: Tensor
    inner_centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, novelty: Novelty, settings: Settings, layers: int) -> None:
        super().__init__()
        classes, width = novelty.centres.shape
        self.novelty, self.network = novelty, TextModel(Head(width, classes, settings), centre=False)
        for name, shape in (("centre", (width,)), ("length", ()), ("shares", (classes,)), ("sharpness", ())):
            self.register_buffer(name, torch.ones(shape))
        self.register_buffer("inner_centre", torch.zeros(layers - 1, width))
        self.register_buffer("weight", torch.zeros(layers * width, classes))
        self.register_buffer("bias", torch.zeros(classes))

    @classmethod
    def restore(cls, state: dict[str, Tensor]) -> "VectorModel":
        """A state with no discriminant gives the head alone."""
        novelty = Novelty(*(state[f"novelty.{name}"] for name in ("mean", "centres", "clusters", "reach")))
        hidden, layers = len(state["network.head.features.1.weight"]), 1 + len(state.get("inner_centre", ()))
        model = cls(novelty, Settings(hidden=hidden), layers)
        model.load_state_dict({name: getattr(model, name) for name in ("inner_centre", "weight", "bias")} | state)
        return model.eval()

    def scale(self, factor: float) -> None:
        """Multiply the logits by `factor`, which changes no prediction."""
        self.sharpness, self.weight = factor * self.sharpness, factor * self.weight
        self.bias = factor * self.bias + (factor - 1) * self.shares.log()

    def inputs(self, vectors: Tensor) -> Tensor:
        """What the head reads."""
        return normalize(vectors[:, 0] - self.centre) * self.length

    def directions(self, vectors: Tensor) -> Tensor:
        """What the discriminant reads: each layer's unit vector from its centre, side by side."""
        centres = torch.cat([self.centre[None], self.inner_centre])
        return normalize(vectors[:, : len(centres)] - centres, dim=2).flatten(1)

    def strangeness(self, vectors: Tensor) -> Tensor:
        return self.novelty(vectors[:, 0])

    def forward(self, vectors: Tensor, dropout: bool = False) -> Tensor:
        """The head is trained as if all classes were equally common, so the pool's shares are put back."""
        head = self.sharpness * self.network.read(self.inputs(vectors), dropout)[0] + self.shares.log()
        return head + self.directions(vectors) @ self.weight + self.bias
