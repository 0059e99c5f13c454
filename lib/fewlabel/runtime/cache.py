"""Arrays that are costly to compute, kept on disk and shared between processes."""

import time
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from fewlabel.runtime.files import atomic, cache_dir

Arrays = dict[str, np.ndarray]


def read_arrays(path: Path) -> Arrays:
    """Read an `.npz` file whole, which checks its CRCs. Any damage raises `ValueError`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return {name: stored[name] for name in stored.files}
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, TypeError) as error:
        raise ValueError(f"{path.name} cannot be read") from error


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write an `.npz` file atomically."""
    with atomic(path) as scratch:
        np.savez(scratch, **arrays)  # type: ignore[arg-type]


def lock(path: Path) -> FileLock:
    """A lock on making `path`. The system drops it when its holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def cached(kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays of `compute()`, made once for each key, with `cpu_seconds`: what they cost their thread."""
    path = cache_dir() / kind / f"{key}.npz"
    with lock(path):
        if path.exists():
            try:
                return read_arrays(path)
            except ValueError:
                warnings.warn(f"The cache file {path} is damaged; computing it again.", stacklevel=2)
        start = time.thread_time()
        arrays = compute()
        arrays["cpu_seconds"] = np.array(time.thread_time() - start)
        write_arrays(path, arrays)
        return arrays
