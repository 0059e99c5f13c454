"""Hashes, atomic writes and the cache folder."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from fewlabel.errors import FewlabelError


def cache_dir() -> Path:
    """Where downloads and encoded texts are kept: `FEWLABEL_CACHE`, or else the system's place for caches."""
    if chosen := os.environ.get("FEWLABEL_CACHE"):
        return Path(chosen).expanduser()
    as_on_linux = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "fewlabel"
    return as_on_linux if as_on_linux.is_dir() else platformdirs.user_cache_path("fewlabel", appauthor=False)


@contextmanager
def empty_cache() -> Iterator[None]:
    """Inside the block, the cache is a new and temporary folder."""
    usual = os.environ.get("FEWLABEL_CACHE", "")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEWLABEL_CACHE"] = folder
        try:
            yield
        finally:
            os.environ["FEWLABEL_CACHE"] = usual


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
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` on success, so no reader ever sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        if replacing := path.is_file():
            scratch.touch(0o600)  # private until it gets the permissions of the file that it replaces
        yield scratch
        if replacing:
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


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
