"""Texts of uneven length in one tensor, and the two ways to lay a batch of them out for a GPU."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from fewlabel.runtime.gpu import send

ROW_STEP = 32  # the length of a packed row is a multiple of this, so that batches have only a few shapes


@dataclass(frozen=True)
class Sequences:
    """Token ids or states of some texts, indexed like a tensor.

    Picking rows copies no token. The `values` may lie on a GPU, while the host keeps the starts and the lengths. So the
    host knows the shape of every batch, and never has to ask the GPU.
    """

    values: Tensor  # (tokens,) or (tokens, width), one text after another
    starts: Tensor  # (n,), in `values`
    lengths: Tensor  # (n,)

    @classmethod
    def joined(cls, values: Tensor, lengths: Tensor) -> "Sequences":
        return cls(values, lengths.cumsum(0) - lengths, lengths)

    @classmethod
    def of(cls, items: Sequence[Tensor]) -> "Sequences":
        return cls.joined(torch.cat(list(items)), torch.tensor([len(item) for item in items]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Tensor) -> "Sequences":
        rows = rows.cpu()
        return Sequences(self.values, self.starts[rows], self.lengths[rows])

    def to(self, device: torch.device) -> "Sequences":
        return replace(self, values=self.values.to(device))

    @property
    def items(self) -> list[Tensor]:
        """Each text's own tensor."""
        ends = (self.starts + self.lengths).tolist()
        return [self.values[start:end] for start, end in zip(self.starts.tolist(), ends, strict=True)]

    def in_padded(self, tokens: Tensor) -> Tensor:
        """The places, in the flattened padded batch, of some tokens that are numbered through all the texts."""
        return (torch.arange(int(self.lengths.max())) < self.lengths[:, None]).flatten().nonzero()[tokens, 0]

    def padded(self, device: torch.device, fill: int | None = None, length: int = 0) -> tuple[Tensor, Tensor]:
        """The texts as one tensor, as long as the longest or as `length`, and the mask of real tokens.

        With no `fill`, the padding repeats a real token.
        """
        longest = max(int(self.lengths.max()), length)
        places, mask = _places(self.starts, self.lengths, longest, self.values.device)
        values = self.values.index_select(0, places.flatten()).unflatten(0, places.shape)
        return send(values if fill is None else values.masked_fill(~mask, fill), device), send(mask, device)


def _places(starts: Tensor, lengths: Tensor, longest: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each token of each text lies, (n, longest), and which of those tokens are real."""
    starts, lengths = send(torch.stack([starts, lengths]), device)[:, :, None]
    steps = torch.arange(longest, device=device)
    mask = steps < lengths
    return starts + steps * mask, mask


def fill_rows(lengths: list[int], row: int) -> tuple[list[int], int]:
    """Lay texts into rows of `row` slots: each row takes the longest text that still fits, until none does.

    Returns each text's first slot, counted through all rows, and the number of rows.
    """
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    firsts, rows = [0] * len(lengths), 0
    while waiting:
        used = 0
        while fitting := bisect_right(waiting, row - used, key=lengths.__getitem__):
            text = waiting.pop(fitting - 1)
            firsts[text] = rows * row + used
            used += lengths[text]
        rows += 1
    return firsts, rows


class Packing(NamedTuple):
    """Rows of equal length, each of which holds several texts. Few of their slots are padding."""

    sources: Tensor  # (slots,): the place of each slot's token in the flattened padded batch
    slots: Tensor  # (n, longest): the slot of each token of the padded batch
    attends: Tensor  # (rows, 1, row, row): a token attends to its own text alone, and padding to padding


def packing(lengths: Tensor, device: torch.device) -> Packing:
    """The host chooses the rows, and the device works out everything that has an entry for each token."""
    longest = int(lengths.max())
    row = -(-longest // ROW_STEP) * ROW_STEP
    firsts, rows = fill_rows(lengths.tolist(), row)
    slots, mask = _places(torch.tensor(firsts), lengths, longest, device)
    sources = torch.full((rows * row + 1,), -1, device=device)  # the last entry takes the padding, and is dropped
    targets = slots.masked_fill(~mask, rows * row).flatten()
    sources = sources.scatter(0, targets, torch.arange(len(targets), device=device))[:-1]
    owners = (sources // longest).view(rows, 1, row)
    return Packing(sources.clamp(min=0), slots, owners[..., :, None] == owners[..., None, :])
