"""BERT's last layer, worked out for the first token alone, which is all that the classifier reads.

The result is exact. Only one query is needed, so the keys and values of the other tokens are never made: the key's
projection moves to the query's side, and the value's is applied after the weighted sum. A text then costs about as
much as one of its tokens would in the whole layer.
"""

from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.encoders.layers import layer_stack
from fewlabel.runtime.gpu import device_of, mixed_precision
from fewlabel.runtime.sequences import Sequences


def first_token_state(layer: Any, states: Tensor, mask: Tensor, passes: int = 1) -> Tensor:
    """What `layer` gives for the first token: `states` (n, length, width) to (n, passes, width).

    The passes differ in their dropout. None comes before the attention weights, so the passes share those.
    """
    attention, first = layer.attention.self, states[:, 0]
    heads = attention.num_attention_heads
    key_weights = attention.key.weight.unflatten(0, (heads, -1))  # (heads, size, width)
    value_weights = attention.value.weight.unflatten(0, (heads, -1))

    # q . (W x + b) = (W' q) . x + q . b. The last term is the same for every token, so the softmax cancels it.
    query = attention.query(first).unflatten(1, (heads, -1))
    folded_query = torch.einsum("nhs,hsw->nhw", query / query.shape[2] ** 0.5, key_weights)
    scores = folded_query @ states.transpose(1, 2)
    weights = scores.masked_fill(~mask[:, None], -torch.inf).softmax(2)
    weights = attention.dropout(weights[:, None].expand(-1, passes, -1, -1))  # (n, passes, heads, length)

    # The sum of a (W x + b) is W (the sum of a x) + (the sum of a) b. After dropout, the a do not add up to 1.
    mixed = (weights.flatten(1, 2) @ states).unflatten(1, (passes, heads))
    values = torch.einsum("nphw,hsw->nphs", mixed, value_weights)
    values = values + weights.sum(3, keepdim=True) * attention.value.bias.unflatten(0, (heads, -1))

    attended = layer.attention.output(values.flatten(2), first[:, None])
    return layer.output(layer.intermediate(attended), attended)


class FirstTokenTop(nn.Module):
    """The last layer of a model like BERT: cached states to the first token's vector."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.layer = layer_stack(model)[-1]

    def forward(self, texts: Sequences) -> Tensor:
        return self.passes(texts, 1)[:, 0]

    def passes(self, texts: Sequences, count: int) -> Tensor:
        """(n, count, width): each text's vector under `count` draws of the dropout."""
        states, mask = texts.padded(device_of(self))
        with mixed_precision(states.device):
            return first_token_state(self.layer, states, mask, count).to(states.dtype)
