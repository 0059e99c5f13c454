"""Trains runs of the replication that no table uses yet, and stores them beside the committed ones.

    .venv/bin/python scripts/replicate.py                  # how many runs each data set lacks
    .venv/bin/python scripts/replicate.py fashion_mnist    # train that set's

A fresh clone must redraw with no training. So `laptop.toml` takes over an edit of `PLAN` only once all of its runs are
stored, and this file goes when the last has been made.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from fewlabel.gallery.notebooks import find
from fewlabel.study.places import COMMITTED, PROJECT
from fewlabel.study.profile import OURS
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import sweep

PLAN = {  # a piece of laptop.toml, and what it will be. These numbers of seeds are fixed
    # Mean Teacher at the authors' size.
    "seeds = 2  # of the long runs": "seeds = 12  # of the long runs",
    "dirty_seeds = 1 ": "dirty_seeds = 12 ",
}


def planned_runs() -> list[Run]:
    """All that the notebooks will ask for."""
    profile = OURS["laptop"].read_text(encoding="utf-8")
    for now, planned in PLAN.items():
        if profile.count(now) != 1:
            sys.exit(f"laptop.toml does not have {now!r} exactly once. Bring PLAN up to date.")
        profile = profile.replace(now, planned)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "planned.toml")).write_text(profile, encoding="utf-8")
        needs = (each.needs({"profile": str(path), "results": folder}) for each in find(PROJECT / "notebooks", []))
        return list({run.key: run for runs in needs for run in runs}.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", help="the data sets whose runs are trained")
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    options, store = parser.parse_args(), Store(COMMITTED)
    missing = [run for run in planned_runs() if not store.bind_to_records([run])]
    for dataset, count in Counter(run.dataset for run in missing).items():
        print(f"{dataset}: {count} runs are missing")
    done = sweep([run for run in missing if run.dataset in options.sets], store, options.jobs)
    if done.failures:
        sys.exit("\n".join(dict.fromkeys(done.failures.values())))


if __name__ == "__main__":
    main()
