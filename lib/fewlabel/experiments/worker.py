"""What a worker process does with one run: train it, and write its record."""

import os
import platform
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from fewlabel.errors import FewlabelError
from fewlabel.experiments.records import Store
from fewlabel.experiments.runs import VERSIONS, Outcome, Run
from fewlabel.runtime.devices import describe, pick_device, seeded, threads

PACKAGES = ("fewlabel", "torch", "transformers", "onnxruntime", "scikit-learn", "numpy")


def execute(run: Run, store: Store, slots: Path) -> str | None:
    """Train one run and store it. Returns what went wrong, if anything did, so that the other runs go on."""
    try:
        with _claim_device(slots) as device, threads(1), seeded(run.seed):
            wall, cpu = time.perf_counter(), time.process_time()
            try:
                outcome, status = run.code.train(run, device), "finished"
            except FloatingPointError as error:
                outcome, status = Outcome({}, facts={"error": str(error)}), "diverged"
            times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
        record = {
            **vars(run),
            "algorithm_version": VERSIONS[run.kind],
            "status": status,
            **_rounded({"scores": outcome.scores, "facts": outcome.facts, **times, "history": outcome.history}),
            "device": describe(device),
            "packages": _versions(),
        }
        store.write(run, record, outcome.arrays)
    except (FewlabelError, OSError) as error:
        return str(error)
    except Exception:  # a bug, so its traceback is worth showing
        return traceback.format_exc(limit=-3)
    return None


def follow_parent(parent: int) -> None:
    """End this worker when the sweep that started it is gone, even by `kill -9`. Ctrl-C is the sweep's to handle."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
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
        yield torch.device("cuda", torch.cuda.current_device())


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in PACKAGES:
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
