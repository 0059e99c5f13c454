"""One benchmark of `fewlabel.benchmarks`, stored like any other run."""

import statistics
import tempfile
from pathlib import Path

import torch

from fewlabel.benchmarks import (
    cached_layers,
    encode,
    encode_pictures,
    image_sweep,
    nearest_labelled,
    ten_times,
    usb,
    whole_bert,
)
from fewlabel.benchmarks.measure import Task, side_by_side, torch_profile
from fewlabel.runtime.cpu import cores, has_bfloat16
from fewlabel.runtime.devices import describe
from fewlabel.study.study import Study
from fewlabel.sweep.run import Kind, Outcome, Run

WORKS = {
    "encode": encode.WORK,
    "encode_pictures": encode_pictures.WORK,
    "cached_layers": cached_layers.WORK,
    "bert_step": whole_bert.STEP,
    "bert_scoring": whole_bert.SCORING,
    "pretraining_short": whole_bert.PRETRAINING,
    "pretraining_long": whole_bert.PRETRAINING,
    "image_sweep": image_sweep.WORK,
    "usb_fixmatch": usb.WORK,
    "nearest_labelled": nearest_labelled.WORK,
    "pool_10x": ten_times.POOL,
    "predict_10x": ten_times.PREDICT,
}


def train(run: Run, device: torch.device) -> Outcome:
    """`ratio` is the second side's time over the first's: the median of the repeats."""
    with tempfile.TemporaryDirectory() as folder:
        task = Task(run.dataset, run.settings, Path(folder))
        work = WORKS[run.settings["work"]]
        if work.prepare:
            work.prepare(task)
        rows, outputs = side_by_side(task, work)
        scores = work.compare(task, *outputs.values()) if work.compare else {}
        if work.profile:
            profile = work.profile(task)
        else:
            first = next(iter(work.sides.values()))(task)
            profile = torch_profile(lambda: first(0))
    ratios = [second["seconds"] / first["seconds"] for first, second in zip(rows[::2], rows[1::2], strict=True)]
    scores |= {"ratio": statistics.median(ratios), "lowest_ratio": min(ratios), "highest_ratio": max(ratios)}
    facts = {"machine": f"{cores()} cores of {describe(torch.device('cpu'))}", "has_bfloat16": has_bfloat16()}
    return Outcome(scores, rows, facts | {"profile": profile})


KIND: Kind = Kind(
    "benchmark", 2, train, timed=True, packages=("sentence-transformers", "semilearn"), models=("encoder",)
)


def benchmark_runs(study: Study) -> list[Run]:
    """One run for each piece of work. The study's overrides reach the settings that it has, such as its encoder."""
    runs = []
    for work, sizes in study.profile.notebooks["benchmarks"].items():
        settings = {"work": work, "repeats": 3, "own_processes": True} | sizes
        changed = {name: study.overrides.get(name, value) for name, value in settings.items()}
        runs.append(Run(KIND, changed.pop("dataset"), work, 0, changed))
    return runs
