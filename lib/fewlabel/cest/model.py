"""The classifier: the trainable top of an encoder, if it has one, and a small head."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from fewlabel.cest.settings import Settings
from fewlabel.runtime.batching import in_blocks
from fewlabel.runtime.cpu import Dropout
from fewlabel.runtime.examples import Examples, loaded
from fewlabel.runtime.gpu import device_of, is_gpu, send
from fewlabel.runtime.sequences import Sequences

CENTRED_ON = 500  # texts of the pool


class Inputs(Protocol):
    """Rows that the model reads: vectors (n, width), or the `Sequences` or `Examples` that its `body` takes."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: Tensor, /) -> Self: ...


class Labelled(NamedTuple):
    inputs: Inputs
    labels: Tensor


class Centre(nn.Module):
    """Subtracts the pool's mean vector and scales to a mean square of 1.

    A sentence encoder's vectors crowd into a narrow cone; most of their length says nothing about the text.
    """

    mean: Tensor

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)

    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors - self.mean, dim=-1) * len(self.mean) ** 0.5


class Head(nn.Module):
    """Two linear layers: vectors of some `width` to the features h, and h to the logits of so many `classes`.

    The `settings` give the width of h and the dropout.
    """

    def __init__(self, width: int, classes: int, settings: Settings) -> None:
        super().__init__()
        self.classes, sizes = classes, settings.network
        self.features = nn.Sequential(Dropout(sizes.input_dropout), nn.Linear(width, sizes.hidden))
        self.classifier = nn.Sequential(Dropout(sizes.hidden_dropout), nn.Linear(sizes.hidden, classes))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        h = self.features(vectors)
        return self.classifier(h), h


class TextModel(nn.Module):
    """Inputs to (logits, h): the `body` gives vectors, and the `head` reads them. With no body, inputs are vectors.

    Give `centre=False` only if the vectors already have a mean of 0 and a mean square of 1, as the defaults expect.
    """

    def __init__(self, head: Head, body: nn.Module | None = None, centre: bool = True) -> None:
        super().__init__()
        self.head, self.body = head, body
        self.centre = Centre(torch.zeros_like(head.features[1].get_parameter("weight")[0])) if centre else nn.Identity()

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return self.head(self.centre(self._encoded(inputs)))

    def _encoded(self, inputs: Inputs) -> Tensor:
        vectors = loaded(inputs) if self.body is None else self.body(loaded(inputs))
        return send(vectors, self.device).to(next(self.head.parameters()).dtype)

    @torch.no_grad()
    def centre_on(self, pool: Inputs) -> None:
        """Find the centre from a sample of the pool, unless the model has one already or wants none."""
        if isinstance(self.centre, Centre) and not self.centre.mean.any() and len(pool):
            rows = torch.randperm(len(pool), generator=torch.Generator().manual_seed(0))[:CENTRED_ON].sort().values
            (vectors,) = self.eval()._in_blocks(lambda block: (self._encoded(block),), pool[rows])
            self.centre.mean = vectors.mean(0)

    @property
    def device(self) -> torch.device:
        return device_of(self.head)

    def texts_in_a_pass(self, inputs: Inputs) -> int | None:
        """How many texts fit into a GPU at once, if the body can tell. A CPU takes each batch alone."""
        at_once = getattr(self.body, "texts_at_once", None)
        return max(at_once(inputs), 1) if at_once and is_gpu(self.device) else None

    def _in_blocks(self, function: Callable[[Any], tuple[Tensor, ...]], inputs: Inputs) -> list[Tensor]:
        """A body that works out the first token alone has little to do for each text, and so takes more at once."""
        on_gpu = is_gpu(self.device)
        if not isinstance(inputs, Sequences | Examples):
            return in_blocks(function, inputs, 16_384 if on_gpu else 256)
        texts = self.texts_in_a_pass(inputs) or (128 if on_gpu or hasattr(self.body, "passes") else 32)
        return in_blocks(function, inputs, texts, by_length=not (on_gpu and hasattr(self.body, "packs")))

    @torch.no_grad()
    def vectors(self, inputs: Inputs) -> Tensor:
        """What the head reads, on the CPU, with dropout off."""
        return self.eval()._in_blocks(lambda block: (self.centre(self._encoded(block)),), inputs)[0].cpu()

    @torch.no_grad()
    def outputs(self, inputs: Inputs, dropout: bool = False) -> list[Tensor]:
        """Logits (n, C) and h (n, hidden) of any number of inputs, on the model's device. A GPU is not waited for."""
        return self._in_blocks(self.train(dropout), inputs)

    def read(self, inputs: Inputs, dropout: bool = False) -> tuple[Tensor, Tensor]:
        """The same, on the CPU."""
        logits, h = self.outputs(inputs, dropout)
        return logits.cpu(), h.cpu()

    @torch.no_grad()
    def read_often(self, inputs: Inputs, passes: int) -> Tensor:
        """Logits (passes, n, C) on the CPU, each pass with its own dropout. A body's method `passes` shares work."""
        if shared := getattr(self.body, "passes", None):
            self.train()
            logits, _ = self._in_blocks(lambda block: self.head(self.centre(shared(block, passes))), inputs)
            return logits.transpose(0, 1).cpu()
        return torch.stack([self.outputs(inputs, dropout=True)[0] for _ in range(passes)]).cpu()
