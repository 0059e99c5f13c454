"""Timing two sides in turn, each in a process of its own, and finding where the time goes."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from joblib.externals.loky.backend import get_context
from threadpoolctl import threadpool_limits

from fewlabel.runtime.cpu import cores, threads

Timed = Callable[[int], Any]  # takes the number of the repeat
KINDS_OF_STEP = {
    "matrix products": ("mm", "matmul", "conv", "attention"),
    "dropout masks": ("bernoulli", "random_"),
}


class Task(NamedTuple):
    dataset: str
    settings: dict[str, Any]
    folder: Path  # scratch space that both sides see


Side = Callable[[Task], Timed]  # sets one side up, and returns the call to be timed


class Work(NamedTuple):
    sides: dict[str, Side]  # two of them
    compare: Callable[[Task, list[Any], list[Any]], dict[str, float]] | None = None  # checks the sides' outputs
    profile: Callable[[Task], dict[str, float]] | None = None  # if torch cannot see where the first side's time goes
    prepare: Callable[[Task], None] | None = None  # runs before both sides


_ready: dict[str, Timed] = {}


def _set_up(task: Task, name: str, side: Side) -> None:
    with threads(cores()):
        _ready[name] = side(task)


def _take_every_core() -> int:
    """Readies a side's own process, and returns its id."""
    os.environ["FEWLABEL_DEVICE"] = "cpu"
    threadpool_limits(cores())
    return os.getpid()


def _time(side: str, repeat: int) -> tuple[float, Any]:
    with threads(cores()):
        start = time.perf_counter()
        output = _ready[side](repeat)
        return time.perf_counter() - start, output


def _megabytes(process: psutil.Process) -> float:
    """The resident memory of a process and of its workers."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / 1e6


Repeat = Callable[[int], tuple[float, Any, dict[str, float]]]  # its number to its seconds, output and memory


@contextmanager
def _own_process(task: Task, name: str, side: Side) -> Iterator[Repeat]:
    def once(repeat: int) -> tuple[float, Any, dict[str, float]]:
        running, peak = executor.submit(_time, name, repeat), at_rest
        while wait([running], timeout=0.1).not_done:
            peak = max(peak, _megabytes(process))
        seconds, output = running.result()
        return seconds, output, {"peak_mb": peak, "at_rest_mb": at_rest}

    with ProcessPoolExecutor(1, get_context("loky")) as executor:  # loky's way of starting needs no guard in a script
        process = psutil.Process(executor.submit(_take_every_core).result())
        try:
            executor.submit(_set_up, task, name, side).result()
            at_rest = _megabytes(process)
            yield once
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()  # it would wait for its own idle workers, which follow it once it is gone


@contextmanager
def _this_process(task: Task, name: str, side: Side) -> Iterator[Repeat]:
    """Quicker to start, but it says nothing about memory."""
    _set_up(task, name, side)
    try:
        yield lambda repeat: (*_time(name, repeat), {})
    finally:
        del _ready[name]


def side_by_side(task: Task, work: Work) -> tuple[list[dict[str, Any]], dict[str, list[Any]]]:
    """A row for each side and repeat, and each side's outputs. The sides take turns, so a slow spell hits both."""
    start = _own_process if task.settings["own_processes"] else _this_process
    rows: list[dict[str, Any]] = []
    with ExitStack() as stack:
        sides = {name: stack.enter_context(start(task, name, side)) for name, side in work.sides.items()}
        outputs: dict[str, list[Any]] = {name: [] for name in sides}
        for repeat in range(task.settings["repeats"]):
            for name, once in sides.items():
                seconds, output, memory = once(repeat)
                rows.append({"side": name, "repeat": repeat, "seconds": seconds, **memory})
                outputs[name].append(output)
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
