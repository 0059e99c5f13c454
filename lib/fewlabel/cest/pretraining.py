"""Further pre-training: the encoder learns to fill in masked words of the unlabelled pool, before it sees a label."""

import math
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Annotated, Any, Literal

import torch
import transformers
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from fewlabel.encoders.layers import attention_mask, has_berts_layers
from fewlabel.encoders.unpadded import states_of_tokens
from fewlabel.runtime.gpu import mixed_precision, send
from fewlabel.runtime.sequences import Sequences
from fewlabel.settings import Amount, Count, Dropped, Share, settings_part
from fewlabel.training.descent import Descent, Terms
from fewlabel.training.resume import resumable

NOT_MASKED = -100  # the target that transformers gives a token which need not be predicted
STEPS_BETWEEN_SAVES = 25  # a checkpoint of BERT and its optimiser is over a gigabyte


@settings_part
class Pretraining:
    """MLM stands for masked language modelling. The notebook `cest_pretraining` chose the defaults."""

    mlm_steps: Count = 0  # it takes this many steps,
    mlm_epochs: Count = 0  # or this many passes over the pool if that is longer
    mlm_batch_tokens: Annotated[int, Field(ge=8)] = 1536  # a batch is as many rows as fit into this many tokens
    mlm_block: Count = 0  # above 0, whole texts are joined and cut into rows this long. At 0 a row is a text
    mlm_share: Annotated[float, Field(ge=0.01, le=1)] = 0.4  # of the tokens, that must be predicted
    mlm_lr: Amount = 1e-4  # the highest learning rate, from which it falls linearly to 0
    mlm_warmup: Share = 0.05  # the share of the steps over which the rate first rises
    mlm_dropout: Dropped = 0.0
    mlm_word_vectors: bool = False  # whether they are trained too
    mlm_texts: Literal["pool", "all"] = "pool"  # "all" adds the other training texts


def blocks_of(token_ids: list[Tensor], length: int) -> list[Tensor]:
    """The texts end to end, cut into rows of `length` tokens. A remainder is dropped."""
    tokens = torch.cat(token_ids)
    length = min(length, len(tokens))
    return list(tokens[: len(tokens) // length * length].split(length))


def batches_of(rows: list[Tensor], most_tokens: int) -> Iterator[Sequences]:
    """Batches without end, shuffled anew for each pass over the rows. A batch has at least one row."""
    batch: list[Tensor] = []
    tokens = 0
    for place in chain.from_iterable(torch.randperm(len(rows)).tolist() for _ in count()):
        if batch and tokens + len(rows[place]) > most_tokens:
            yield Sequences.of(batch)
            batch, tokens = [], 0
        batch.append(rows[place])
        tokens += len(rows[place])


def masked(batch: Sequences, tokenizer: Any, share: float) -> tuple[Sequences, Tensor]:
    """The batch with a `share` of its words hidden as BERT hides them, and each token's target, rows end to end."""
    tokens = torch.cat(batch.items)[None]
    is_special = torch.isin(tokens, torch.tensor(tokenizer.all_special_ids))
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=share)
    inputs, targets = collator.torch_mask_tokens(tokens, special_tokens_mask=is_special)
    return Sequences.joined(inputs[0], batch.lengths), targets[0]


def masked_loss(model: Any, inputs: Sequences, targets: Tensor) -> Tensor:
    """The mean cross-entropy of the hidden words. A model like BERT scores the vocabulary at their positions alone."""
    device, hidden = model.device, (targets != NOT_MASKED).nonzero()[:, 0]
    with mixed_precision(device):
        if has_berts_layers(model) and device.type != "mps":  # whose fused attention has no dropout
            head = model.cls if model.config.model_type == "bert" else model.lm_head
            logits = head(states_of_tokens(model, inputs, hidden))
        else:
            input_ids, mask = inputs.padded(device, model.config.pad_token_id or 0)
            logits = model(input_ids=input_ids, attention_mask=attention_mask(model, mask)).logits
            logits = logits.flatten(0, 1)[send(inputs.in_padded(hidden), device)]
    return cross_entropy(logits.to(model.dtype), send(targets[hidden], device))


def pretrain(
    model: Any, tokenizer: Any, rows: list[Tensor], settings: Pretraining, title: str = ""
) -> tuple[list[float], int]:
    """Train a `...ForMaskedLM` model in place on rows of token ids. Returns each step's loss, and the tokens read.

    A `title` shows a progress bar.
    """
    steps_a_pass = math.ceil(sum(map(len, rows)) / settings.mlm_batch_tokens)
    steps = max(settings.mlm_steps, settings.mlm_epochs * steps_a_pass)
    batches = list(islice(batches_of(rows, settings.mlm_batch_tokens), steps))

    model.train().get_input_embeddings().requires_grad_(settings.mlm_word_vectors)
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = settings.mlm_dropout
    if model.device.type == "mps":  # its fused attention has no dropout
        model.set_attn_implementation("eager")
    optimizer = torch.optim.AdamW(model.parameters(), lr=settings.mlm_lr, weight_decay=0, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, round(settings.mlm_warmup * steps), steps)
    descent = Descent(model.device, [optimizer], [schedule], clip=1.0, rates="mlm_lr")

    def hidden_in(part: list[Sequences]) -> Iterator[tuple[Sequences, Tensor]]:
        for batch in part:
            inputs, targets = masked(batch, tokenizer, settings.mlm_share)
            if (targets != NOT_MASKED).any():  # otherwise the loss would be 0 / 0
                yield inputs, targets
            bar.update()

    def loss_of(batch: tuple[Sequences, Tensor]) -> list[Terms]:
        return [{"loss": masked_loss(model, *batch)}]

    losses: list[float] = []
    with tqdm(total=steps, desc=title, unit="step", disable=not title, delay=1) as bar:
        for start in resumable(range(0, steps, STEPS_BETWEEN_SAVES), model, descent, losses):
            bar.update(start - bar.n)
            found = descent.run(hidden_in(batches[start : start + STEPS_BETWEEN_SAVES]), loss_of)
            losses += found["loss"].tolist() if found else []
    return losses, sum(len(batch.values) for batch in batches)
