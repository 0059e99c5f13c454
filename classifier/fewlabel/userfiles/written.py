"""No work is overwritten: a file is replaced only if it is, byte for byte, one that fewlabel wrote.

The cache keeps the hash of each such file. If the cache is lost, nothing is replaced without `--force`.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import cache_dir, cache_folder
from fewlabel.runtime.files import atomic


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_ours(path: Path) -> bool:
    return path.is_file() and (cache_dir() / "written" / _hash(path)).exists()


def check_replaceable(path: Path, force: bool) -> None:
    if path.exists() and not (force or is_ours(path)):
        raise FewlabelError(
            f"{path} exists and is not as fewlabel wrote it, so it may hold labels or other work. "
            "Choose another name, move it away, or replace it with --force."
        )


@contextmanager
def replacing(path: Path, force: bool, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that then replaces `path`. The check comes last, since someone may be editing that file."""
    with atomic(path, private) as scratch:
        yield scratch
        check_replaceable(path, force)
        with suppress(OSError):  # a cache that cannot be written costs the next command a --force, and no more
            (cache_folder("written") / _hash(scratch)).touch()
