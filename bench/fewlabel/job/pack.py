"""`fewlabel pack`: from the plan, or from some notebooks, to a folder that holds the missing runs and all they need."""

import json
import shutil
import tarfile
import tempfile
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

from fewlabel.errors import FewlabelError, check_choice, check_number, counted
from fewlabel.gallery.needs import needs_of, store_of
from fewlabel.job import cargo
from fewlabel.job.contents import Job, Stage
from fewlabel.runtime.files import check_writable, write_text
from fewlabel.study import planned
from fewlabel.study.study import Study
from fewlabel.study.titles import title
from fewlabel.sweep.records import AGAIN, Store
from fewlabel.sweep.schedule import plan


def planned_job(options: Namespace, profile: str) -> Job:
    """Until a profile's trials are stored, the job holds them, and its other runs for each value that could win."""
    sets = list(dict.fromkeys(part.dataset for part in planned.PLAN))
    for name in (chosen := options.plan.split(",") if options.plan else sets):
        check_choice("data set of the plan", name, sets)
    job, by_set = Job(profile, []), defaultdict(list)
    for part in planned.PLAN:
        if part.dataset in chosen:
            by_set[part.profile, part.dataset].append(part)
    for (size, dataset), parts in by_set.items():
        study = Study(size, options.results)
        candidates = [] if study.chosen else list({str(run.swept): run.swept for run in study.trials}.values())
        if candidates and not job.trials:
            job.trials = study.trials
            job.stages.append(Stage(f"Trials of the learning rates for {study.name}", study.trials))
        for values in candidates or [{}]:
            study = Study(size, options.results, overrides=values)
            runs = [run for part in parts for run in part.runs(study)]
            job.stages.append(Stage(f"{title(dataset)} at {study.name}", runs, values))
    return job


def notebooks_job(options: Namespace, folder: Path, profile: str) -> tuple[Job, set[str]]:
    """The job, and the keys of those of its runs that are trained even if they have a record."""
    needs, by_set = needs_of(options, folder), defaultdict(list)
    for name, cause in needs.failed.items():
        raise FewlabelError(f"The notebook {name} cannot say which runs it needs: {cause}")
    for run in (run for runs in needs.runs.values() for run in runs):
        by_set[run.dataset].append(run)
    return Job(profile, [Stage(title(dataset), runs) for dataset, runs in by_set.items()]), needs.fresh


def keep_missing(job: Job, store: Store, fresh: set[str]) -> set[str]:
    """Bind the job's runs to their data, and drop those that have a record. Returns the `fresh` ones' new keys."""
    found = plan(job.runs, store, fresh)
    if found.failures:
        raise FewlabelError("\n".join(dict.fromkeys(found.failures.values())))
    for notice in found.notices:
        print(notice)
    missing = set(found.to_train)
    for stage in job.stages:
        stage.runs = list({run.key: replace(found.bound[run.key]) for run in stage.runs if run.key in missing}.values())
    job.stages = [stage for stage in job.stages if stage.runs]
    job.trials = [replace(run, fingerprint=found.bound[run.key].fingerprint) for run in job.trials]
    return {found.bound[key].key for key in fresh}


def summary(job: Job) -> list[str]:
    """A line for each stage. Of the stages that wait for the trials, only one of each title will be trained."""
    sizes = {stage.title: len(stage.runs) for stage in job.stages}
    return [f"  {name}: {counted(size, 'run')}" for name, size in sizes.items()]


def write_job(job: Job, folder: Path, home: Store, again: set[str], wheels: list[str]) -> None:
    for dataset, whole in dict.fromkeys((run.dataset, run.whole) for run in job.runs):
        cargo.copy_data(dataset, whole, folder)
    for name in dict.fromkeys(name for run in job.runs for name in run.models.values()):
        job.models[name] = cargo.copy_model(name, folder)
    cargo.copy_code(folder)
    if wheels:
        cargo.download_wheels(wheels, folder)
    job.save(folder)
    write_text(folder / "runs.txt", "\n".join(summary(job)) + "\n")
    sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in folder.rglob("*") if file.is_file()}
    write_text(folder / "job.json", json.dumps({"wheels": wheels, "files": dict(sorted(sizes.items()))}, indent=1))

    store = Store(folder / "results" / job.profile)
    for run, record in home.stored(job.trials):  # the choice rests on these too
        store.write(run, record, {})
    if again:
        write_text(store.folder / AGAIN, "\n".join(sorted(again)) + "\n")


def cut(folder: Path, megabytes: float) -> list[Path]:
    """The folder as a tar file in parts, beside it. Their names sort in their order."""
    parts = []
    with tempfile.TemporaryFile(dir=folder.parent) as whole:
        with tarfile.open(fileobj=whole, mode="w") as archive:
            archive.add(folder, folder.name)
        whole.seek(0)
        for number in count(1):
            if not (content := whole.read(int(megabytes * 1e6))):
                break
            parts.append(folder.with_name(f"{folder.name}.tar.{number:05}"))
            parts[-1].write_bytes(content)
    return parts


def _check(options: Namespace, is_the_plan: bool) -> None:
    if options.scheduler:
        raise FewlabelError("A job is trained on one machine, so pack takes no --scheduler.")
    if options.plan and not is_the_plan:
        raise FewlabelError("--plan cannot be combined with --profile, --only, --fresh or -p, which choose other runs.")
    if options.parts is not None:
        check_number("--parts", options.parts, 0.1)
    folder = options.folder.resolve()
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    taken = [each for each in folder.parent.glob("*.tar.*") if each.name.startswith(f"{folder.name}.tar.")]
    if not is_free or taken:
        raise FewlabelError(f"{(taken or [folder])[0]} is there already. Merge any results, and delete or rename it.")
    check_writable(folder.parent)


def pack(options: Namespace, notebooks: Path) -> None:
    is_the_plan = not (options.profile or options.only or options.parameter or options.fresh)
    options.profile = options.profile or "laptop"
    _check(options, is_the_plan)
    with store_of(options) as store:
        name = store.folder.name
        job, fresh = (planned_job(options, name), set()) if is_the_plan else notebooks_job(options, notebooks, name)
        again, job.jobs = keep_missing(job, store, fresh), options.jobs
        if not job.stages:
            return print("Every run has a record, so there is nothing to pack.")
        print("\n".join(["The missing runs, in their order:", *summary(job)]), flush=True)
        if options.dry_run:
            return None
        folder = options.folder.resolve()
        wheels = [] if options.wheels == "none" else [*cargo.USUAL_WHEELS, *filter(None, options.wheels.split(","))]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
            (made := Path(scratch, folder.name)).mkdir()
            write_job(job, made, store, again, wheels)
            shutil.rmtree(folder, ignore_errors=True)  # it is empty
            made.rename(folder)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6
    print(f"Packed {options.folder} ({size:,.0f} MB).")
    if options.parts:
        parts = cut(folder, options.parts)
        print(f"It is also beside that folder in {counted(len(parts), 'part')}. Join them with: ", end="")
        print(f"cat {folder.name}.tar.* | tar -x")
    print(f"On the other machine, run: python3 {folder.name}/work.py --minutes 9")
