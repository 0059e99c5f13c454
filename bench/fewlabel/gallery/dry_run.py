"""`--dry-run`: what would be trained and reused, and how long that would take."""

from fewlabel.errors import counted
from fewlabel.runtime.cpu import cores
from fewlabel.sweep import estimate
from fewlabel.sweep.estimate import duration
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import plan

REDRAW = 8  # one core's seconds for a notebook and its page


def dry_run(needs: dict[str, list[Run]], store: Store, fresh: set[str], jobs: int | None) -> None:
    asked = {run.key: run for runs in needs.values() for run in runs}
    found = plan(list(asked.values()), store, fresh, download=False)
    missing = {key: found.bound.get(key, asked[key]) for key in asked.keys() - set(found.reused)}
    slow, times, jobs = estimate.slowness(), estimate.Times(store), min(jobs or cores(), cores())
    for notebook, runs in needs.items():
        keys = {run.key for run in runs}
        own = [missing[key] for key in keys if key in missing]
        cost = f"  {duration(slow * estimate.cpu_seconds(own, times, jobs))}" if own else ""
        print(f"{notebook:28} {len(own):5} to train {len(keys) - len(own):5} to reuse{cost}")
    print(f"{len(missing)} runs would be trained, and {len(found.reused)} reused. Notebooks share runs.")
    parts = {
        "encoding and other shared work": slow * estimate.shared_operations(missing.values()) / estimate.CORE / jobs,
        "training": slow * estimate.cpu_seconds(missing.values(), times, jobs),
        "redrawing": slow * REDRAW * len(needs) / min(jobs, len(needs) or 1),
    }
    print(
        f"Estimated time on {counted(jobs, 'core')} of this machine: about {duration(sum(parts.values()))} "
        f"({', '.join(f'{name} {duration(seconds)}' for name, seconds in parts.items())}), without downloads."
    )
    if missing:
        print(
            f"On one consumer GPU: about {duration(estimate.gpu_seconds(missing.values(), times, jobs))}. That is an "
            "estimate from operation counts, and no GPU has been timed."
        )
    for message in dict.fromkeys([*found.notices, *found.failures.values()]):
        print(message)
