"""What would be trained and reused, and how long that would take on this machine."""

import time
from collections.abc import Iterable

import torch

from fewlabel.errors import counted
from fewlabel.runs import text_data
from fewlabel.runtime.devices import cores, pick_device, threads
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import plan

REFERENCE_GFLOPS = 70  # of one core of the AMD EPYC that the runs' `cost` functions describe
REDRAW = 5  # its seconds for one notebook


def slowness() -> float:
    """How many times longer than the reference one core here takes for a matrix product."""
    matrix, times = torch.ones(600, 600), []
    with threads(1):
        for _ in range(20):
            start = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - start)
    return REFERENCE_GFLOPS / (2 * 600**3 / min(times) / 1e9)


def encoding_seconds(runs: Iterable[Run]) -> float:
    """One core's time for the texts that these runs need and the cache lacks. Each list of texts counts once."""
    needed = {}
    for run in runs:
        if run.kind in ("text", "pool") and run.settings["trainable_layers"] != "all":
            for own, part in text_data.lists_of(run):
                if not text_data.encoded_mark(own, part).exists():
                    needed[text_data.part_key(own, part)] = text_data.seconds_to_encode(own, text_data.count(own, part))
    return sum(needed.values())


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def training_seconds(runs: Iterable[Run], jobs: int) -> float:
    """On `jobs` cores of the reference machine. A timed run has them all."""
    costs = [(run.code.timed, run.code.cost(run)) for run in runs]
    shared = [cost for timed, cost in costs if not timed]
    return max([sum(shared) / jobs, *shared]) + sum(cost for timed, cost in costs if timed)


def notice(missing: list[Run], store: Store) -> str:
    """What a notebook says before it trains for more than a minute: what, why and how long. Otherwise nothing."""
    if not missing:
        return ""
    seconds = slowness() * (training_seconds(missing, cores()) + encoding_seconds(missing) / cores())
    if seconds < 60:
        return ""
    methods, sets = (", ".join(dict.fromkeys(getattr(run, name) for run in missing)) for name in ("method", "dataset"))
    return (
        f"Training {counted(len(missing), 'run')} ({methods}; on {sets}), since no record has their settings, seeds "
        f"and data, in {store.folder} or among ours. That takes about {duration(seconds)} on this CPU. To stop, "
        "interrupt the kernel: finished runs are kept."
    )


def dry_run(needs: dict[str, list[Run]], store: Store, fresh: set[str], jobs: int | None) -> None:
    asked = {run.key: run for runs in needs.values() for run in runs}
    found = plan(list(asked.values()), store, fresh, download=False)
    reused = set(found.reused)
    missing = {key: found.bound.get(key, run) for key, run in asked.items() if key not in reused}
    slow, jobs = slowness(), min(jobs or cores(), cores())
    for notebook, runs in needs.items():
        keys = {run.key for run in runs}
        own = [missing[key] for key in keys if key in missing]
        cost = f"  {duration(slow * training_seconds(own, jobs))}" if own else ""
        print(f"{notebook:28} {len(own):5} to train {len(keys) - len(own):5} to reuse{cost}")
    print(f"{len(missing)} runs would be trained, and {len(found.reused)} reused. Notebooks share runs.")
    parts = {
        "encoding": slow * encoding_seconds(missing.values()) / jobs,
        "training": slow * training_seconds(missing.values(), jobs),
        "redrawing": slow * REDRAW * len(needs) / min(jobs, len(needs) or 1),
    }
    print(
        f"Estimated time on {counted(jobs, 'core')} of this machine: about {duration(sum(parts.values()))} "
        f"({', '.join(f'{name} {duration(seconds)}' for name, seconds in parts.items())}), without downloads."
    )
    if pick_device().type != "cpu":
        print("The GPU would be used, and should be much quicker than that; the estimate does not cover it.")
    for message in dict.fromkeys(found.failures.values()):
        print(message)
