"""How long runs will take on a CPU, by the times in stored records."""

import statistics
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import torch

from fewlabel.errors import counted
from fewlabel.runtime.cpu import threads
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run

REFERENCE_GFLOPS = 70  # in a matrix product, on one core like those behind the stored times
CORE = 55e9  # the operations a second that such a core keeps up over a long task


class Times:
    """One core's seconds for a run: those of the stored runs on a CPU that differ from it in one setting at most."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._stored: dict[tuple[str, str], list[tuple[dict, float]]] = {}

    def __call__(self, run: Run) -> float | None:
        if (run.dataset, run.kind) not in self._stored:
            self._stored[run.dataset, run.kind] = [
                (replace(run, settings=each["settings"]).keyed, each["seconds" if run.code.timed else "cpu_seconds"])
                for each in self.store.everything(run.dataset, run.kind)
                if each["device"].endswith("(CPU)")
            ]
        keyed, by_distance = run.keyed, dict[int, list[float]]()
        for other, seconds in self._stored[run.dataset, run.kind]:
            distance = sum(keyed.get(name) != other.get(name) for name in keyed.keys() | other.keys())
            by_distance.setdefault(distance, []).append(seconds)
        if alike := by_distance.get(0) or by_distance.get(1):
            return statistics.median(alike)
        return run.code.cost(run) if run.code.cost else None


def slowness() -> float:
    """How many times longer than the reference one core here takes for a matrix product."""
    matrix, times = torch.ones(600, 600), []
    with threads(1):
        for _ in range(20):
            start = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - start)
    return REFERENCE_GFLOPS / (2 * 600**3 / min(times) / 1e9)


def costs(runs: Collection[Run], times: Times, jobs: int) -> tuple[dict[str, float], int]:
    """The seconds that each kind of work takes `jobs` cores like the reference, and how many runs have no estimate."""
    found = Counter[str]()
    for (work, _), operations in {key: each for run in runs for key, each in run.code.shared(run).items()}.items():
        found[work] += round(operations / CORE / jobs)
    known = [(run.code.timed, seconds) for run in runs if (seconds := times(run)) is not None]
    together = [seconds for is_timed, seconds in known if not is_timed]  # a timed run has all the cores
    alone = sum(seconds for is_timed, seconds in known if is_timed)
    return {**found, "training": max([sum(together) / jobs, *together]) + alone}, len(runs) - len(known)


def in_words(seconds: dict[str, float], unknown: int) -> str:
    """Those costs, for this machine."""
    slow = slowness()
    parts = ", ".join(f"{work} {duration(slow * each)}" for work, each in seconds.items() if each)
    total = f"On this CPU that takes about {duration(slow * sum(seconds.values()))} ({parts})" if parts else ""
    if not unknown:
        return f"{total}." if total else ""
    lacking = f"{counted(unknown, 'run')} unlike any that is stored"
    return f"{total}, and more for {lacking}." if total else f"There is no estimate of the time for {lacking}."


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
