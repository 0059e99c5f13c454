"""One benchmark of `fewlabel.benchmarks`, stored like any other run."""

import statistics
import tempfile
from pathlib import Path

import torch

from fewlabel.benchmarks.measure import Task, side_by_side, torch_profile
from fewlabel.experiments.runs import Outcome, Run
from fewlabel.runtime.devices import cores, describe


def prepare(run: Run, jobs: int) -> None:
    """Nothing: a benchmark shares nothing."""


def cost(run: Run) -> float:
    return 50 * run.settings["repeats"] if run.settings["own_processes"] else 5


def train(run: Run, device: torch.device) -> Outcome:
    """`ratio` is the second side's time over the first's: the median of the repeats."""
    with tempfile.TemporaryDirectory() as folder:
        task = Task(run.dataset, run.settings, Path(folder))
        work = task.work
        if hasattr(work, "prepare"):
            work.prepare(task)
        rows, outputs = side_by_side(task)
        scores = work.compare(task, *outputs.values()) if hasattr(work, "compare") else {}
        if hasattr(work, "profile"):
            profile = work.profile(task)
        else:
            first = next(iter(work.SIDES.values()))(task)
            profile = torch_profile(lambda: first(0))
    ratios = [second["seconds"] / first["seconds"] for first, second in zip(rows[::2], rows[1::2], strict=True)]
    scores |= {"ratio": statistics.median(ratios), "lowest_ratio": min(ratios), "highest_ratio": max(ratios)}
    return Outcome(scores, rows, {"machine": f"{cores()} cores of {describe(torch.device('cpu'))}", "profile": profile})
