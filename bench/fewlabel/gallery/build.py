"""From the notebooks to the site: ask each for its runs, train those that have no record, and draw each page."""

import os
import sys
import tempfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabel.errors import FewlabelError, check_choice, check_number, counted, first_line
from fewlabel.gallery.dry_run import dry_run
from fewlabel.gallery.kernels import Kernels
from fewlabel.gallery.notebooks import Notebook, find
from fewlabel.gallery.pages import write_page
from fewlabel.gallery.site import write_site
from fewlabel.runtime.cpu import cores
from fewlabel.runtime.devices import device_and_why
from fewlabel.study.places import COMMITTED
from fewlabel.study.profile import OURS, read_profile
from fewlabel.study.study import SETTING_NAMES, OneAtATime, suffix_of
from fewlabel.study.variants import unread
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import Plan, sweep

OWN_FLAG = ("profile", "results", "overrides")  # notebook parameters that are not set through -p
MOST_KERNELS = 8
PATIENCE = 10  # seconds to wait for a Dask scheduler
Parameters = dict[Notebook, dict[str, Any]]


def _value(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _parameters(options: Namespace, notebooks: list[Notebook]) -> Parameters:
    """What each notebook is given. papermill would only warn of a misspelt name, so names are checked here."""
    declared = {name for each in notebooks for name in each.defaults} - set(OWN_FLAG)
    given = {name: _value(text) for name, text in options.parameter}
    for name, text in options.parameter:
        if name in SETTING_NAMES and name != "prefix" and "," in text:  # a sweep
            given[name] = [_value(each.strip()) for each in text.split(",")]
    for name in given:
        check_choice("parameter", name, sorted(declared | set(SETTING_NAMES)))
    if "encoder" in given and Path(str(given["encoder"])).is_dir():  # the notebooks run in their own folders
        given["encoder"] = str(Path(str(given["encoder"])).resolve())
    profile = options.profile if options.profile in OURS else str(Path(options.profile).resolve())
    shared, parameters = {"profile": profile, "results": str(options.results.resolve())}, {}
    for each in notebooks:
        own = {name: value for name, value in given.items() if name in each.defaults}
        # A sweep of one of the notebook's own parameters is an override too, so that its study knows of it.
        passed_on = (given.keys() - own.keys()) | {name for name in own if isinstance(own[name], list)}
        settings = {name: value for name, value in given.items() if name in SETTING_NAMES and name in passed_on}
        parameters[each] = shared | own | {"overrides": settings}
    return parameters


def _needs(parameters: Parameters, failed: dict[str, str]) -> dict[Notebook, list[Run]]:
    """Each notebook's runs. An override that they do not read is taken from it, and one that none reads is refused."""
    needs, unread_by, waiting = {}, [], list(parameters)
    while waiting:
        given = parameters[each := waiting.pop(0)]
        try:
            needs[each] = each.needs(given)
        except OneAtATime as error:
            for value in given["overrides"][error.setting]:
                overrides = given["overrides"] | {error.setting: [value]}
                waiting.append(replace(each, suffix=suffix_of(overrides)))
                own = {error.setting: value} if error.setting in given else {}
                parameters[waiting[-1]] = given | own | {"overrides": overrides}
            continue
        except FewlabelError as error:  # a bad parameter: stop before anything is trained
            raise FewlabelError(f"{error} (In the notebook {each.name}.)") from error
        except Exception as error:  # a notebook's own code may raise anything
            failed[each.name] = repr(error)
            continue
        idle = unread(given["overrides"], needs[each]) if each.has_tag("runs") else []
        if each.suffix and (swept := [name for name in idle if isinstance(given["overrides"][name], list)]):
            value = given["overrides"][swept[0]][0]
            raise FewlabelError(f"No run of {each.path.stem} reads {swept[0]}={value}. Leave that value out.")
        given["overrides"] = {name: value for name, value in given["overrides"].items() if name not in idle}
        unread_by.append(set(idle))
    if not failed and (names := set.intersection(*unread_by)):
        raise FewlabelError(f"No run of the chosen notebooks reads {', '.join(sorted(names))}. Leave it out.")
    return needs


def _draw(
    needs: dict[Notebook, list[Run]], parameters: Parameters, done: Plan, pages: Path, jobs: int
) -> dict[str, str]:
    """Run each notebook and save its page. Returns why each failed one failed."""
    failed: dict[str, str] = {}

    def draw(each: Notebook) -> None:
        try:
            if causes := dict.fromkeys(done.failures[run.key] for run in needs[each] if run.key in done.failures):
                raise FewlabelError("\n  ".join(causes))
            with tempfile.TemporaryDirectory() as scratch:
                executed = Path(scratch, each.path.name)
                kernels.run(each.path, executed, parameters[each])
                write_page(executed, pages / f"{each.name}.ipynb")
        except FewlabelError as error:
            failed[each.name] = str(error)
        print(f"  {'FAILED' if each.name in failed else 'done':7}{each.name}\n", end="", flush=True)

    workers = ThreadPoolExecutor(min(jobs, MOST_KERNELS))
    try:
        with Kernels() as kernels:
            list(workers.map(draw, needs))
    finally:
        workers.shutdown(cancel_futures=True)
    return failed


def _client(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    try:
        from distributed import Client  # an extra

        return Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except ImportError as error:
        raise FewlabelError("--scheduler needs Dask. Install fewlabel again as fewlabel[cluster].") from error
    except (OSError, ValueError) as error:
        raise FewlabelError(f"No Dask scheduler answers at {scheduler} ({first_line(error)}).") from error


def build(options: Namespace, folder: Path) -> dict[str, str]:
    """Do what the options of `fewlabel run` say, for the notebooks in `folder`. Returns why each failed one failed."""
    profile = read_profile(options.profile).name
    if options.jobs is not None:
        check_number("--jobs", options.jobs, 1, whole=True)
    notebooks = find(folder, [name for names in options.only for name in names.split(",")])
    if profile != "smoke" and not options.only:  # a plain redraw needs no model
        notebooks = [each for each in notebooks if not each.has_tag("needs-encoder")]
    for variable in ("FEWLABEL_DATA", "FEWLABEL_CACHE"):  # the notebooks run in their own folders
        if os.environ.get(variable):
            os.environ[variable] = str(Path(os.environ[variable]).expanduser().resolve())

    failed: dict[str, str] = {}
    store = Store(options.results / profile, *[] if profile == "smoke" else [COMMITTED])
    parameters = _parameters(options, notebooks)
    for other in options.merge:
        if options.dry_run:
            store.also += (store.folder_in(other),)
        else:
            print(f"Copied {counted(store.merge(other), 'new record')} from {other}.")
    needs = _needs(parameters, failed)
    redone = [each for each in needs if options.fresh and (options.only or not each.has_tag("kept-by-fresh"))]
    fresh = {run.key for each in redone for run in needs[each]}
    if options.dry_run:
        dry_run({each.name: runs for each, runs in needs.items()}, store, fresh, options.jobs)
        return failed
    print(device_and_why(), flush=True)
    with _client(options.scheduler) as client:
        done = sweep([run for runs in needs.values() for run in runs], store, options.jobs, fresh, client)
    lost = f", {len(done.failures)} failed" if done.failures else ""
    print(f"Runs: {len(done.trained)} trained, {len(done.reused)} reused{lost}.", flush=True)

    print(f"Drawing {counted(len(needs), 'page')} from the notebooks in {folder}:", flush=True)
    failed |= _draw(needs, parameters, done, store.folder / "pages", options.jobs or cores())
    if any(each.name not in failed for each in needs):
        print(write_site(store.folder, folder.parent), end="", file=sys.stderr)
        print(f"To see the results, open {store.folder / 'index.html'} in a browser.")
    return failed
