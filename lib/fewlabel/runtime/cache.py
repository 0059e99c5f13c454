"""Arrays that are costly to compute, kept on disk and shared between processes.

What is cached can betray the texts that it came from, so only its owner may read it.
"""

import os
import time
import warnings
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import atomic

Arrays = dict[str, np.ndarray]
GIGABYTES = 20  # the most that is kept, unless FEWLABEL_CACHE_GB says otherwise
_written: dict[Path, float] = {}  # for each cache, the bytes that this process has added since it last trimmed that


def cache_dir() -> Path:
    """Where downloads and encoded texts are kept: `FEWLABEL_CACHE`, or else the system's place for caches."""
    if chosen := os.environ.get("FEWLABEL_CACHE"):
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("fewlabel", appauthor=False)


def cache_folder(kind: str) -> Path:
    """A folder of the cache that no other user can enter."""
    cache_dir().mkdir(0o700, parents=True, exist_ok=True)
    (folder := cache_dir() / kind).mkdir(exist_ok=True)
    folder.chmod(0o700)
    return folder


def read_arrays(path: Path) -> Arrays:
    """Read an `.npz` file whole, which checks its CRCs. Any damage raises `ValueError`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return {name: stored[name] for name in stored.files}
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, TypeError) as error:
        raise ValueError(f"{path.name} cannot be read") from error


def write_arrays(path: Path, arrays: Arrays, compressed: bool = False, private: bool = False) -> None:
    """Write an `.npz` file atomically."""
    with atomic(path, private) as scratch:
        (np.savez_compressed if compressed else np.savez)(scratch, **arrays)  # type: ignore[arg-type]


def lock(name: str) -> FileLock:
    """A lock that all processes share. The system drops it when its holder dies."""
    return FileLock(cache_folder("locks") / name)


def _trim(added: int) -> None:
    """Delete what was used longest ago, until the rest fits. It looks again after each hundredth of the limit."""
    try:
        limit = 1e9 * float(os.environ.get("FEWLABEL_CACHE_GB") or GIGABYTES)
    except ValueError as error:
        raise FewlabelError("FEWLABEL_CACHE_GB must be a number of gigabytes, such as 20.") from error
    _written[cache_dir()] = _written.get(cache_dir(), limit) + added
    if _written[cache_dir()] < limit / 100:
        return
    _written[cache_dir()], total = 0, 0
    with suppress(FileNotFoundError):  # another process is trimming too
        files = {path: path.stat() for path in cache_dir().glob(f"*/{'[0-9a-f]' * 16}.npz")}
        for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
            total += files[path].st_size
            if total > limit:
                path.unlink()


def is_in_cache(kind: str, key: str) -> bool:
    return (cache_dir() / kind / f"{key}.npz").exists()


def cached(kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays of `compute()`, made once for each key, with `cpu_seconds`: what they cost their thread."""
    path = cache_folder(kind) / f"{key}.npz"
    with lock(key):
        try:
            os.utime(path)
            return read_arrays(path)
        except FileNotFoundError:
            pass
        except ValueError:
            warnings.warn(f"The cache file {path} is damaged; computing it again.", stacklevel=2)
        start = time.thread_time()
        arrays = compute()
        arrays["cpu_seconds"] = np.array(time.thread_time() - start)
        write_arrays(path, arrays, private=True)
    _trim(sum(each.nbytes for each in arrays.values()))
    return arrays
