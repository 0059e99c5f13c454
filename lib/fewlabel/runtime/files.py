"""Hashes and atomic writes."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from fewlabel.errors import FewlabelError


def digest(*parts: object) -> str:
    """16 hexadecimal digits that depend on the content of arrays and JSON values, on any machine."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            sha.update(f"{part.dtype}{part.shape}".encode())
            sha.update(np.ascontiguousarray(part).data)
        else:
            sha.update(json.dumps(part, sort_keys=True).encode())
    return sha.hexdigest()[:16]


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A hash of a file's bytes, remembered for as long as its size and time stay the same."""
    stat = path.stat()
    return _file_digest(path.resolve(), stat.st_size, stat.st_mtime_ns)


@cache
def _file_digest(path: Path, *_stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def atomic(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` on success, so no reader ever sees half a file.

    A `private` file is its owner's alone. Any other keeps the permissions of the file that it replaces.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        if private or path.is_file():
            scratch.touch(0o600)
        yield scratch
        if path.is_file() and not private:
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written in, before any work is done for it."""
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise FewlabelError(f"Cannot write in {existing} ({error.strerror}). Choose another place.") from error


def write_text(path: Path, text: str, private: bool = False) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path, private) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
