"""From the notebooks to the site: ask each for its runs, train those that have no record, and draw each page."""

import sys
import tempfile
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from fewlabel.errors import FewlabelError, counted, first_line
from fewlabel.gallery.dry_run import dry_run
from fewlabel.gallery.kernels import Kernels
from fewlabel.gallery.needs import Parameters, needs_of, store_of
from fewlabel.gallery.notebooks import Notebook
from fewlabel.gallery.pages import write_page
from fewlabel.gallery.readme import renew_findings
from fewlabel.gallery.site import write_site
from fewlabel.runtime.cpu import cores
from fewlabel.runtime.devices import device_and_why
from fewlabel.study.places import COMMITTED, SHIPPED
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import Plan, sweep

MOST_KERNELS = 8
PATIENCE = 10  # seconds to wait for a Dask scheduler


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
        except Exception as error:  # whatever a notebook holds or does, the others go on
            failed[each.name] = str(error) if isinstance(error, FewlabelError) else repr(error)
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
    with store_of(options) as store:
        needs, parameters, fresh, failed = needs_of(options, folder)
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
    is_scored = "claims" in {each.name for each in needs} - failed.keys() and not options.parameter
    if is_scored and store.folder.resolve() == COMMITTED.resolve() and (SHIPPED / "README.md").exists():
        renew_findings(SHIPPED)
    if any(each.name not in failed for each in needs):
        print(write_site(store.folder, folder.parent), end="", file=sys.stderr)
        print(f"To see the results, open {store.folder / 'index.html'} in a browser.")
    return failed
