"""A data set by its name, and the fingerprint of its content."""

from functools import cache
from pathlib import Path

import numpy as np

from fewlabel.data import images, text
from fewlabel.data.catalogue import GENERATED, SOURCES, TEXT, Dataset, folder_of, is_here
from fewlabel.data.samples import SAMPLE, sample_fingerprint
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.files import digest, file_digest

READER_VERSION = 3  # raise it when the same files would be read differently


def is_text(name: str) -> bool:
    return name in TEXT or SOURCES[name].own == "text"


def is_our_sample(name: str, whole: bool) -> bool:
    """Whether the set is read from the rows that a download was cut down to."""
    return not whole and (folder_of(name) / SAMPLE).is_dir()


def _fetch(name: str) -> Path:
    if not is_here(name):
        from fewlabel.data.download import download  # late, so that a machine with no network needs no downloader

        download(name)
    return folder_of(name)


def load(name: str, whole: bool = False) -> Dataset:
    """The set, downloaded first if it is not here and `FEWLABEL_DATA` is not set.

    Unless it is wanted `whole`, a downloaded text set is cut down to the sample behind our records.
    """
    return _read(name, _fetch(name), whole, _files(name))


def _files(name: str) -> str:
    """A hash of the bytes in the set's folder. A set whose files change is read again."""
    files = _fetch(name).rglob("*") if SOURCES[name].folder or SOURCES[name].own else []
    return digest(READER_VERSION, name, [file_digest(file) for file in sorted(files) if file.is_file()])


@cache
def _read(name: str, folder: Path, whole: bool, _files: str) -> Dataset:
    if not is_text(name):
        return images.read(name, folder)
    return text.read(name, folder / SAMPLE if is_our_sample(name, whole) else folder)


def fingerprint(name: str, whole: bool = False) -> str:
    """A hash of the set's content, however its files are compressed. It is remembered for files with these bytes."""

    def compute() -> Arrays:
        data = load(name, whole)
        ours = sample_fingerprint(name, data, is_our_sample(name, whole))
        found = ours or digest(data.train, data.train_labels, data.test, data.test_labels)
        return {"fingerprint": np.array(found)}

    if name == GENERATED:
        return digest(name)
    if SOURCES[name].parts:
        return digest([fingerprint(part, whole) for part in SOURCES[name].parts])
    if not SOURCES[name].folder:
        return str(compute()["fingerprint"])
    return str(cached("fingerprints", digest(_files(name), whole), compute)["fingerprint"])
