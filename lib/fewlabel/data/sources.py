"""A data set by its name, and the fingerprint of its content."""

from functools import cache
from pathlib import Path

import numpy as np

from fewlabel.data import images, text
from fewlabel.data.catalogue import (
    GENERATED,
    IMAGES,
    MIXTURES,
    SOURCES,
    TEXT,
    Dataset,
    Source,
    chosen_folder,
    damaged,
    folder_of,
    is_here,
    package_file,
)
from fewlabel.data.download import download
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.files import digest, file_digest

__all__ = [
    "GENERATED",
    "IMAGES",
    "MIXTURES",
    "SOURCES",
    "TEXT",
    "Dataset",
    "Source",
    "chosen_folder",
    "damaged",
    "fingerprint",
    "folder_of",
    "is_here",
    "load",
    "package_file",
]

READER_VERSION = 1  # raise it when the same files would be read differently


def _fetch(name: str) -> Path:
    if not is_here(name):
        download(name)
    return folder_of(name)


def load(name: str) -> Dataset:
    """The whole set, downloaded first if it is not here and `FEWLABEL_DATA` is not set."""
    return _read(name, _fetch(name), _files(name))


def _files(name: str) -> str:
    """A hash of the bytes in the set's folder. A set whose files change is read again."""
    files = _fetch(name).rglob("*") if SOURCES[name].folder or SOURCES[name].own else []
    return digest(READER_VERSION, name, {file.name: file_digest(file) for file in files if file.is_file()})


@cache
def _read(name: str, folder: Path, _files: str) -> Dataset:
    is_text = name in TEXT or SOURCES[name].own == "text"
    return (text if is_text else images).read(name, folder)


def fingerprint(name: str) -> str:
    """A hash of the set's content, however its files are compressed. It is remembered for files with these bytes."""

    def compute() -> Arrays:
        data = load(name)
        return {"fingerprint": np.array(digest(data.train, data.train_labels, data.test, data.test_labels))}

    if name == GENERATED:
        return digest(name)
    if SOURCES[name].parts:
        return digest([fingerprint(part) for part in SOURCES[name].parts])
    if not SOURCES[name].folder:
        return str(compute()["fingerprint"])
    return str(cached("fingerprints", _files(name), compute)["fingerprint"])
