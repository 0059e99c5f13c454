"""Train every run that has no record, on all cores or GPUs, or on a cluster."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import torch
from tqdm import tqdm

from fewlabel.data import sources
from fewlabel.errors import FewlabelError
from fewlabel.runtime.devices import cores, pick_device
from fewlabel.sweep.cluster import on_cluster
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.worker import execute, follow_parent

# Without these, glibc hands each step's large tensors back to the system, and faults them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
SHARING = 4  # small runs on one GPU, which none of them could keep busy


@dataclass
class Plan:
    """The runs that were asked for, under the keys that they had before they were bound to data."""

    bound: dict[str, Run] = field(default_factory=dict)
    to_train: list[str] = field(default_factory=list)
    reused: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def trained(self) -> list[str]:
        return [key for key in self.to_train if key not in self.failures]


def plan(runs: list[Run], store: Store, fresh: Container[str] = (), download: bool = True) -> Plan:
    """Find each run's data and record. A data set that cannot be had fails only its own runs.

    Data that is here decides the fingerprint. Without it, stored records serve if none is missing. Only then is
    the set downloaded. Either way all runs of a set get one fingerprint, so no row of a table mixes two.
    """
    by_dataset: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in runs:
        by_dataset[run.dataset].setdefault(run.key, run)
    result = Plan()
    for name, asked in by_dataset.items():
        try:
            redo = [key in fresh for key in asked]
            bound = None if any(redo) or sources.is_here(name) else store.bind_to_records(list(asked.values()))
            missing = [False] * len(asked)
            if bound is None:
                if not (download or sources.is_here(name)):
                    raise FewlabelError(f"The data set {name} is not here, and would be needed.")
                bound = store.bind_to_data(list(asked.values()))
                missing = [again or store.read(run) is None for again, run in zip(redo, bound, strict=True)]
        except FewlabelError as error:
            result.failures |= dict.fromkeys(asked, str(error))
            continue
        for key, run, is_missing in zip(asked, bound, missing, strict=True):
            result.bound[key] = run
            (result.to_train if is_missing else result.reused).append(key)
    return result


def default_jobs(small: bool = False) -> int:
    """One process for each core. On GPUs, one for each, or a group of them if the runs are `small`."""
    device = pick_device()
    if device.type != "cuda":
        return cores() if device.type == "cpu" else 1
    gpus = torch.cuda.device_count() if device.index is None else 1
    if not small:
        return gpus
    return gpus * max(min(SHARING, cores() // gpus), 1)


def sweep(
    runs: list[Run], store: Store, jobs: int | None = None, fresh: Container[str] = (), client: Any = None
) -> Plan:
    """Train what `plan` finds missing. Each record is written as its run ends, so a rerun goes on from there.

    The runs whose keys are in `fresh` are trained even if they have a record. `client` is a Dask client.
    """
    return carry_out(plan(runs, store, fresh), store, jobs, client)


def carry_out(result: Plan, store: Store, jobs: int | None = None, client: Any = None) -> Plan:
    """Train the runs that a plan has found missing, and note in it which failed."""
    for key in result.to_train:
        run = result.bound[key]
        try:
            run.code.prepare(run, jobs or cores())
        except FewlabelError as error:
            result.failures[key] = str(error)
    costs = {key: result.bound[key].code.cost(result.bound[key]) for key in result.trained}
    if not costs:
        return result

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
            for key, failure in _train(queue, store, jobs, client):
                if failure:
                    result.failures[key] = failure
                cost = costs.pop(key)
                bar.set_description_str(f"Run {len(queue) - len(costs)}/{len(queue)}", refresh=False)
                bar.update(min(cost, bar.total - bar.n))
        except BrokenExecutor:
            message = "A worker was killed, perhaps for lack of memory. Run again, with fewer --jobs if it recurs."
            result.failures |= dict.fromkeys(costs, message)
    return result


def _train(queue: dict[str, Run], store: Store, jobs: int | None, client: Any) -> Iterator[tuple[str, str | None]]:
    """Timed runs come last and one at a time, so that they have this machine to themselves."""
    for name, value in KEEP_FREED_MEMORY.items():
        os.environ.setdefault(name, value)
    timed = {key: run for key, run in queue.items() if run.code.timed}
    others = {key: run for key, run in queue.items() if key not in timed}
    if client is not None:
        yield from on_cluster(others, store, client)
    else:
        groups: dict[int, dict[str, Run]] = defaultdict(dict)
        for key, run in others.items():
            groups[jobs or default_jobs(small=not run.code.fills_a_gpu(run))][key] = run
        for processes, group in groups.items():
            yield from _on_this_machine(group, store, processes)
    yield from _on_this_machine(timed, store, 1)


def _task(key: str, run: Run, store: Store, slots: Path) -> tuple[str, str | None]:
    return key, execute(run, store, slots)


def _on_this_machine(queue: dict[str, Run], store: Store, jobs: int) -> Iterator[tuple[str, str | None]]:
    with (
        tempfile.TemporaryDirectory() as slots,
        joblib.parallel_config("loky", inner_max_num_threads=1, initializer=follow_parent, initargs=(os.getpid(),)),
    ):
        parallel = joblib.Parallel(min(jobs, len(queue)) or 1, return_as="generator_unordered", batch_size=1)
        yield from parallel(joblib.delayed(_task)(key, run, store, Path(slots)) for key, run in queue.items())
