"""The time of training and of scoring on a GPU, beside plain PyTorch. A machine with no GPU times its CPU instead.

Each side returns the number of steps that it took, over all of its seeds. For scoring it returns the operations
that the real tokens need.
"""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from fewlabel.benchmarks.measure import Task, Timed, Work, side_by_side
from fewlabel.benchmarks.whole_bert import text_sample
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import train_teacher
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runs import image
from fewlabel.runs.image_settings import ImageSpec
from fewlabel.runtime.batching import batches
from fewlabel.runtime.cpu import cpu_precision
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.gpu import is_gpu, mixed_precision, resident
from fewlabel.study.study import Study
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Kind, Outcome, Run
from fewlabel.sweep.schedule import sweep
from fewlabel.training.views import strong_view, weak_view

BATCH, WARM_UP_STEPS = 32, 10


def _encoder(task: Task) -> Encoder:
    return Encoder(EncoderSettings(task.settings["encoder"], "torch", "all", task.settings["max_tokens"], "mean", ""))


def _our_model(task: Task) -> tuple[TextModel, Labelled]:
    encoder, (texts, labels), device = _encoder(task), text_sample(task, 0), pick_device()
    model = TextModel(Head(encoder.config.hidden_size, 2, Settings()), encoder.top(), centre=False).to(device)
    return model, Labelled(resident(encoder.tokens(texts), device), labels)


def our_text_steps(task: Task) -> Timed:
    (model, labelled), adamw = _our_model(task), {"head_optimizer": "adamw", "teacher_lr": 1e-3}
    settings = Settings(teacher_steps=task.settings["steps"], teacher_epochs=0, batch_size=BATCH, **adamw)
    train_teacher(model, labelled, settings)
    return lambda repeat: train_teacher(model, labelled, settings)["steps"]


def _plain_model(task: Task) -> tuple[Any, Callable[[Tensor], Tensor], Tensor]:
    """The model, a function from rows to logits, and the labels.

    It has what transformers' own trainer would use: the same mixed precision as ours, and texts tokenised once.
    """
    transformers.logging.set_verbosity_error()  # it would say that the head is new
    name, (texts, labels), device = task.settings["encoder"], text_sample(task, 0), pick_device()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(texts, truncation=True, max_length=task.settings["max_tokens"])["input_ids"]

    def logits_of(rows: Tensor) -> Tensor:
        batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows.tolist()]}, return_tensors="pt")
        with mixed_precision(device) if is_gpu(device) else cpu_precision():
            return model(**batch.to(device)).logits.float()

    return model.to(device).train(), logits_of, labels


def plain_text_steps(task: Task) -> Timed:
    model, logits_of, labels = _plain_model(task)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def steps(repeat: int) -> int:
        for rows in islice(batches(len(labels), BATCH), task.settings["steps"]):
            loss = cross_entropy(logits_of(rows), labels[rows].to(model.device))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the GPU
        return task.settings["steps"]

    steps(0)
    return steps


def _operations(task: Task) -> float:
    """Of the dense layers, in all passes. A token takes a multiplication and an addition for each of their weights."""
    encoder = _encoder(task)
    config, tokens = encoder.config, int(encoder.tokens(text_sample(task, 0)[0]).lengths.sum())
    weights = config.num_hidden_layers * config.hidden_size * (4 * config.hidden_size + 2 * config.intermediate_size)
    return 2.0 * weights * tokens * task.settings["passes"]


def our_scoring(task: Task) -> Timed:
    (model, labelled), operations = _our_model(task), _operations(task)

    def score(repeat: int) -> float:
        model.read_often(labelled.inputs, task.settings["passes"])
        return operations

    score(0)
    return score


def plain_scoring(task: Task) -> Timed:
    """In batches of 128 texts."""
    (_, logits_of, labels), operations = _plain_model(task), _operations(task)

    @torch.no_grad()
    def score(repeat: int) -> float:
        blocks = torch.arange(len(labels)).split(128) * task.settings["passes"]
        torch.cat([logits_of(rows) for rows in blocks]).cpu()
        return operations

    score(0)
    return score


def _image_run(task: Task, steps: int) -> Run[ImageSpec]:
    """Mean Teacher or FixMatch on a pure pool, for one epoch of so many steps."""
    given = {name: value for name, value in task.settings.items() if name in ImageSpec.names()}
    given = {"algorithm": "mean_teacher", "scenario": "include_pure", "epochs": 1, "steps_per_epoch": steps} | given
    return image.specify(task.dataset, str(given["algorithm"]), given)


def _through_the_sweep(task: Task, seeds: int, jobs: int | None) -> Timed:
    """Whole runs, with the time to set them up and to score them. The sweep stacks them unless it is given `jobs`."""

    def train(steps: int) -> int:
        runs = [replace(_image_run(task, steps), seed=seed) for seed in range(seeds)]
        done = sweep(runs, Store(task.folder), jobs, fresh={run.key for run in runs})
        if done.failures:
            raise RuntimeError(*done.failures.values())
        return steps * len(runs)

    train(WARM_UP_STEPS)
    return lambda repeat: train(task.settings["steps"])


def plain_image_steps(task: Task) -> Timed:
    """The loop that one would write first, with the images already on the GPU."""
    run, device = _image_run(task, 1), pick_device()
    loop, (student, data, *_) = run.spec.loop, image.set_up(run, device)
    teacher, optimizer = copy.deepcopy(student), torch.optim.SGD(student.parameters(), loop.lr)

    def mean_teacher(labelled: Tensor, labels: Tensor, unlabelled: Tensor) -> Tensor:
        for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
            average.data.lerp_(current.data, 1 - loop.eta)
        images = torch.cat([labelled, unlabelled])
        logits = student(images)
        with torch.no_grad():
            targets = teacher(images).softmax(1)
        return cross_entropy(logits[: len(labels)], labels) + loop.a * mse_loss(logits.softmax(1), targets)

    def fixmatch(labelled: Tensor, labels: Tensor, unlabelled: Tensor) -> Tensor:
        with torch.no_grad():
            confidence, guesses = student(weak_view(unlabelled)).softmax(1).max(1)
        logits = student(torch.cat([weak_view(labelled), strong_view(unlabelled)]))
        losses = cross_entropy(logits[len(labels) :], guesses, reduction="none") * (confidence >= loop.confidence)
        return cross_entropy(logits[: len(labels)], labels) + loop.a * losses.mean()

    loss_of = {"mean_teacher": mean_teacher, "fixmatch": fixmatch}[run.method]

    def train(steps: int) -> int:
        for _ in range(steps):
            known = torch.randint(len(data.labelled), (loop.labelled_batch,), device=device)
            rows = torch.randint(len(data.unlabelled), (loop.unlabelled_batch,), device=device)
            loss = loss_of(data.labelled[known], data.labels[known], data.unlabelled[rows])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the GPU
        return steps

    train(WARM_UP_STEPS)
    return lambda repeat: train(task.settings["steps"])


TEXT_STEP = Work({"plain PyTorch": plain_text_steps, "fewlabel": our_text_steps})
SCORING = Work({"plain PyTorch": plain_scoring, "fewlabel": our_scoring})
IMAGE_STEP = Work(
    {
        "plain PyTorch": plain_image_steps,
        "fewlabel, one seed": lambda task: _through_the_sweep(task, 1, 1),
        "fewlabel, a process for each seed": lambda task: _through_the_sweep(task, *[task.settings["jobs"]] * 2),
        "fewlabel, stacked seeds": lambda task: _through_the_sweep(task, task.settings["seeds"], None),
    }
)
WORKS = dict.fromkeys(("text_step", "long_text_step"), TEXT_STEP) | dict.fromkeys(("scoring", "long_scoring"), SCORING)
WORKS |= dict.fromkeys(("image_step", "fixmatch_image_step", "colour_image_step"), IMAGE_STEP)


def train(run: Run, device: torch.device) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        task = Task(run.dataset, run.settings | {"own_processes": False}, Path(folder))
        rows, steps = side_by_side(task, WORKS[run.settings["work"]])
    return Outcome({}, [row | {"steps": steps[row["side"]][row["repeat"]]} for row in rows])


KIND: Kind = Kind("gpu_benchmark", 1, train, timed=True, models=("encoder",))


def benchmark_runs(study: Study) -> list[Run]:
    """One run for each piece of work. The study's overrides reach the settings that it has, such as its encoder."""
    runs = []
    for work, sizes in study.profile.notebooks["benchmarks_gpu"].items():
        sizes = ({"max_tokens": 256} if "encoder" in sizes else {}) | sizes | {"work": work}
        settings = {name: study.overrides.get(name, value) for name, value in sizes.items()}
        runs.append(Run(KIND, settings.pop("dataset"), work, 0, settings))
    return runs
