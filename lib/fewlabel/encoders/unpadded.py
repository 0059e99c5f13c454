"""BERT's layers with little or no work spent on padding, which is half of a padded batch of short texts.

All but the attention treats each token alone, so a batch's tokens form one matrix. On a CPU the texts lie end to end,
and the attention goes text by text. That would be too many small steps for a GPU. There the texts are packed into rows
of equal length, and one masked attention serves them all.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from fewlabel.encoders.layers import layer_stack, pool, tokens_at_once
from fewlabel.runtime.cpu import Dropout, cpu_precision
from fewlabel.runtime.gpu import device_of, is_gpu, mixed_precision, send
from fewlabel.runtime.sequences import Sequences, packing

Attend = Callable[[Any, Tensor], Tensor]  # a layer's self-attention and the states, to its output (tokens, width)


def attend_text_by_text(attention: Any, states: Tensor, lengths: list[int]) -> Tensor:
    """The `states` hold texts of these `lengths`, one after another."""
    queries, keys, values = (
        project(states).unflatten(1, (attention.num_attention_heads, -1)).transpose(0, 1)  # (heads, tokens, size)
        for project in (attention.query, attention.key, attention.value)
    )
    queries = queries / queries.shape[2] ** 0.5
    mixed = []
    for query, key, value in zip(*(each.split(lengths, dim=1) for each in (queries, keys, values)), strict=True):
        weights = attention.dropout((query @ key.transpose(1, 2)).softmax(2))
        mixed.append((weights @ value).transpose(0, 1))
    return torch.cat(mixed).flatten(1)


def attend_in_rows(attention: Any, states: Tensor, attends: Tensor) -> Tensor:
    """The `states` fill the rows of a `Packing`. One matrix product gives the queries, the keys and the values."""
    parts = attention.query, attention.key, attention.value
    projected = linear(states, torch.cat([each.weight for each in parts]), torch.cat([each.bias for each in parts]))
    by_head = projected.view(len(attends), attends.shape[2], 3, attention.num_attention_heads, -1)
    queries, keys, values = (each.transpose(1, 2) for each in by_head.unbind(2))  # (rows, heads, row, size)
    dropped = attention.dropout.p if attention.training else 0.0
    return scaled_dot_product_attention(queries, keys, values, attends, dropped).transpose(1, 2).reshape(states.shape)


def through_layers(layers: Any, states: Tensor, attend: Attend, wanted: Tensor | None = None) -> Tensor:
    """The last layer's output for all `states` (tokens, width), or for those that are `wanted`.

    That layer drops the other tokens once they have been attended to.
    """
    kind = states.dtype
    with mixed_precision(states.device) if is_gpu(states.device) else cpu_precision():
        for layer in layers:
            mixed = attend(layer.attention.self, states)
            if wanted is not None and layer is layers[-1]:
                mixed, states = mixed.index_select(0, wanted), states.index_select(0, wanted)
            attended = layer.attention.output(mixed, states)
            states = layer.output(layer.intermediate(attended), attended)
    return states.to(kind)


def laid_out(padded: Tensor, mask: Tensor, lengths: Tensor) -> tuple[Tensor, Attend, Tensor]:
    """A padded batch as its device likes it: the tokens' states, their attention, and their places (n, longest)."""
    if not is_gpu(padded.device):
        places = (mask.flatten().cumsum(0) - 1).view(mask.shape)
        return padded[mask], partial(attend_text_by_text, lengths=lengths.tolist()), places
    packed = packing(lengths, padded.device)
    states = padded.flatten(0, 1).index_select(0, packed.sources)
    return states, partial(attend_in_rows, attends=packed.attends), packed.slots


def states_of_tokens(model: Any, texts: Sequences, wanted: Tensor) -> Tensor:
    """The last layer's states of the `wanted` tokens, which are numbered through all the texts."""
    input_ids, mask = texts.padded(model.device, model.config.pad_token_id or 0)
    states, attend, places = laid_out(model.base_model.embeddings(input_ids=input_ids), mask, texts.lengths)
    wanted = places.flatten().index_select(0, send(texts.in_padded(wanted), model.device))
    return through_layers(layer_stack(model), states, attend, wanted)


class UnpaddedTop(nn.Module):
    """The trainable layers of a model like BERT: cached states, or with no `cut` token ids, to pooled vectors."""

    packs = True  # so a block of texts should have mixed lengths: the short ones fill the gaps

    def __init__(self, model: Any, cut: int, pooling: str) -> None:
        super().__init__()
        self.embeddings = None if cut else model.embeddings
        self.layers, self.pooling, self.config = layer_stack(model)[cut:], pooling, model.config
        for part in list(self.modules()):
            if isinstance(dropout := getattr(part, "dropout", None), nn.Dropout):
                part.dropout = Dropout(dropout.p).train(dropout.training)

    def texts_at_once(self, texts: Sequences) -> int:
        return int(tokens_at_once(self.config, device_of(self)) / texts.lengths.float().mean())

    def forward(self, texts: Sequences) -> Tensor:
        if self.embeddings is None:
            padded, mask = texts.padded(device_of(self))
        else:  # in one call, since each call's gradient is as large as the vocabulary
            input_ids, mask = texts.padded(device_of(self), self.config.pad_token_id or 0)
            padded = self.embeddings(input_ids=input_ids)
        states, attend, places = laid_out(padded, mask, texts.lengths)
        if not is_gpu(states.device):
            by_text = through_layers(self.layers, states, attend).split(texts.lengths.tolist())
            return torch.stack([text[0] if self.pooling == "cls" else text.mean(0) for text in by_text])
        if self.pooling == "cls":
            return through_layers(self.layers, states, attend, places[:, 0])
        states = through_layers(self.layers, states, attend).index_select(0, places.flatten())
        return pool(states.unflatten(0, places.shape), mask, self.pooling)
