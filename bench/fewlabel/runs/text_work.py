"""What a text run has to compute, as steps that can be timed on made-up texts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import torch
import transformers

from fewlabel.cest.model import Head, Inputs, Labelled, TextModel
from fewlabel.cest.pretraining import Pretraining, pretrain
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import steps_in, train_teacher
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES, is_here
from fewlabel.encoders.encoder import Encoder, opened
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runs import text_data
from fewlabel.runs.text_settings import TextSpec
from fewlabel.runtime.gpu import resident
from fewlabel.runtime.sequences import Sequences
from fewlabel.sweep.run import Run
from fewlabel.sweep.timing import Work

LENGTH = 64  # tokens in a made-up text
GPU_STEPS = 5  # in one timing, since a GPU works on while Python prepares the next step


def _length(encoder: Encoder) -> int:
    return min(LENGTH, encoder.settings.max_tokens, encoder.most_tokens)


def _token_ids(encoder: Encoder, texts: int) -> Sequences:
    return encoder.tokens(["the " * LENGTH], LENGTH)[torch.zeros(texts, dtype=torch.long)]


@dataclass(frozen=True)
class ModelSteps:
    """Steps of training, or passes of scoring. The size is in texts of `LENGTH` tokens."""

    encoder: EncoderSettings
    trains: bool

    def __call__(self, device: torch.device) -> Callable[[int], int]:
        encoder, steps = opened(self.encoder), 1 if device.type == "cpu" else GPU_STEPS
        width, length = encoder.config.hidden_size, _length(encoder)
        model = TextModel(Head(width, 2, Settings()), encoder.top(), centre=False).to(device)

        def step(texts: int) -> int:
            inputs: Inputs = _token_ids(encoder, texts) if not encoder.cut else torch.randn(texts, width)
            if 0 < encoder.cut < encoder.depth:
                inputs = Sequences.of([torch.randn(length, width)])[torch.zeros(texts, dtype=torch.long)]
            inputs = resident(inputs, device)
            if not self.trains:
                return len(model.read_often(inputs, steps))
            more = steps * (1 if encoder.cut == 0 else 5)  # so that making the optimiser counts for little
            settings = Settings(teacher_steps=more, teacher_epochs=0, batch_size=max(texts, 2), teacher_lr=0)
            return int(train_teacher(model, Labelled(inputs, torch.arange(texts) % 2), settings)["steps"])

        return step


@dataclass(frozen=True)
class Encoding:
    """The frozen layers. The size is in texts of `LENGTH` tokens."""

    encoder: EncoderSettings

    def __call__(self, device: torch.device) -> Callable[[int], int]:
        encoder = Encoder(self.encoder)

        def step(texts: int) -> int:
            encoder.states(["the " * LENGTH] * texts, cache=False)
            return 1

        return step


@dataclass(frozen=True)
class PretrainingSteps:
    """The size is in texts of `LENGTH` tokens."""

    encoder: str
    settings: Pretraining

    def __call__(self, device: torch.device) -> Callable[[int], int]:
        encoder = opened(EncoderSettings(self.encoder, "torch", pooling="mean", prefix=""))
        model = encoder.model(transformers.AutoModelForMaskedLM).to(device)

        def step(texts: int) -> int:
            rows, steps = _token_ids(encoder, texts).items, 1 if device.type == "cpu" else GPU_STEPS
            short = replace(self.settings, mlm_steps=steps, mlm_epochs=0, mlm_batch_tokens=max(sum(map(len, rows)), 8))
            pretrain(model, encoder.tokenizer, rows, short)
            return steps

        return step


@cache
def _sizes(dataset: str, whole: bool, fingerprint: str, encoder: str) -> tuple[int, int, torch.Tensor]:
    """How many training and test texts there are, and some texts' lengths. A set that is not here has rough ones."""
    source = SOURCES[dataset]
    if not is_here(dataset):
        size = source.size if whole else source.sample or source.size
        return size, size // 5, torch.tensor([float(source.tokens)])
    data, reader = sources.load(dataset, whole), opened(EncoderSettings(encoder, "torch", pooling="mean", prefix=""))
    tokens = reader.tokenizer(list(data.train[:: len(data.train) // 200 + 1]), verbose=False)["input_ids"]
    return len(data.train), len(data.test), torch.tensor([float(len(each)) for each in tokens])


def shared_work(run: Run[TextSpec]) -> list[Work]:
    """The encoding and the further pre-training that the cache lacks."""
    setup, encoder, found = run.spec.setup, run.spec.encoder, []
    for own in text_data.unmixed(run):
        train, test, tokens = _sizes(own.dataset, own.whole, own.fingerprint, encoder.encoder)
        pool, read = min(setup.pool_size or train, train), float(tokens.clamp(max=encoder.max_tokens).mean())
        for part in text_data.parts_of(own) if encoder.trainable_layers != "all" else []:
            texts = min(setup.test_size or test, test) if part in ("test", "held_out") else pool
            steps = texts * read / min(LENGTH, encoder.max_tokens) / 16
            found.append(Work("encoding", Encoding(encoder), steps, 16, text_data.part_key(own, part)))
        if length := run.spec.pretraining:
            in_all = (train if length.mlm_texts == "all" else pool) * (
                float(tokens.mean()) if length.mlm_block else read
            )
            steps = max(length.mlm_steps, length.mlm_epochs * math.ceil(in_all / length.mlm_batch_tokens))
            probe, size = PretrainingSteps(encoder.encoder, length), length.mlm_batch_tokens / LENGTH
            in_a_worker = encoder.trainable_layers == "all"
            found.append(Work("further pre-training", probe, steps, size, text_data.pretraining_key(own), in_a_worker))
    return [work for work in found if not text_data.is_cached(work.shared)]


def _counts(spec: TextSpec, classes: int, pool: int, test: int) -> tuple[float, float]:
    """The batches that a run trains on, and the texts that it scores. A run that may stop early stops at once."""
    setup, loop = spec.setup, spec.loop
    labelled = pool if setup.labels_per_class is None else classes * setup.labels_per_class
    validation, checks = classes * setup.validation_per_class, loop.stopping and loop.stopping.checks
    if spec.uda:
        steps, ratio = spec.uda.rounds * spec.uda.steps_per_round, spec.uda.unlabelled_ratio
        return steps * (1 + ratio), steps * ratio * loop.batch_size + spec.uda.rounds * (validation + test)

    def one_model(steps: int, texts: int, first_check: int) -> tuple[float, float]:
        if checks and checks.patience:
            steps = min(steps, first_check + checks.check_every * (checks.patience + 1))
        batches = steps * (math.ceil(texts / loop.batch_size) if loop.step_per_pass else 1)
        return batches, validation * (2 + (steps / checks.check_every if checks else 0)) + test

    steps = max(loop.teacher_steps, steps_in(loop.teacher_epochs, labelled, loop.optimiser))
    batches, scored = one_model(steps, labelled, loop.first_check)
    if loop.selection and loop.student:
        candidates, passes = min(loop.scored, pool), loop.selection.passes or 0
        chosen = math.ceil(loop.selected_share * candidates)
        more_batches, more_scored = one_model(steps_in(loop.student_epochs, chosen, loop.optimiser), chosen, 0)
        iterations = min(loop.iterations, loop.iteration_patience + 1 if loop.iteration_patience else math.inf)
        batches += iterations * more_batches * (2 if loop.labelled_weight else 1)
        scored += iterations * (more_scored + candidates * (1 + passes))
    return batches, scored


def work(run: Run[TextSpec], seeds: int = 1) -> list[Work]:
    """Nothing can be said of a reader's own loop."""
    spec, encoder = run.spec, run.spec.encoder
    if "train" in run.functions:
        return shared_work(run)
    train, test, tokens = _sizes(run.dataset, run.whole, run.fingerprint, encoder.encoder)
    pool = min(spec.setup.pool_size or train, train)
    test = pool if spec.setup.scored_on == "pool" else min(spec.setup.test_size or test, test)
    batches, scored = _counts(spec, SOURCES[run.dataset].classes, pool, test) if spec.loop else (0, test)
    # What a text costs, in made-up texts. Its length hardly counts if it is padded, pooled or read at one token.
    costs_alike = encoder.pooling == "padded_mean" or encoder.trainable_layers == 0
    costs_alike |= (encoder.trainable_layers, encoder.pooling) == (1, "cls")
    a_text = 1 if costs_alike else float(tokens.clamp(max=encoder.max_tokens).mean()) / min(LENGTH, encoder.max_tokens)
    scoring = Work("training", ModelSteps(encoder, trains=False), scored * a_text / 256, 256)
    training = [Work("training", ModelSteps(encoder, True), batches, a_text * spec.loop.batch_size)] if batches else []
    return [*shared_work(run), scoring, *training]
