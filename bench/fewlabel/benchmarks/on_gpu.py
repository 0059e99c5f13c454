"""The time of a training step on a GPU, beside plain PyTorch. A machine with no GPU times its CPU instead.

Each side returns the number of steps that it took, over all of its seeds.
"""

import copy
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
import transformers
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
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.gpu import mixed_precision, resident
from fewlabel.study.study import Study
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Kind, Outcome, Run
from fewlabel.sweep.schedule import sweep

MAX_TOKENS, BATCH, WARM_UP_STEPS = 128, 32, 10


def our_text_steps(task: Task) -> Timed:
    encoder = Encoder(EncoderSettings(task.settings["encoder"], "torch", "all", MAX_TOKENS, "cls", prefix=""))
    (texts, labels), device = text_sample(task, 0), pick_device()
    settings = Settings(teacher_steps=task.settings["steps"], teacher_epochs=0, batch_size=BATCH)
    settings = settings.changed(head_optimizer="adamw", teacher_lr=1e-3, encoder_lr=1e-5)
    model = TextModel(Head(encoder.config.hidden_size, 2, settings), encoder.top(), centre=False).to(device)
    labelled = Labelled(resident(encoder.tokens(texts), device), labels)
    train_teacher(model, labelled, settings)
    return lambda repeat: train_teacher(model, labelled, settings)["steps"]


def plain_text_steps(task: Task) -> Timed:
    """It has what transformers' own trainer would use: mixed precision, fused AdamW, and texts tokenised once."""
    transformers.logging.set_verbosity_error()  # it would say that the head is new
    name, (texts, labels), device = task.settings["encoder"], text_sample(task, 0), pick_device()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), 1e-5, fused=True)

    def steps(repeat: int) -> int:
        for rows in islice(batches(len(texts), BATCH), task.settings["steps"]):
            batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows.tolist()]}, return_tensors="pt")
            with mixed_precision(device):
                loss = model(**batch.to(device), labels=labels[rows].to(device)).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the GPU
        return task.settings["steps"]

    steps(0)
    return steps


def _image_run(task: Task, steps: int) -> Run[ImageSpec]:
    """Mean Teacher on a pure pool, for one epoch of so many steps."""
    given = {name: value for name, value in task.settings.items() if name in ImageSpec.names()}
    given |= {"algorithm": "mean_teacher", "scenario": "include_pure", "epochs": 1, "steps_per_epoch": steps}
    return image.specify(task.dataset, "mean_teacher", given)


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

    def train(steps: int) -> int:
        for _ in range(steps):
            known = torch.randint(len(data.labelled), (loop.labelled_batch,), device=device)
            rows = torch.randint(len(data.unlabelled), (loop.unlabelled_batch,), device=device)
            images = torch.cat([data.labelled[known], data.unlabelled[rows]])
            logits = student(images)
            with torch.no_grad():
                targets = teacher(images).softmax(1)
            loss = cross_entropy(logits[: len(known)], data.labels[known])
            (loss + loop.a * mse_loss(logits.softmax(1), targets)).backward()
            optimizer.step()
            optimizer.zero_grad()
            for average, current in zip(teacher.parameters(), student.parameters(), strict=True):
                average.data.lerp_(current.data, 1 - loop.eta)
        loss.item()  # waits for the GPU
        return steps

    train(WARM_UP_STEPS)
    return lambda repeat: train(task.settings["steps"])


WORKS = {
    "text_step": Work({"plain PyTorch": plain_text_steps, "fewlabel": our_text_steps}),
    "image_step": Work(
        {
            "plain PyTorch": plain_image_steps,
            "fewlabel, one seed": lambda task: _through_the_sweep(task, 1, 1),
            "fewlabel, a process for each seed": lambda task: _through_the_sweep(task, *[task.settings["jobs"]] * 2),
            "fewlabel, stacked seeds": lambda task: _through_the_sweep(task, task.settings["seeds"], None),
        }
    ),
}


def train(run: Run, device: torch.device) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        task = Task(run.dataset, run.settings | {"own_processes": False}, Path(folder))
        rows, steps = side_by_side(task, WORKS[run.settings["work"]])
    return Outcome({}, [row | {"steps": steps[row["side"]][row["repeat"]]} for row in rows])


KIND: Kind = Kind("gpu_benchmark", 1, train, timed=True)


def benchmark_runs(study: Study) -> list[Run]:
    """One run for each piece of work. The study's overrides reach the settings that it has, such as its encoder."""
    runs = []
    for work, sizes in study.profile.notebooks["benchmarks_gpu"].items():
        settings = {name: study.overrides.get(name, value) for name, value in (sizes | {"work": work}).items()}
        runs.append(Run(KIND, settings.pop("dataset"), work, 0, settings))
    return runs
