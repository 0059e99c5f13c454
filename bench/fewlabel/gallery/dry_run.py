"""`--dry-run`: what would be trained and reused, and how long that would take."""

from fewlabel.runtime.cpu import cores
from fewlabel.sweep import estimate
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import plan


def dry_run(needs: dict[str, list[Run]], store: Store, fresh: set[str], jobs: int | None) -> None:
    asked = {run.key: run for runs in needs.values() for run in runs}
    found = plan(list(asked.values()), store, fresh, download=False)
    reused = set(found.reused)
    missing = {key: found.bound.get(key, asked[key]) for key in asked if key not in reused}
    for notebook, runs in needs.items():
        keys = {run.key for run in runs}
        print(f"{notebook:28} {len(keys & missing.keys()):5} to train {len(keys - missing.keys()):5} to reuse")
    print(f"{len(missing)} runs would be trained, and {len(found.reused)} reused. A shared run is counted once.")
    expected = estimate.Estimator(store, jobs and min(jobs, cores()))(list(missing.values()))
    print(estimate.in_words(expected) or "The pages would only be redrawn.")
    for message in dict.fromkeys([*found.notices, *found.failures.values()]):
        print(message)
