"""What a worker process does with one run: train it, and make its record."""

import os
import platform
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import psutil
import torch
from filelock import FileLock, Timeout

from fewlabel.data import sources
from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import Arrays
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import describe, pick_device, seeded
from fewlabel.runtime.files import digest
from fewlabel.runtime.gpu import is_out_of_memory
from fewlabel.runtime.resume import checkpoint_of, saving_to
from fewlabel.sweep.records import Record
from fewlabel.sweep.run import Outcome, Run

PACKAGES = ("fewlabel", "torch", "transformers", "onnxruntime", "scikit-learn", "numpy")
_one_at_a_time = threading.Lock()  # a process has one random generator, however many threads its Dask worker has

Result = tuple[Record, Arrays] | str  # or what went wrong, so that the other runs can go on


def attempt(run: Run, slots: Path) -> Result:
    """Train one run."""
    try:
        with (
            _claim_device(slots) as device,
            threads(1),
            seeded(run.seed),
            saving_to(checkpoint := checkpoint_of(run.key, device)) as progress,
        ):
            try:
                outcome, status = run.code.train(run, device), "finished"
            except FloatingPointError as error:
                outcome, status = Outcome({}, facts={"error": str(error)}), "diverged"
            times = progress.times()
        checkpoint.unlink(missing_ok=True)
    except (FewlabelError, OSError) as error:
        return str(error)
    except Exception as error:
        if is_out_of_memory(error):
            return "The GPU has too little memory for this run. Use fewer --jobs, or lower max_tokens or batch_size."
        return traceback.format_exc(limit=-3)  # a bug, so its traceback is worth showing
    record = {
        **{name: getattr(run, name) for name in ("kind", "dataset", "method", "seed", "settings", "fingerprint")},
        **({"parameters": run.parameters} if run.parameters else {}),
        "algorithm_version": run.code.version,
        "status": status,
        **_rounded({"scores": outcome.scores, "facts": outcome.facts, **times, "history": outcome.history}),
        "device": describe(device),
        "packages": _versions(run.code.packages),
    }
    return record, outcome.arrays


def attempt_on_a_cluster(run: Run, key: str) -> Result:
    """Refuses a run that this worker's code or data would turn into another one."""
    with _one_at_a_time:
        if run.key != key:
            return "A Dask worker has another version of fewlabel. Install this one there."
        if sources.fingerprint(run.dataset, run.whole) != run.fingerprint:
            return f"A Dask worker has other data for {run.dataset}. Give every worker the same FEWLABEL_DATA."
        return attempt(run, Path(tempfile.gettempdir(), f"fewlabel-slots-{digest(str(Path.home()))}"))


def follow_parent(parent_id: int) -> None:
    """End this worker when the sweep that started it is gone, even by `kill -9`. Ctrl-C is the sweep's to handle."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _claim_device(slots: Path) -> Iterator[torch.device]:
    """The device for one run. Workers spread over the GPUs by locking the first free slot."""
    device = pick_device()
    if device.type != "cuda" or device.index is not None:
        yield device
        return
    slots.mkdir(parents=True, exist_ok=True)
    for slot in count():
        with suppress(Timeout):
            held = FileLock(slots / str(slot)).acquire(timeout=0)
            break
    with held, torch.cuda.device(slot % torch.cuda.device_count()):
        try:
            yield torch.device("cuda", torch.cuda.current_device())
        finally:
            torch.cuda.empty_cache()  # the next run here may be another process's


def _versions(further: tuple[str, ...]) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in PACKAGES + further:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _rounded(value: Any) -> Any:
    """Six significant digits keep a record small and readable."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
