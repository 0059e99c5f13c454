"""Which runs are trained together, and by how many processes."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch

from fewlabel.runtime.cpu import cores
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.gpu import memory_of
from fewlabel.sweep.run import Run

SHARING = 4  # small runs on one GPU, which none of them could keep busy
BYTES_A_SEED = 1.5e9  # of a GPU's memory, in a stack: twice the largest pool, and the network's values in one step

Task = dict[str, Run]  # what a worker trains at once, by key: one run, or a stack of seeds


def default_jobs(small: bool = False) -> int:
    """One process for each core. On GPUs, one for each, or a group of them if the runs are `small`."""
    device = pick_device()
    if device.type != "cuda":
        return cores() if device.type == "cpu" else 1
    gpus = torch.cuda.device_count() if device.index is None else 1
    if not small:
        return gpus
    return gpus * max(min(SHARING, cores() // gpus), 1)


def largest_stack() -> int:
    """The most seeds that are trained in one step. Only CUDA gains from more than one."""
    device = pick_device()
    return int(memory_of(device) / BYTES_A_SEED) if device.type == "cuda" else 1


def _stacks(queue: dict[str, Run], most: int) -> list[Task]:
    """Runs that differ only in their seeds, in stacks of about equal size, from two runs to `most` small ones."""
    cells: dict[tuple[str, int], list[str]] = defaultdict(list)
    for key, run in queue.items():
        if (stacking := run.code.stacking) and stacking.suits(run) and (size := most // stacking.room(run)) > 1:
            cells[replace(run, seed=0).key, size].append(key)
    parts = (part for (_, size), keys in cells.items() for part in np.array_split(keys, math.ceil(len(keys) / size)))
    return [{key: queue[key] for key in part.tolist()} for part in parts if len(part) > 1]


def tasks_of(queue: dict[str, Run], jobs: int | None) -> list[tuple[int, list[Task]]]:
    """Groups of tasks, one after another, each with its number of processes. A given number of `jobs` stacks nothing.

    Timed runs come last and one at a time, so that they have this machine to themselves.
    """
    others = {key: run for key, run in queue.items() if not run.code.timed}
    stacks = [] if jobs else _stacks(others, largest_stack())
    stacked = {key for stack in stacks for key in stack}
    processes = {small: jobs or default_jobs(small) for small in (True, False)}
    groups: dict[int, list[Task]] = defaultdict(list)
    for key, run in others.items():
        if key not in stacked:
            groups[processes[not run.code.fills_a_gpu(run)]].append({key: run})
    timed = [{key: run} for key, run in queue.items() if run.code.timed]
    return [(count, tasks) for count, tasks in [(processes[False], stacks), *groups.items(), (1, timed)] if tasks]
