"""Where each data set lies, what it is called, and the fingerprint of its content."""

import os
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.files import cache_dir, digest, file_digest

READER_VERSION = 1  # raise it when the same files would be read differently


@dataclass(frozen=True)
class Source:
    title: str
    folder: str = ""  # under the data folder; none for a set that comes in a pip package
    published_as: str = ""  # the key of the paper's figures that stand beside ours, if not the set's own name
    parts: tuple[str, ...] = ()  # for a mixture: the set of the known classes, and the set of the novel texts
    # Rough figures, which serve only to estimate times before the set is here.
    classes: int = 2
    tokens: int = 100  # in a text
    size: int = 25_000  # training texts, or images of the known classes


TEXT = {
    "ag_news": Source("AG News", "text/ag_news", classes=4, tokens=55, size=120_000),
    "dbpedia_14": Source("DBpedia", "text/dbpedia_14", classes=14, tokens=70, size=560_000),
    "imdb": Source("IMDB", "text/imdb", tokens=175),
    "amazon_electronics": Source("Amazon electronics (for Elec)", "text/amazon_electronics", "elec", tokens=110),
    "sst2": Source("SST-2", "text/sst2", tokens=28),
    "banking77": Source("Banking77", "text/banking77", classes=77, tokens=20),
    "imdb_mini": Source("IMDB (mini)", published_as="imdb"),
    "rotten_tomatoes": Source("Rotten Tomatoes"),
}
IMAGES = {
    "mnist": Source("MNIST", "images/MNIST"),
    "fashion_mnist": Source("Fashion-MNIST", "images/FashionMNIST"),
    "cifar10": Source("CIFAR-10", "images/cifar10"),
    "mnist_mini": Source("MNIST (mini)", published_as="mnist"),
}
MIXTURES = {
    "ag_news_with_dbpedia": Source("AG News, with DBpedia texts", parts=("ag_news", "dbpedia_14")),
    "rotten_tomatoes_with_imdb": Source("Rotten Tomatoes, with IMDB texts", parts=("rotten_tomatoes", "imdb_mini")),
}
GENERATED = "synthetic"  # the "data set" of a run that makes its own points from its seed
SOURCES = TEXT | IMAGES | MIXTURES | {GENERATED: Source("Synthetic points")}


@dataclass(frozen=True)
class Dataset:
    """Inputs are a list of texts, or a uint8 array (n, channels, height, width). Labels index `classes`."""

    classes: list[str]
    train: list[str] | np.ndarray
    train_labels: np.ndarray
    test: list[str] | np.ndarray
    test_labels: np.ndarray


def chosen_folder() -> Path | None:
    """The folder that `FEWLABEL_DATA` names. Nothing is downloaded into it, or in its place."""
    root = os.environ.get("FEWLABEL_DATA")
    return Path(root).expanduser() if root else None


def folder_of(name: str) -> Path:
    """The set's folder: under `FEWLABEL_DATA` if that is set, and otherwise in the cache."""
    return (chosen_folder() or cache_dir() / "data") / SOURCES[name].folder


def is_here(name: str) -> bool:
    """Whether the set can be read without a download."""
    return all(not SOURCES[each].folder or folder_of(each).is_dir() for each in SOURCES[name].parts or (name,))


def package_file(package: str, pattern: str) -> Path:
    """A data file that a pip package ships, found without importing the package."""
    try:
        return next(Path(file.locate()) for file in metadata.files(package) or [] if file.match(pattern))
    except (metadata.PackageNotFoundError, StopIteration) as error:
        raise FewlabelError(f"The smoke profile reads its data from a package: pip install {package}") from error


def damaged(path: Path, cause: str) -> FewlabelError:
    """The error for a data file that is not there, or not what it should be."""
    fault = f"is damaged ({cause})" if path.exists() else "is missing"
    return FewlabelError(f"The data file {path} {fault}. Put a good copy there; docs/data.md gives the layout.")


def _fetch(name: str) -> Path:
    from fewlabel.data.download import download

    if not is_here(name):
        download(name)
    return folder_of(name)


def load(name: str) -> Dataset:
    """The whole set, downloaded first if it is not here and `FEWLABEL_DATA` is not set."""
    return _read(name, _fetch(name), _files(name))


def _files(name: str) -> str:
    """A hash of the bytes in the set's folder. A set whose files change is read again."""
    files = _fetch(name).rglob("*") if SOURCES[name].folder else []
    return digest(READER_VERSION, name, {file.name: file_digest(file) for file in files if file.is_file()})


@cache
def _read(name: str, folder: Path, _files: str) -> Dataset:
    from fewlabel.data import images, text

    return (text if name in TEXT else images).read(name, folder)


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
