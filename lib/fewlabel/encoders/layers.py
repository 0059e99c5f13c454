"""Cutting a transformer between two of its layers, whatever its architecture."""

from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.errors import FewlabelError
from fewlabel.runtime.gpu import memory_of, mixed_precision
from fewlabel.runtime.sequences import Sequences

TAKE_A_READY_MASK = ("bert", "roberta", "xlm-roberta", "distilbert")
LAYERS_LIKE_BERTS = ("bert", "roberta", "xlm-roberta")


def tokens_at_once(config: Any, device: torch.device) -> float:
    """How many tokens one pass may hold on a GPU. For BERT-base that is 17,000 on a card of 16 GB.

    In mixed precision, training keeps about 40 bytes for each token, layer and dimension. That may fill two fifths of
    the memory, which leaves room for the weights, their optimiser and their best checkpoints.
    """
    return memory_of(device) / (100 * config.hidden_size * config.num_hidden_layers)


def pool(states: Tensor, mask: Tensor, pooling: str) -> Tensor:
    """One vector a text from `states` (n, length, width): the first token's, or a mean over the tokens."""
    if pooling == "cls":
        return states[:, 0]
    if pooling == "padded_mean":
        return states.mean(1)
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def has_berts_layers(model: Any) -> bool:
    """Attention to all tokens, with no term for their relative positions."""
    positions = getattr(model.config, "position_embedding_type", "absolute")
    return model.config.model_type in LAYERS_LIKE_BERTS and positions == "absolute" and not model.config.is_decoder


def attention_mask(model: Any, mask: Tensor) -> Tensor:
    """The mask for a model's attention. Left to make its own, a model reads the mask back, and so stalls a GPU."""
    fused = model.config.model_type in TAKE_A_READY_MASK and model.config._attn_implementation == "sdpa"
    return mask[:, None, None, :] if fused and mask.device.type != "cpu" else mask.long()


def layer_stack(model: Any) -> nn.ModuleList:
    """The list that holds a model's transformer layers."""
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == model.config.num_hidden_layers:
            return module
    raise FewlabelError(
        f"A {model.config.model_type} model has no separate layers to cut between. Set trainable_layers to 0 or 'all'."
    )


class Bottom(nn.Module):
    """The frozen part: token ids (n, length) to the states that enter layer `cut`.

    With `inner`, each state has a second half: the token's state three quarters of the way up to the cut.
    """

    def __init__(self, model: Any, cut: int, inner: bool = False) -> None:
        super().__init__()
        self.model, self.cut, self.inner = model.eval(), cut, inner

    def forward(self, input_ids: Tensor, mask: Tensor | None = None) -> Tensor:
        inputs = {"input_ids": input_ids, "attention_mask": None if mask is None else attention_mask(self.model, mask)}
        whole = self.cut == self.model.config.num_hidden_layers
        outputs = self.model(**inputs, output_hidden_states=self.inner or not whole)
        states = outputs.last_hidden_state if whole else outputs.hidden_states[self.cut]
        return torch.cat([states, outputs.hidden_states[3 * self.cut // 4]], -1) if self.inner else states

    def together(self, texts: Sequences) -> list[Tensor]:
        """Each text's states (length, width) on the CPU, from one padded batch, which is how a GPU likes them."""
        input_ids, mask = texts.padded(self.model.device, self.model.config.pad_token_id or 0)
        with mixed_precision(mask.device):
            states = self(input_ids, mask).float().cpu()
        return [each[: len(ids)] for each, ids in zip(states, texts.items, strict=True)]


class Top(nn.Module):
    """The trainable part: `Sequences` to pooled vectors. It takes `model` over, and drops its layers below `cut`.

    The model still builds its own masks and position terms, from blank token ids. A hook then swaps the cached
    states in at the first layer that is left, so nothing here depends on the architecture.
    """

    def __init__(self, model: Any, cut: int, pooling: str, length: int = 0) -> None:
        super().__init__()
        self.model, self.cut, self.pooling, self.length = model, cut, pooling, length
        self.states: Tensor | None = None
        if cut:
            layers = layer_stack(model)
            del layers[:cut]
            model.get_input_embeddings().requires_grad_(False)
            self.first_layer: list[Any] = [layers[0]]  # in a list, so that its weights are not counted twice
            layers[0].register_forward_pre_hook(self._swap_in_states, with_kwargs=True)

    def _swap_in_states(self, _: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        if args:
            return (self.states, *args[1:]), kwargs
        return args, {**kwargs, "hidden_states" if "hidden_states" in kwargs else "x": self.states}

    def texts_at_once(self, texts: Sequences) -> int:
        longest = max(int(texts.lengths.max()), self.length)
        return int(tokens_at_once(self.model.config, self.model.device) / longest)

    def forward(self, texts: Sequences) -> Tensor:
        if self.cut:
            self.states, mask = texts.padded(self.model.device)
            input_ids = torch.zeros_like(mask, dtype=torch.long)
        else:
            input_ids, mask = texts.padded(self.model.device, self.model.config.pad_token_id or 0, self.length)
        with mixed_precision(mask.device):
            states = self.model(input_ids=input_ids, attention_mask=attention_mask(self.model, mask)).last_hidden_state
        self.states = None
        return pool(states.to(self.model.dtype), mask, self.pooling)
