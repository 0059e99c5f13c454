"""What PyTorch users have (tensors, arrays, lists or a `Dataset`) as rows that the loops can pick from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, default_collate

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.gpu import send


class Examples:
    """Some rows of a `Dataset` or a list. They are read only when a batch needs them, so the set may be large."""

    def __init__(self, source: Any, device: torch.device, rows: Tensor | None = None) -> None:
        self.source, self.device = source, device
        self.rows = torch.arange(len(source)) if rows is None else rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Tensor) -> "Examples":
        return Examples(self.source, self.device, self.rows[places.cpu()])

    def split(self, size: int) -> list["Examples"]:
        return [Examples(self.source, self.device, rows) for rows in self.rows.split(size)]

    def load(self) -> Any:
        """The batch as a `DataLoader` would give it. Of an item such as (image, label), only the first part is read."""
        items = [self.source[row] for row in self.rows.tolist()]
        return _sent(default_collate([item[0] if isinstance(item, tuple) else item for item in items]), self.device)


def _sent(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, Mapping):
        return {name: _sent(part, device) for name, part in batch.items()}
    return send(batch, device) if isinstance(batch, Tensor) else batch


def loaded(inputs: Any) -> Any:
    """What a network can read."""
    return inputs.load() if isinstance(inputs, Examples) else inputs


def first_two(inputs: Any) -> Any:
    """Of a tensor or of `Examples`, to try a network on."""
    return inputs[torch.arange(min(len(inputs), 2))]


def as_inputs(name: str, given: Any, device: torch.device) -> Any:
    """The argument `name` as a tensor or as `Examples`, on the device."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "fiub":
        given = torch.as_tensor(given.copy(), dtype=torch.get_default_dtype() if given.dtype.kind == "f" else None)
    if isinstance(given, str | Mapping | IterableDataset) or not hasattr(given, "__getitem__"):
        raise FewlabelError(
            f"{name} must be a tensor, an array, a list, or a Dataset that can be indexed; got {type(given).__name__}."
        )
    if not len(given):
        raise FewlabelError(f"{name} is empty.")
    if isinstance(given, Tensor):
        if not given.isfinite().all():
            raise FewlabelError(f"{name} holds NaN or infinite values.")
        return given.detach().to(device)
    examples = Examples(given.tolist() if hasattr(given, "tolist") else given, device)  # a pandas column, by position
    try:
        first_two(examples).load()
    except (TypeError, RuntimeError) as error:
        raise FewlabelError(
            f"The items of {name} must be texts, or tensors of one shape. For pictures, give the Dataset a transform "
            f"such as ToTensor(). ({first_line(error)})"
        ) from error
    return examples


def as_labelled(name: str, given: Any, device: torch.device) -> tuple[Any, Tensor]:
    """The inputs and the labels of a pair (inputs, labels), or of a `Dataset` of pairs. The labels are on the CPU."""
    is_pair = isinstance(given, tuple) and len(given) == 2
    inputs = as_inputs(name, given[0] if is_pair else given, device)
    try:
        items = () if is_pair else (given[row] for row in range(len(given)))
        labels = given[1] if is_pair else [item[1] if isinstance(item, tuple) else None for item in items]
        labels = torch.as_tensor(labels if isinstance(labels, Tensor) else list(labels)).cpu()
    except (TypeError, ValueError, RuntimeError, IndexError) as error:
        raise FewlabelError(
            f"{name} must be a pair (inputs, labels) or a Dataset of such pairs, with class numbers as the labels."
        ) from error
    if labels.shape != (len(inputs),):
        raise FewlabelError(f"{name} has {len(inputs):,} inputs, but labels of the shape {tuple(labels.shape)}.")
    if len(odd := labels[(labels < 0) | (labels != labels.long())]):
        raise FewlabelError(f"The labels of {name} must be class numbers from 0 up; got {odd[0].item():g}.")
    return inputs, labels.long()
