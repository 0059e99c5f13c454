"""How long runs will take here: by stored runs with their settings, or else by timing a few of their steps."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from fewlabel.encoders.stated import is_on_disk
from fewlabel.errors import FewlabelError, counted
from fewlabel.runtime.devices import describe, pick_device
from fewlabel.runtime.gpu import is_out_of_memory
from fewlabel.sweep.records import Record, Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.tasks import Task, tasks_of
from fewlabel.sweep.timing import Curve, Probe, Work, measure, read_off


@dataclass
class Estimate:
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # on the clock, for each kind of work
    by_run: dict[str, float] = field(default_factory=dict)  # one worker's seconds, for the runs that have an estimate
    unknown: int = 0  # runs that have none
    missing_models: list[str] = field(default_factory=list)

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


def _seconds_of(record: Record, run: Run) -> float:
    """A CPU may have had other work too, which its clock would count."""
    return record["cpu_seconds" if record["device"].endswith("(CPU)") and not run.code.timed else "seconds"]


class Estimator:
    """It remembers the shared work that it has counted, so the estimates of several calls can be added up."""

    def __init__(self, store: Store, jobs: int | None = None) -> None:
        self.store, self.jobs, self.device = store, jobs, pick_device()
        self._stored: dict[tuple[str, str], list[tuple[dict, str, float]]] = {}
        self._counted: set[str] = set()

    def _stored_seconds(self, run: Run, device: str) -> float | None:
        """Of the run's other seeds, on a device whose name ends so."""
        if (run.dataset, run.kind) not in self._stored:
            self._stored[run.dataset, run.kind] = [
                (replace(run, settings=each["settings"]).keyed, each["device"], _seconds_of(each, run))
                for each in self.store.everything(run.dataset, run.kind)
            ]
        keyed, stored = run.keyed, self._stored[run.dataset, run.kind]
        alike = [
            seconds for settings, its_device, seconds in stored if settings == keyed and its_device.endswith(device)
        ]
        return statistics.median(alike) if alike else None

    def _untimed_seconds(self, run: Run) -> float | None:
        """For a run whose steps cannot be timed, any CPU's stored time serves on a CPU, or else its kind's guess."""
        if self.device.type != "cpu":
            return None
        return self._stored_seconds(run, "(CPU)") or (run.code.cost(run) if run.code.cost else None)

    def _curves(self, works: list[Work]) -> dict[Probe, Curve]:
        """A step that cannot be taken has no curve. Its run will say why."""
        curves = {}
        for probe in dict.fromkeys(work.probe for work in works):
            largest = math.ceil(max(work.size for work in works if work.probe == probe))
            try:
                with suppress(FewlabelError, FloatingPointError):
                    curves[probe] = measure(probe, largest, self.device)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
        return curves

    def __call__(self, runs: Sequence[Run]) -> Estimate:
        models = dict.fromkeys(name for run in runs for name in run.models.values())
        found = Estimate(missing_models=[name for name in models if not is_on_disk(name)])
        groups, here = tasks_of({run.key: run for run in runs}, self.jobs), describe(self.device)

        def work_of(task: Task) -> list[Work]:
            run = next(iter(task.values()))
            if set(run.models.values()) & set(found.missing_models):
                return []
            is_stored = self._stored_seconds(run, here) is not None
            return [work for work in run.code.work(run, len(task)) if work.shared or not is_stored]

        works = {next(iter(task)): work_of(task) for _, tasks in groups for task in tasks}
        curves = self._curves([work for each in works.values() for work in each])
        for workers, tasks in groups:
            by_task = []
            for task in tasks:
                (key, run), own = next(iter(task.items())), 0.0
                for work in (each for each in works[key] if each.probe in curves):
                    seconds = work.steps * read_off(curves[work.probe], work.size)
                    if not work.shared:
                        own += seconds
                    elif work.shared not in self._counted:
                        self._counted.add(work.shared)
                        is_spread = self.device.type == "cpu" and not work.one_core
                        found.seconds[work.title] += seconds / (workers if is_spread else 1)
                each_run = own / len(task) or self._stored_seconds(run, here) or self._untimed_seconds(run)
                if each_run is None:
                    found.unknown += len(task)
                else:
                    found.by_run |= dict.fromkeys(task, each_run)
                    by_task.append(each_run * len(task))
            found.seconds["training"] += max([sum(by_task) / workers, *by_task])
        return found


def in_words(estimate: Estimate) -> str:
    parts = ", ".join(f"{work} {duration(seconds)}" for work, seconds in estimate.seconds.items() if seconds)
    total = f"Here that takes about {duration(estimate.total)} ({parts})" if parts else ""
    lacking = f"{counted(estimate.unknown, 'run')} that cannot be timed beforehand"
    if estimate.unknown:
        total = f"{total}, and more for {lacking}" if total else f"There is no estimate for {lacking}"
    missing = [f"The model {name} is not on this machine, and would be needed." for name in estimate.missing_models]
    return " ".join([f"{total}."] * bool(total) + missing)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return counted(math.ceil(seconds), "second")
