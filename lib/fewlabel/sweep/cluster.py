"""The sweep on a Dask cluster. Workers train and send their records back, so only this machine writes results."""

import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fewlabel.data import sources
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.files import digest
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run
from fewlabel.sweep.worker import Result, attempt, keep

PATIENCE = 10  # seconds to wait for the scheduler
_one_at_a_time = threading.Lock()  # a process has one random generator, however many threads its worker has


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise FewlabelError("--scheduler needs Dask. Install it with: pip install -e '.[cluster]'") from error
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FewlabelError(
            f"No Dask scheduler answers at {address} ({first_line(error)}). Give its address as tcp://HOST:PORT."
        ) from error
    try:
        yield client
    finally:
        client.close()


def _on_a_worker(run: Run, key: str) -> Result:
    """Refuses a run that this worker's code or data would turn into another one."""
    with _one_at_a_time:
        try:
            if run.key != key:
                return "A Dask worker has another version of fewlabel. Install this one there."
            if sources.fingerprint(run.dataset) != run.fingerprint:
                return f"A Dask worker has other data for {run.dataset}. Give every worker the same FEWLABEL_DATA."
        except FewlabelError as error:
            return f"On a Dask worker: {error}"
        return attempt(run, Path(tempfile.gettempdir(), f"fewlabel-slots-{digest(str(Path.home()))}"))


def on_cluster(queue: dict[str, Run], store: Store, client: Any) -> Iterator[tuple[str, str | None]]:
    """Each run's key as it ends, and what went wrong. Dask hands a dead worker's runs to the others."""
    from distributed import KilledWorker, as_completed

    if not client.nthreads():
        print("The scheduler has no workers yet; waiting for them.", file=sys.stderr)
    keys = {
        client.submit(_on_a_worker, run, run.key, pure=False, priority=-place): key
        for place, (key, run) in enumerate(queue.items())
    }
    for future in as_completed(list(keys), loop=client.loop):
        key = keys.pop(future)
        try:
            result = future.result()
        except KilledWorker:
            result = "A run killed every Dask worker that tried it, perhaps for lack of memory."
        except (CancelledError, OSError):
            result = "The Dask scheduler was lost. The finished runs are kept: run again to go on."
        except Exception as error:  # most often, a worker that cannot import fewlabel
            result = f"A Dask worker failed ({first_line(error)}). Is fewlabel installed there?"
        future.release()
        yield key, keep(queue[key], result, store)
