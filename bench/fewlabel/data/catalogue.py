"""What each data set is called, and where it lies."""

import json
import os
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import cache_dir


@dataclass(frozen=True)
class Source:
    title: str
    folder: str = ""  # under the data folder; none for a set that comes in a pip package
    published_as: str = ""  # the key of the paper's figures that stand beside ours, if not the set's own name
    parts: tuple[str, ...] = ()  # for a mixture: the set of the known classes, and the set of the novel texts
    colour: bool = False  # of images: 32 x 32 in colour, or else 28 x 28 in grey
    known: int = 5  # of images: so many classes come first, and the rest are novel
    own: str = ""  # "text" or "images" for a reader's own set
    changes: str = ""  # of such a set: sentences on what was left out or altered when it was read
    sample: int = 0  # if our stored runs have only a sample of the set: its training texts
    # Rough figures, which serve only to estimate times before the set is here.
    classes: int = 2
    tokens: int = 100  # in a text
    size: int = 25_000  # training texts, or images of the known classes


TEXT = {
    "ag_news": Source("AG News", "text/ag_news", classes=4, tokens=55, size=120_000, sample=4000),
    "dbpedia_14": Source("DBpedia", "text/dbpedia_14", classes=14, tokens=70, size=560_000, sample=5600),
    "imdb": Source("IMDB", "text/imdb", tokens=175, sample=19_902),
    "amazon_electronics": Source(
        "Amazon electronics (for Elec)", "text/amazon_electronics", "elec", tokens=110, size=3700
    ),
    "sst2": Source("SST-2", "text/sst2", tokens=25, size=6900),
    "banking77": Source("Banking77", "text/banking77", classes=77, tokens=20, size=10_000),
    "imdb_mini": Source("IMDB (mini)", published_as="imdb"),
    "rotten_tomatoes": Source("Rotten Tomatoes"),
}
IMAGES = {
    "mnist": Source("MNIST", "images/MNIST"),
    "fashion_mnist": Source("Fashion-MNIST", "images/FashionMNIST"),
    "cifar10": Source("CIFAR-10", "images/cifar10", colour=True),
    "mnist_mini": Source("MNIST (mini)", published_as="mnist"),
}
MIXTURES = {
    "ag_news_with_dbpedia": Source("AG News, with DBpedia texts", parts=("ag_news", "dbpedia_14")),
    "rotten_tomatoes_with_imdb": Source("Rotten Tomatoes, with IMDB texts", parts=("rotten_tomatoes", "imdb_mini")),
}
GENERATED = "synthetic"  # the "data set" of a run that makes its own points from its seed


def own_folder(name: str) -> Path:
    return cache_dir() / "own" / name


class _Sources(dict[str, Source]):
    def __missing__(self, name: str) -> Source:
        """A reader's own set, which another process has put in the cache."""
        if not (file := own_folder(name) / "source.json").exists():
            raise KeyError(name)
        return Source(**json.loads(file.read_text(encoding="utf-8")))


SOURCES = _Sources(TEXT | IMAGES | MIXTURES | {GENERATED: Source("Synthetic points")})


def published_key(name: str) -> str:
    """What the papers' tables call the set."""
    return SOURCES[name].published_as or name


@dataclass(frozen=True)
class Dataset:
    """Inputs are a list of texts, or a uint8 array (n, channels, height, width). Labels index `classes`."""

    classes: list[str]
    train: list[str] | np.ndarray
    train_labels: np.ndarray
    test: list[str] | np.ndarray
    test_labels: np.ndarray
    known: int = Source.known
    is_own: bool = False  # a reader's images


def chosen_folder() -> Path | None:
    """The folder that `FEWLABEL_DATA` names. Nothing is downloaded into it, or in its place."""
    root = os.environ.get("FEWLABEL_DATA")
    return Path(root).expanduser() if root else None


def folder_of(name: str) -> Path:
    """The set's folder: under `FEWLABEL_DATA` if that is set, and otherwise in the cache."""
    if SOURCES[name].own:
        return own_folder(name)
    return (chosen_folder() or cache_dir() / "data") / (SOURCES[name].folder or name)  # a job copies a package's set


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
