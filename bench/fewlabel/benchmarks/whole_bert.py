"""A training step and a scoring pass of a whole encoder, beside plain transformers with padded batches."""

from collections.abc import Callable

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import optimisers
from fewlabel.data import sources
from fewlabel.data.splits import fixed_sample
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runtime.gpu import Descent

MAX_TOKENS, BATCH = 128, 32


def _sample(task: Task, repeat: int) -> tuple[list[str], torch.Tensor]:
    data, size = sources.load(task.dataset), task.settings["texts"]
    rows = fixed_sample(len(data.train), size * (repeat + 1))[-size:]
    return [str(data.train[row]) for row in rows], torch.tensor(data.train_labels[rows])


def _ours(task: Task) -> tuple[Encoder, TextModel]:
    encoder = Encoder(EncoderSettings(task.settings["encoder"], "torch", "all", MAX_TOKENS, "cls", prefix=""))
    return encoder, TextModel(Head(encoder.config.hidden_size, 2, Settings()), encoder.top())


def _theirs(task: Task) -> tuple[torch.nn.Module, Callable[[list[str]], torch.Tensor]]:
    """The model, and a function from texts to its logits. A batch is padded to its longest text."""
    transformers.logging.set_verbosity_error()  # it would say that the head is new
    model = AutoModelForSequenceClassification.from_pretrained(task.settings["encoder"], dtype=torch.float32).train()
    tokenizer = AutoTokenizer.from_pretrained(task.settings["encoder"])
    options = {"padding": True, "truncation": True, "max_length": MAX_TOKENS, "return_tensors": "pt"}
    return model, lambda texts: model(**tokenizer(texts, **options)).logits


def _warmed_up(call: Timed, task: Task) -> Timed:
    call(task.settings["repeats"])
    return call


def our_step(task: Task) -> Timed:
    encoder, model = _ours(task)
    descent = Descent(model.device, *optimisers(model, 1e-3, 100, Settings(head_optimizer="adamw"))[0])

    def step(repeat: int) -> None:
        texts, labels = _sample(task, repeat)
        descent.add(cross_entropy(model.train()(encoder.tokens(texts))[0], labels))
        descent.step()

    return _warmed_up(step, task)


def their_step(task: Task) -> Timed:
    model, logits_of = _theirs(task)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)  # as transformers' own trainer has it

    def step(repeat: int) -> None:
        texts, labels = _sample(task, repeat)
        cross_entropy(logits_of(texts), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return _warmed_up(step, task)


def our_pass(task: Task) -> Timed:
    encoder, model = _ours(task)
    return _warmed_up(lambda repeat: model.read(encoder.tokens(_sample(task, repeat)[0]), True)[0].numpy(), task)


def their_pass(task: Task) -> Timed:
    _, logits_of = _theirs(task)

    @torch.no_grad()
    def score(repeat: int) -> np.ndarray:
        texts, _ = _sample(task, repeat)
        return torch.cat([logits_of(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)]).numpy()

    return _warmed_up(score, task)


STEP = Work({"fewlabel": our_step, "transformers": their_step})
SCORING = Work({"fewlabel": our_pass, "transformers": their_pass})  # with dropout on, as in eq. 4
