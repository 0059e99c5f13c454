"""Train every run that has no record, on all cores or GPUs, or on a Dask cluster."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
from tqdm import tqdm

from fewlabel.data.catalogue import is_here
from fewlabel.errors import FewlabelError, counted, first_line
from fewlabel.runtime.cpu import cores
from fewlabel.sweep import estimate, source
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.tasks import Task, tasks_of
from fewlabel.sweep.worker import Result, attempt, attempt_on_a_cluster, follow_parent

# Without these, glibc hands each step's large tensors back to the system, and faults them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
UNKNOWN = 5  # the seconds that the progress bar allows a run of which nothing is known


@dataclass
class Plan:
    """The runs that were asked for, under the keys that they had before they were bound to data."""

    bound: dict[str, Run] = field(default_factory=dict)
    to_train: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # to be read before anything is trained

    @property
    def trained(self) -> list[str]:
        return [key for key in self.to_train if key not in self.failures]


def plan(runs: list[Run], store: Store, fresh: Container[str] = (), download: bool = True) -> Plan:
    """Find each run's data and record. A data set that cannot be had fails only its own runs.

    Data that is here decides the fingerprint. Without it, stored records serve if none is missing. Only then is
    the set downloaded. Either way all runs of a set get one fingerprint, so no row of a table mixes two.
    """
    source.check_loaded()
    by_dataset: dict[tuple[str, bool], dict[str, Run]] = defaultdict(dict)
    for run in runs:
        by_dataset[run.dataset, run.whole].setdefault(run.key, run)
    result = Plan()
    for (name, _), by_key in by_dataset.items():
        asked, redo = list(by_key.values()), [key in fresh for key in by_key]
        try:
            bound = None if any(redo) or is_here(name) else store.bind_to_records(asked)
            missing = [False] * len(asked)
            if bound is None:
                if not (download or is_here(name)):
                    raise FewlabelError(f"The data set {name} is not here, and would be needed.")
                bound = store.bind_to_data(asked)
                missing = [again or store.read(run) is None for again, run in zip(redo, bound, strict=True)]
        except FewlabelError as error:
            result.failures |= dict.fromkeys(by_key, str(error))
            continue
        for key, run, is_missing in zip(by_key, bound, missing, strict=True):
            result.bound[key] = run
            (result.to_train if is_missing else result.reused).append(key)
        lacking = [run for run, is_missing, again in zip(bound, missing, redo, strict=True) if is_missing and not again]
        if lost := sum(store.has_for_other_data(run) for run in lacking):
            result.notices.append(
                f"Your copy of {name} is not the one behind the stored runs, so {counted(lost, 'run')} cannot be "
                "reused, and will be trained on it. docs/data.md says how to get ours."
            )
    reused = set(result.reused)
    if edited := sorted({name for run in runs if source.edits() and run.key not in reused for name in run.edited}):
        result.notices.append(
            f"You have edited {', '.join(f'fewlabel/{name}' for name in edited)}, so the stored runs of that code "
            f"do not apply. New runs go to {store.folder}. CONTRIBUTING.md says what to do after a mere refactoring."
        )
    return result


def sweep(
    runs: list[Run],
    store: Store,
    jobs: int | None = None,
    fresh: Container[str] = (),
    client: Any = None,
    announce: bool = True,
) -> Plan:
    """Train what `plan` finds missing. Each record is written as its run ends, so a rerun goes on from there.

    The runs whose keys are in `fresh` are trained even if they have a record. `client` is a Dask client.
    Unless the caller has done so, it will `announce` a long training.
    """
    result = plan(runs, store, fresh)
    if not result.to_train:
        return result
    missing = [result.bound[key] for key in result.to_train]
    expected = estimate.Estimate(unknown=len(missing))
    if announce and client is None:
        expected = estimate.Estimator(store, jobs)(missing)
    for notice in [*result.notices, *(_wait(missing, expected) if announce else [])]:
        print(notice, flush=True)
    for key, run in zip(result.to_train, missing, strict=True):
        try:
            run.code.prepare(run, jobs or cores())
        except FewlabelError as error:
            result.failures[key] = str(error)
    if costs := {key: expected.by_run.get(result.bound[key].key, UNKNOWN) for key in result.trained}:
        _carry_out(result, costs, store, jobs, client)
    return result


def _wait(missing: list[Run], expected: estimate.Estimate) -> list[str]:
    """What is said before training, unless that is known to take under a minute: what, why and how long."""
    if not expected.unknown and expected.total < 60:
        return []
    methods, sets = (list(dict.fromkeys(getattr(run, name) for run in missing)) for name in ("method", "dataset"))
    what = ", ".join(methods) if len(methods) <= 10 else counted(len(methods), "method")
    return [
        f"Training {counted(len(missing), 'run')} ({what}; on {', '.join(sets)}), since no record has their settings, "
        f"seeds and data. {estimate.in_words(expected)} If you interrupt it, the finished runs are kept."
    ]


def _carry_out(result: Plan, costs: dict[str, float], store: Store, jobs: int | None, client: Any) -> None:
    """Train the runs that have a cost, store their records, and note in the plan which failed."""

    def turn(key: str) -> tuple[int, str, int, float]:
        """Seed by seed, so that a sweep that is stopped leaves whole seeds."""
        run = result.bound[key]
        return run.seed, run.dataset, run.settings.get(run.code.grouped_by, 0), -costs[key]

    queue = {key: result.bound[key] for key in sorted(costs, key=turn)}
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left"
    with tqdm(
        desc=f"Run 0/{len(queue)}", total=sum(costs.values()), bar_format=layout, smoothing=0, mininterval=1
    ) as bar:
        try:
            for key, outcome in _train(queue, jobs, client):
                if isinstance(outcome, str):
                    result.failures[key] = outcome
                else:
                    store.write(queue[key], *outcome)
                cost = costs.pop(key)
                bar.set_description_str(f"Run {len(queue) - len(costs)}/{len(queue)}", refresh=False)
                bar.update(min(cost, bar.total - bar.n))
        except BrokenExecutor:
            message = "A worker was killed, perhaps for lack of memory. Run again, with fewer --jobs if it recurs."
            result.failures |= dict.fromkeys(costs, message)


def _train(queue: dict[str, Run], jobs: int | None, client: Any) -> Iterator[tuple[str, Result]]:
    """A cluster gets all but the timed runs, which need this machine."""
    for name, value in KEEP_FREED_MEMORY.items():
        os.environ.setdefault(name, value)
    if client is not None:
        yield from _on_a_cluster({key: run for key, run in queue.items() if not run.code.timed}, client)
        queue = {key: run for key, run in queue.items() if run.code.timed}
    for processes, tasks in tasks_of(queue, jobs):
        yield from _on_this_machine(tasks, processes)


def _attempted(task: Task, slots: Path) -> list[tuple[str, Result]]:
    return list(zip(task, attempt(list(task.values()), slots), strict=True))


def _on_this_machine(tasks: list[Task], jobs: int) -> Iterator[tuple[str, Result]]:
    with (
        tempfile.TemporaryDirectory() as slots,
        joblib.parallel_config("loky", inner_max_num_threads=1, initializer=follow_parent, initargs=(os.getpid(),)),
    ):
        parallel = joblib.Parallel(min(jobs, len(tasks)) or 1, return_as="generator_unordered", batch_size=1)
        for results in parallel(joblib.delayed(_attempted)(task, Path(slots)) for task in tasks):
            yield from results


def _on_a_cluster(queue: dict[str, Run], client: Any) -> Iterator[tuple[str, Result]]:
    """Dask hands a dead worker's runs to the others. joblib's Dask backend would give up all runs if one failed."""
    from distributed import as_completed  # an extra

    keys = {
        client.submit(attempt_on_a_cluster, run, run.key, pure=False, priority=-place): key
        for place, (key, run) in enumerate(queue.items())
    }
    for future in as_completed(list(keys), loop=client.loop):
        try:
            outcome = future.result()
        except (CancelledError, Exception) as error:  # whatever the scheduler or a worker met
            outcome = f"Dask could not train a run ({first_line(error)}). The finished runs are kept."
        yield keys.pop(future), outcome
