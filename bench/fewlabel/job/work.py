"""The sweep of a job, stage by stage. `start.py` runs this in the job's folder, and stops it in time."""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from fewlabel.data import sources
from fewlabel.errors import FewlabelError, counted, exit_status
from fewlabel.job.contents import Job, Stage
from fewlabel.runtime.cache import Arrays
from fewlabel.runtime.devices import device_and_why
from fewlabel.study.trials import best_values
from fewlabel.sweep.estimate import Estimator, duration
from fewlabel.sweep.records import Record, Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import sweep
from fewlabel.training.resume import DEADLINE


class JobStore(Store):
    """The sweep trains the runs with the job's own models. This files each record as that of the run at home."""

    def __init__(self, job: Job) -> None:
        super().__init__(Path("results", job.profile))
        self.job, self.at_home = job, {job.localised(run).key: run for run in job.runs}

    def path(self, run: Run) -> Path:
        return super().path(self.at_home.get(run.key, run))

    def _found(self, run: Run) -> Path:
        return self.path(run)

    def write(self, run: Run, record: Record, arrays: Arrays) -> None:
        run, facts = self.at_home[run.key], dict(record["facts"])
        if "model_revision" in facts:
            facts["model_revision"] = self.job.models[run.settings["encoder"]].revision
        if any(self.job.models[name].is_halved for name in run.models.values()):
            facts["model_carried_in"] = "float16"
        super().write(run, record | {"settings": run.settings, "facts": facts}, arrays)

    def everything(self, dataset: str, kind: str) -> list[Record]:
        """With the settings that the sweep sees, so that their times serve their other seeds."""
        settings = {run.key: self.job.localised(run).settings for run in self.at_home.values()}
        return [each | {"settings": settings.get(each["key"], {})} for each in super().everything(dataset, kind)]


def waiting(job: Job, store: JobStore) -> Iterator[Stage]:
    """Each stage with its missing runs, as the trials decide at that moment.

    Until they have decided, one candidate's stages stand for all, and keep their `only_if`.
    """
    first = next((stage.only_if for stage in job.stages if stage.only_if), {})
    for stage in job.stages:
        chosen = best_values(job.trials, [(run, record) for run in job.trials if (record := store.read(run))])
        is_wanted = stage.only_if in ({}, chosen or first)
        if is_wanted and (missing := [job.localised(run) for run in stage.runs if not store.read(run)]):
            yield Stage(stage.title, missing, {} if chosen else stage.only_if)


def how_long(seconds: float, is_sure: bool) -> str:
    if is_sure:
        return f"about {duration(seconds)}"
    return f"at least {duration(seconds)}" if seconds else "no estimate of the time"


def say_what_fits(stages: list[Stage], estimator: Estimator, deadline: float, every_stage: bool) -> None:
    """Timing uses up the slot too, so it ends at the first stage that does not fit."""
    needed, is_sure = 0.0, True
    for place, stage in enumerate(stages):
        expected = estimator(stage.runs)
        left, needed = deadline - time.time() - needed, needed + expected.total
        is_sure = is_sure and not expected.unknown
        length = how_long(expected.total, not expected.unknown)
        if left >= expected.total:
            verdict = "It fits." if is_sure else "It may fit."
        else:
            verdict = f"About {max(left, 0) / expected.total:.0%} of it fits." if left > 0 else "It does not fit."
        print(f"  {stage.title}: {counted(len(stage.runs), 'run')}, {length}. {verdict}", flush=True)
        if left < expected.total and not every_stage and stages[place + 1 :]:
            return print(f"  Then: {'; '.join(each.title for each in stages[place + 1 :])}.", flush=True)
    print(f"In all: {how_long(needed, is_sure)}.", flush=True)


def work(jobs: int | None, dry_run: bool) -> int:
    job = Job.load(Path())
    store, jobs, failures = JobStore(job), jobs or job.jobs, dict[str, str]()
    print(device_and_why(), flush=True)
    if stages := list(waiting(job, store)):
        say_what_fits(stages, Estimator(store, jobs), float(os.environ[DEADLINE]), dry_run)
    if dry_run:
        return 0
    for stage in waiting(job, store):
        if stage.only_if:
            print(f"{stage.title} must wait, since a trial failed.", flush=True)
            continue
        for run in {(run.dataset, run.whole): run for run in stage.runs}.values():
            if sources.fingerprint(run.dataset, run.whole) != run.fingerprint:
                raise FewlabelError(f"The job's copy of {run.dataset} has changed. Copy the job again.")
        print(f"{stage.title}:", flush=True)
        failed = sweep(stage.runs, store, jobs, announce=False).failures
        for cause in dict.fromkeys(failed.values()):
            print(f"Failed: {cause}", file=sys.stderr, flush=True)
        failures |= failed
    print(f"{counted(len(failures), 'run')} failed." if failures else "The job is finished.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(exit_status(lambda: work(*json.loads(sys.argv[1]))))
