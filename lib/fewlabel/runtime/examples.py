"""What PyTorch users have (tensors, arrays, lists, tables or a `Dataset`) as rows that the loops can pick from."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset, default_collate

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.gpu import send


@dataclass
class Examples:
    """Some rows of a `Dataset` or a list. They are read only when a batch needs them, so the set may be large."""

    name: str  # of the argument, for errors
    source: Any
    rows: Tensor
    device: torch.device
    dtype: torch.dtype  # of floating-point values

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Tensor) -> "Examples":
        return replace(self, rows=self.rows[places.cpu()])

    def split(self, size: int) -> list["Examples"]:
        return [replace(self, rows=rows) for rows in self.rows.split(size)]

    def load(self) -> Any:
        """The batch as a `DataLoader` would give it. Of an item such as (image, label), only the first part is read."""
        items = [_parts(self.source[row])[0] for row in self.rows.tolist()]
        try:
            is_numbers = isinstance(items[0], list | tuple | np.ndarray)
            batch = as_numbers(items) if is_numbers else default_collate(items)
        except (TypeError, ValueError, RuntimeError) as error:
            raise FewlabelError(
                f"The items of {self.name} must be texts, or tensors of one shape. For pictures, give the Dataset a "
                f"transform such as ToTensor(). ({first_line(error)})"
            ) from error
        return self._sent(batch)

    def _sent(self, batch: Any) -> Any:
        if isinstance(batch, Mapping):
            return {name: self._sent(part) for name, part in batch.items()}
        return send(_checked(self.name, batch, self.dtype), self.device) if isinstance(batch, Tensor) else batch


def _parts(item: Any) -> tuple[Any, ...]:
    """(input,) or (input, label, ...). A list of numbers is one input, and so is a tuple of floats."""
    if isinstance(item, tuple) and not all(isinstance(each, float | np.floating) for each in item):
        return item
    is_pair = isinstance(item, list) and len(item) == 2 and np.shape(item[0]) != np.shape(item[1])
    return tuple(item) if is_pair else (item,)


def _checked(name: str, values: Tensor, dtype: torch.dtype) -> Tensor:
    values = values.detach().to(dtype) if values.is_floating_point() else values
    if not values.isfinite().all():
        raise FewlabelError(f"{name} holds NaN or infinite values.")
    return values


def as_numbers(given: Any) -> Tensor:
    """A tensor, an array, a table or nested lists as a tensor. Anything else raises a TypeError or a ValueError."""
    if isinstance(given, Tensor):
        return given.detach().to_dense()
    if isinstance(given, list | tuple) and given and isinstance(given[0], Tensor):
        return torch.stack([torch.as_tensor(each) for each in given]).detach()
    array = given.toarray() if hasattr(given, "toarray") else np.asarray(given)  # by position, whatever a table's index
    array = np.array(array.tolist()) if array.dtype == object else array
    is_wide = array.dtype.kind == "u" and array.itemsize > 1  # torch can do little with those
    return torch.from_numpy(array.astype(np.int64 if is_wide else array.dtype.newbyteorder("="), order="C"))


def float_type(model: nn.Module | None) -> torch.dtype:
    """The precision in which a model's data is kept. Half precision is too coarse for views and losses."""
    is_double = model is not None and any(each.dtype == torch.float64 for each in model.parameters())
    return torch.float64 if is_double else torch.float32


def loaded(inputs: Any) -> Any:
    """What a network can read."""
    return inputs.load() if isinstance(inputs, Examples) else inputs


def first_two(inputs: Any) -> Any:
    """Of a tensor or of `Examples`, to try a network on."""
    return inputs[torch.arange(min(len(inputs), 2))]


def described(batch: Any) -> str:
    """The type and the shape of its examples."""
    return f"{batch.dtype} {tuple(batch.shape[1:])}" if isinstance(batch, Tensor) else f"type {type(batch).__name__}"


def as_inputs(name: str, given: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """The argument `name` as a tensor or as `Examples`, on the device. Floating-point values get the `dtype`."""
    is_indexed = isinstance(given, Sized) and hasattr(given, "__getitem__") and getattr(given, "ndim", None) != 0
    if not is_indexed or isinstance(given, str | Mapping | IterableDataset):
        hint = " Pass its .dataset." if hasattr(given, "dataset") else ""
        raise FewlabelError(
            f"{name} must be a tensor, an array, a list, or a Dataset that has a length and can be indexed; "
            f"got {type(given).__name__}.{hint}"
        )
    if hasattr(given, "__array__") or hasattr(given, "toarray"):
        try:
            given = as_numbers(given)
        except (TypeError, ValueError) as error:
            if np.ndim(given) != 1:
                raise FewlabelError(f"{name} must hold numbers alone, or be a single column of texts.") from error
            given = list(given)  # a pandas column, by position
    if not len(given):
        raise FewlabelError(f"{name} is empty.")
    if isinstance(given, Tensor):
        return _checked(name, given, dtype).to(device)
    return Examples(name, given, torch.arange(len(given)), device, dtype)


def as_labelled(name: str, given: Any, device: torch.device, dtype: torch.dtype) -> tuple[Any, Tensor]:
    """The inputs and the labels of a pair (inputs, labels), or of a `Dataset` of pairs. The labels are on the CPU."""
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    is_pair = is_pair and (isinstance(given, tuple) or not isinstance(given[0], tuple))  # and no list of two pairs
    inputs = as_inputs(name, given[0] if is_pair else given, device, dtype)
    try:
        labels = as_numbers(given[1] if is_pair else [_parts(given[row])[1] for row in range(len(inputs))]).cpu()
    except (TypeError, ValueError, RuntimeError, LookupError) as error:
        raise FewlabelError(
            f"{name} must be a pair (inputs, labels) or a Dataset of such pairs, with class numbers as the labels."
        ) from error
    if labels.shape not in ((len(inputs),), (len(inputs), 1)):
        raise FewlabelError(f"{name} has {len(inputs):,} inputs, but labels of the shape {tuple(labels.shape)}.")
    if len(odd := labels[(labels < 0) | (labels != labels.long())]):
        raise FewlabelError(f"The labels of {name} must be class numbers from 0 up; got {odd[0].item():g}.")
    return inputs, labels.flatten().long()


def checked_weights(name: str, given: Any, count: int) -> Tensor:
    """A reader's own weights for a pool of `count` examples, as a tensor. An error calls them by their `name`."""
    try:
        weights = as_numbers(given).float()
    except (TypeError, ValueError, RuntimeError) as error:
        raise FewlabelError(f"{name} must be numbers, as a tensor, an array or a list: {first_line(error)}") from error
    if weights.shape != (count,):
        raise FewlabelError(
            f"{name} must hold {count:,} values, one for each unlabelled example; got the shape {tuple(weights.shape)}."
        )
    if len(odd := weights[~(weights.isfinite() & (weights >= 0))]):
        raise FewlabelError(f"{name} must be finite, and none may be negative; got {float(odd[0]):g}.")
    return weights
