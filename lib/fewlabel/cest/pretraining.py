"""Further masked-language-model training on the unlabelled pool, which the authors do before self-training."""

from itertools import islice
from typing import Any

import torch
import transformers

from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import Descent, mixed_precision, send


def pretrain(model: Any, tokenizer: Any, token_ids: list[torch.Tensor], steps: int, batch_size: int) -> list[float]:
    """Train a `...ForMaskedLM` model in place, with BERT's 15% masking. Returns each step's loss."""
    mask = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.15)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    descent = Descent(model.device, optimizer)
    model.train()
    losses = []
    for rows in islice(batches(len(token_ids), batch_size), steps):
        batch = mask([{"input_ids": token_ids[row].tolist()} for row in rows.tolist()])
        if (batch["labels"] == -100).all():  # by chance nothing was masked, and the loss would be 0 / 0
            continue
        with mixed_precision(model.device):
            loss = model(**{name: send(values, model.device) for name, values in batch.items()}).loss
        descent.step(loss, clip=1.0)
        schedule.step()
        losses.append(loss.detach())
    return [loss.item() for loss in losses]
