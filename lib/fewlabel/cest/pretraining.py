"""Further masked-language-model training on the unlabelled pool, which the authors do before self-training."""

import math
from itertools import islice
from typing import Any

import torch
import transformers
from torch import Tensor

from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import Descent, mixed_precision, send

BLOCKS = 4  # in a batch
RATE = 5e-5


def blocks_of(token_ids: list[Tensor], length: int) -> Tensor:
    """The texts end to end, cut into rows of `length` tokens, so that nothing is padded. A remainder is dropped."""
    tokens = torch.cat(token_ids)
    length = min(length, len(tokens))
    return tokens[: len(tokens) // length * length].view(-1, length)


def pretrain(model: Any, tokenizer: Any, blocks: Tensor, steps: int, epochs: int) -> list[float]:
    """Train a `...ForMaskedLM` model in place, for `steps` or `epochs`, whichever is longer. Returns each step's loss.

    As in the authors' code, 15% of the tokens are masked, and the rate falls to 0 with no warm-up.
    """
    steps = max(steps, epochs * math.ceil(len(blocks) / BLOCKS))
    mask = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.15)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, weight_decay=0, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, steps)
    descent = Descent(model.device, optimizer)
    model.train()
    losses = []
    for rows in islice(batches(len(blocks), BLOCKS), steps):
        batch = mask(blocks[rows].tolist())
        if (batch["labels"] == -100).all():  # by chance nothing was masked, and the loss would be 0 / 0
            continue
        with mixed_precision(model.device):
            loss = model(**{name: send(values, model.device) for name, values in batch.items()}).loss
        descent.add(loss)
        descent.step(clip=1.0)
        schedule.step()
        losses.append(loss.detach())
    return [loss.item() for loss in losses]
