"""How long runs will take: by the times in stored records, or else by a count of their operations."""

import statistics
import time
from collections.abc import Collection
from dataclasses import replace

import torch

from fewlabel.runtime.cpu import threads
from fewlabel.sweep.records import Record, Store
from fewlabel.sweep.run import Run

REFERENCE_GFLOPS = 70  # in a matrix product, on one core like those behind the stored times
CORE = 45e9  # the operations a second that such a core keeps up over a run
UNKNOWN = 5  # seconds, for a run of which nothing is known
# We have timed no GPU. These are assumed of one like an RTX 3090, in half precision.
GPU, GPU_STEP = 20e12, 1e-3  # operations a second; and the least seconds for a pass through a network
SHARING = 4  # small runs on one GPU, which none of them could keep busy


class Times:
    """One core's seconds for a run."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._records: dict[tuple[str, str], list[Record]] = {}

    def __call__(self, run: Run) -> float:
        if (run.dataset, run.kind) not in self._records:
            self._records[run.dataset, run.kind] = self.store.everything(run.dataset, run.kind)
        stored, keyed = self._records[run.dataset, run.kind], run.keyed
        alike = [each for each in stored if replace(run, settings=each["settings"]).keyed == keyed]
        if not alike and run.code.cost:
            return run.code.cost(run)
        if not alike and run.code.work and (operations := run.code.work(run).operations):
            return 1 + operations / CORE
        seconds = [each["seconds" if run.code.timed else "cpu_seconds"] for each in alike or stored]
        return statistics.median(seconds or [UNKNOWN])


def slowness() -> float:
    """How many times longer than the reference one core here takes for a matrix product."""
    matrix, times = torch.ones(600, 600), []
    with threads(1):
        for _ in range(20):
            start = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - start)
    return REFERENCE_GFLOPS / (2 * 600**3 / min(times) / 1e9)


def shared_operations(runs: Collection[Run]) -> float:
    """Encoding, back-translation, further pre-training and the VAEs. Each counts once."""
    shared: dict[str, float] = {}
    for run in runs:
        shared |= run.code.work(run).shared if run.code.work else {}
    return sum(shared.values())


def cpu_seconds(runs: Collection[Run], times: Times, jobs: int) -> float:
    """On `jobs` cores like the reference, without what the runs share. A timed run has them all."""
    together = [times(run) for run in runs if not run.code.timed]
    return max([sum(together) / jobs, *together]) + sum(times(run) for run in runs if run.code.timed)


def gpu_seconds(runs: Collection[Run], times: Times, jobs: int) -> float:
    """On one consumer GPU. A run whose operations are not counted stays on the `jobs` cores."""
    seconds, on_the_cpu = shared_operations(runs) / GPU, []
    for run in runs:
        if run.code.work and (work := run.code.work(run)).operations:
            starting = work.steps * GPU_STEP / (1 if run.code.fills_a_gpu(run) else SHARING)
            seconds += max(work.operations / GPU, starting)
        else:
            on_the_cpu.append(run)
    return seconds + cpu_seconds(on_the_cpu, times, jobs)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
