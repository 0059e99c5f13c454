"""BERT's layers on a CPU, with no work spent on padding.

All but the attention treats each token alone, so a batch's texts lie end to end as one matrix. Only the attention goes
text by text. In a padded batch of short texts, about half of the tokens would be padding.
"""

from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.encoders.layers import Sequences, layer_stack
from fewlabel.runtime.cpu import Dropout, has_bfloat16


def unpadded_layer(layer: Any, states: Tensor, lengths: list[int], wanted: Tensor | None = None) -> Tensor:
    """One layer on `states` (tokens, width), which hold texts of these `lengths`, one after another.

    If only some tokens' outputs are `wanted`, the others are dropped once they have been attended to.
    """
    attention = layer.attention.self
    queries, keys, values = (
        project(states).unflatten(1, (attention.num_attention_heads, -1)).transpose(0, 1)  # (heads, tokens, size)
        for project in (attention.query, attention.key, attention.value)
    )
    queries = queries / queries.shape[2] ** 0.5
    mixed = []
    for query, key, value in zip(*(each.split(lengths, dim=1) for each in (queries, keys, values)), strict=True):
        weights = attention.dropout((query @ key.transpose(1, 2)).softmax(2))
        mixed.append((weights @ value).transpose(0, 1))
    kept = slice(None) if wanted is None else wanted
    attended = layer.attention.output(torch.cat(mixed).flatten(1)[kept], states[kept])
    return layer.output(layer.intermediate(attended), attended)


def embedded(embeddings: nn.Module, texts: Sequences, pad: int) -> Tensor:
    """Token ids to states (tokens, width). It is one call, since each call's gradient is as large as the vocabulary."""
    input_ids, mask = texts.padded(torch.device("cpu"), pad)
    return embeddings(input_ids=input_ids)[mask]


def through_layers(layers: nn.ModuleList, states: Tensor, lengths: list[int], wanted: Tensor | None = None) -> Tensor:
    """The last layer's output for all tokens, or for those that are `wanted`."""
    with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16()):
        for layer in layers:
            states = unpadded_layer(layer, states, lengths, wanted if layer is layers[-1] else None)
    return states.float()


class UnpaddedTop(nn.Module):
    """The trainable layers of a model like BERT: cached states, or with no `cut` token ids, to pooled vectors."""

    def __init__(self, model: Any, cut: int, pooling: str) -> None:
        super().__init__()
        self.embeddings = None if cut else model.embeddings
        self.layers, self.pooling, self.pad = layer_stack(model)[cut:], pooling, model.config.pad_token_id or 0
        for part in list(self.modules()):
            if isinstance(dropout := getattr(part, "dropout", None), nn.Dropout):
                part.dropout = Dropout(dropout.p).train(dropout.training)

    def forward(self, texts: Sequences) -> Tensor:
        lengths = [len(text) for text in texts.items]
        states = torch.cat(texts.items) if self.embeddings is None else embedded(self.embeddings, texts, self.pad)
        by_text = through_layers(self.layers, states, lengths).split(lengths)
        return torch.stack([text[0] if self.pooling == "cls" else text.mean(0) for text in by_text])
