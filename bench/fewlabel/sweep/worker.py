"""What a worker process does with one run, or with a stack of seeds: train it, and make the records."""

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
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import Arrays
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import describe, pick_device, seeded
from fewlabel.runtime.files import digest
from fewlabel.runtime.gpu import is_out_of_memory
from fewlabel.sweep.records import Record
from fewlabel.sweep.run import Outcome, Run
from fewlabel.training.resume import checkpoint_of, saving_to
from fewlabel.training.stack import Unstackable

PACKAGES = ("fewlabel", "torch", "transformers", "onnxruntime", "scikit-learn", "numpy")
_one_at_a_time = threading.Lock()  # a process has one random generator, however many threads its Dask worker has

Result = tuple[Record, Arrays] | str  # or what went wrong, so that the other runs can go on


def attempt(runs: list[Run], slots: Path) -> list[Result]:
    """Train one run, or a stack of runs that differ only in their seeds. These share the time equally."""
    key = runs[0].key if len(runs) == 1 else digest([run.key for run in runs])
    try:
        with (
            _claim_device(slots) as device,
            threads(1),
            seeded(runs[0].seed),
            saving_to(checkpoint := checkpoint_of(key, device)) as progress,
        ):
            outcomes = _outcomes(runs, device)
            cost = {name: seconds / len(runs) for name, seconds in progress.times().items()}
        checkpoint.unlink(missing_ok=True)
    except (Exception, SystemExit) as error:  # a reader's function may even call exit()
        if len(runs) == 1 or is_out_of_memory(error):
            return [_in_words(error, len(runs))] * len(runs)
        print(f"{runs[0].method} is trained one seed at a time, since {_why_alone(error)}.", flush=True)
        return [result for run in runs for result in attempt([run], slots)]
    cost |= {"stacked_seeds": len(runs)} if len(runs) > 1 else {}
    return [_result(run, outcome, cost, device) for run, outcome in zip(runs, outcomes, strict=True)]


def _outcomes(runs: list[Run], device: torch.device) -> list[Outcome | FloatingPointError]:
    code = runs[0].code
    if code.stacking and len(runs) > 1:
        return code.stacking.train(runs, device)
    try:
        return [code.train(runs[0], device)]
    except FloatingPointError as error:
        return [error]


def _why_alone(error: BaseException) -> str:
    """A fault that has nothing to do with the stack comes again in the first seed, and is reported there."""
    if isinstance(error, Unstackable):
        return str(error)
    if "vmap" in str(error):
        cause = "its step reads a number out of a tensor, picks rows by a mask, or does something else that vmap cannot"
    else:
        cause = "a stack of its seeds fails"
    return f"{cause} ({first_line(error).partition('. ')[0]})"


def _in_words(error: BaseException, seeds: int) -> str:
    if isinstance(error, FewlabelError | OSError):
        return str(error)
    if not is_out_of_memory(error):
        return traceback.format_exc(limit=-3)  # a bug, so its traceback is worth showing
    if seeds > 1:
        return f"The GPU has too little memory for {seeds} seeds at once. With --jobs 1 it trains one at a time."
    return "The GPU has too little memory for this run. Use fewer --jobs, or lower max_tokens or batch_size."


def _result(run: Run, ending: Outcome | FloatingPointError, cost: dict[str, float], device: torch.device) -> Result:
    outcome = ending if isinstance(ending, Outcome) else Outcome({}, facts={"error": str(ending)})
    record = {
        **{name: getattr(run, name) for name in ("kind", "dataset", "method", "seed", "settings", "fingerprint")},
        **({"parameters": run.parameters} if run.parameters else {}),
        **({"edited": run.edited} if run.edited else {}),
        "algorithm_version": run.code.version,
        "status": "finished" if outcome is ending else "diverged",
        **_rounded({"scores": outcome.scores, "facts": outcome.facts, **cost, "history": outcome.history}),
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
        return attempt([run], Path(tempfile.gettempdir(), f"fewlabel-slots-{digest(str(Path.home()))}"))[0]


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
