"""Training, scoring and further pre-training of a whole encoder, beside plain transformers with padded batches.

Both sides multiply in bfloat16 where the CPU has it, and otherwise in float32.
"""

from collections.abc import Callable

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.pretraining import Pretraining, pretrain
from fewlabel.cest.settings import Optimiser, Settings
from fewlabel.cest.training import descent_for
from fewlabel.data import sources
from fewlabel.data.splits import fixed_sample
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runtime.cpu import cpu_precision

MAX_TOKENS, BATCH, MLM_STEPS = 128, 32, 2


def text_sample(task: Task, repeat: int) -> tuple[list[str], torch.Tensor]:
    data, size = sources.load(task.dataset), task.settings["texts"]
    rows = fixed_sample(len(data.train), size * (repeat + 1))[-size:]
    return [str(data.train[row]) for row in rows], torch.tensor(data.train_labels[rows])


def _ours(task: Task) -> tuple[Encoder, TextModel]:
    encoder = Encoder(EncoderSettings(task.settings["encoder"], "torch", "all", MAX_TOKENS, "cls", prefix=""))
    return encoder, TextModel(Head(encoder.config.hidden_size, 2, Settings()), encoder.top(), centre=False)


def _theirs(task: Task) -> tuple[torch.nn.Module, Callable[[list[str]], torch.Tensor]]:
    """The model, and a function from texts to its logits. A batch is padded to its longest text."""
    transformers.logging.set_verbosity_error()  # it would say that the head is new
    model = AutoModelForSequenceClassification.from_pretrained(task.settings["encoder"], dtype=torch.float32).train()
    tokenizer = AutoTokenizer.from_pretrained(task.settings["encoder"])
    options = {"padding": True, "truncation": True, "max_length": MAX_TOKENS, "return_tensors": "pt"}

    def logits_of(texts: list[str]) -> torch.Tensor:
        with cpu_precision():
            return model(**tokenizer(texts, **options)).logits.float()

    return model, logits_of


def _warmed_up(call: Timed, task: Task) -> Timed:
    call(task.settings["repeats"])
    return call


def our_step(task: Task) -> Timed:
    encoder, model = _ours(task)
    descent = descent_for(model, 1e-3, 1e-5, 100, Optimiser(head_optimizer="adamw", falling_rate=False))

    def step(repeat: int) -> None:
        texts, labels = text_sample(task, repeat)
        descent.step([{"loss": cross_entropy(model.train()(encoder.tokens(texts))[0], labels)}])

    return _warmed_up(step, task)


def their_step(task: Task) -> Timed:
    model, logits_of = _theirs(task)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)  # as transformers' own trainer has it

    def step(repeat: int) -> None:
        texts, labels = text_sample(task, repeat)
        cross_entropy(logits_of(texts), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return _warmed_up(step, task)


def our_pass(task: Task) -> Timed:
    encoder, model = _ours(task)
    return _warmed_up(lambda repeat: model.read(encoder.tokens(text_sample(task, repeat)[0]), True)[0].numpy(), task)


def their_pass(task: Task) -> Timed:
    _, logits_of = _theirs(task)

    @torch.no_grad()
    def score(repeat: int) -> np.ndarray:
        texts, _ = text_sample(task, repeat)
        return torch.cat([logits_of(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)]).numpy()

    return _warmed_up(score, task)


def our_pretraining(task: Task) -> Timed:
    encoder = Encoder(EncoderSettings(task.settings["encoder"], "torch", "all", MAX_TOKENS, "cls", prefix=""))
    model = encoder.model(AutoModelForMaskedLM)

    def steps(repeat: int) -> None:
        rows = encoder.tokens(text_sample(task, repeat)[0]).items
        pretrain(model, encoder.tokenizer, rows, Pretraining(MLM_STEPS, mlm_batch_tokens=sum(map(len, rows))))

    return _warmed_up(steps, task)


def their_pretraining(task: Task) -> Timed:
    """By our recipe, with no dropout and with frozen word vectors, so that only the computing differs."""
    transformers.logging.set_verbosity_error()
    name, recipe = task.settings["encoder"], Pretraining()
    no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    model = AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32, **no_dropout).train()
    model.get_input_embeddings().requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(name)
    collate = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=recipe.mlm_share)

    def steps(repeat: int) -> None:
        rows = [tokenizer(text, truncation=True, max_length=MAX_TOKENS) for text in text_sample(task, repeat)[0]]
        optimizer = torch.optim.AdamW(model.parameters(), recipe.mlm_lr, weight_decay=0, fused=True)
        for _ in range(MLM_STEPS):
            with cpu_precision():
                loss = model(**collate(rows)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return _warmed_up(steps, task)


PRETRAINING = Work({"fewlabel": our_pretraining, "transformers": their_pretraining})
STEP = Work({"fewlabel": our_step, "transformers": their_step})
SCORING = Work({"fewlabel": our_pass, "transformers": their_pass})  # with dropout on, as in eq. 4
