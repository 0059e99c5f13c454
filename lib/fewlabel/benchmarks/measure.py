"""Timing two sides in turn, each in a process of its own, and finding where the time goes."""

import importlib
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from joblib.externals.loky import process_executor

from fewlabel.runtime.devices import cores, threads

Timed = Callable[[int], Any]  # takes the number of the repeat
KINDS_OF_STEP = {
    "matrix products": ("mm", "matmul", "conv", "attention"),
    "dropout masks": ("bernoulli", "random_"),
}


class Task(NamedTuple):
    dataset: str
    settings: dict[str, Any]
    folder: Path  # scratch space that both sides see

    @property
    def work(self) -> ModuleType:
        return importlib.import_module(f"fewlabel.benchmarks.{self.settings['work']}")


_ready: dict[str, Timed] = {}


def _stay() -> None:
    """loky would take a side's growing memory for a leak, and replace its process with one that is not set up."""
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf


def _set_up(task: Task, side: str) -> int:
    with threads(cores()):
        _ready[side] = task.work.SIDES[side](task)
    return os.getpid()


def _time(side: str, repeat: int) -> tuple[float, Any]:
    with threads(cores()):
        start = time.perf_counter()
        output = _ready[side](repeat)
        return time.perf_counter() - start, output


def _megabytes(process_id: int) -> float:
    """The resident memory of a process and of its workers."""
    import psutil

    total, process = 0, psutil.Process(process_id)
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / 1e6


@contextmanager
def _own_process(task: Task, side: str) -> Iterator[Callable[[int], tuple[float, Any, dict[str, float]]]]:
    every_core = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(cores()))
    executor = process_executor.ProcessPoolExecutor(1, initializer=_stay, env=every_core | {"FEWLABEL_DEVICE": "cpu"})

    def once(repeat: int) -> tuple[float, Any, dict[str, float]]:
        running, peak = executor.submit(_time, side, repeat), at_rest
        while wait([running], timeout=0.1).not_done:
            peak = max(peak, _megabytes(process_id))
        seconds, output = running.result()
        return seconds, output, {"peak_mb": peak, "at_rest_mb": at_rest}

    try:
        process_id = executor.submit(_set_up, task, side).result()
        at_rest = _megabytes(process_id)
        yield once
    finally:
        executor.shutdown(kill_workers=sys.exception() is not None)


@contextmanager
def _this_process(task: Task, side: str) -> Iterator[Callable[[int], tuple[float, Any, dict[str, float]]]]:
    """Quicker to start, but it says nothing about memory."""
    _set_up(task, side)
    try:
        yield lambda repeat: (*_time(side, repeat), {})
    finally:
        del _ready[side]


def side_by_side(task: Task) -> tuple[list[dict[str, Any]], dict[str, list[Any]]]:
    """A row for each side and repeat, and each side's outputs. The sides take turns, so a slow spell hits both."""
    start = _own_process if task.settings["own_processes"] else _this_process
    rows: list[dict[str, Any]] = []
    with ExitStack() as stack:
        sides = {side: stack.enter_context(start(task, side)) for side in task.work.SIDES}
        outputs: dict[str, list[Any]] = {side: [] for side in sides}
        for repeat in range(task.settings["repeats"]):
            for side, once in sides.items():
                seconds, output, memory = once(repeat)
                rows.append({"side": side, "repeat": repeat, "seconds": seconds, **memory})
                outputs[side].append(output)
    return rows, outputs


def shares(steps: Counter[str], total: float) -> dict[str, float]:
    """The share of `total` in each kind of step. What no step accounts for is Python's, and the libraries' own."""
    found = dict.fromkeys([*KINDS_OF_STEP, "other tensor steps"], 0.0)
    for name, spent in steps.items():
        kinds = [kind for kind, words in KINDS_OF_STEP.items() if any(word in name.lower() for word in words)]
        found[kinds[0] if kinds else "other tensor steps"] += spent / total
    return found | {"Python and the rest": max(1 - sum(found.values()), 0)}


def torch_profile(call: Callable[[], Any]) -> dict[str, float]:
    """Where one core's time goes in `call`."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler says when it starts and stops
    with threads(1), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        start = time.perf_counter()
        call()
        microseconds = 1e6 * (time.perf_counter() - start)
    steps = {each.key: each.self_cpu_time_total for each in profiler.key_averages() if each.key.startswith("aten::")}
    return shares(Counter(steps), microseconds)
