"""Fetching a data set from its official source into the cache."""

import os
import socket
import tempfile
from pathlib import Path

import pandas as pd
import pooch
from huggingface_hub import hf_hub_download

from fewlabel.data import text
from fewlabel.data.catalogue import SOURCES, TEXT, Dataset, chosen_folder, folder_of
from fewlabel.data.samples import SAMPLE, our_sample, with_brackets
from fewlabel.data.splits import fixed_sample, shuffled
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import lock

TIMEOUT = 20  # seconds of silence before a host counts as unreachable
RETRIES = 2
GITHUB = "https://raw.githubusercontent.com"
AMAZON = "hsqmlzno1/HATN/23facdb09a5ec0f29e9f69c5733e7ac7977b2211/raw_data/electronics"
BANKING = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
HUB = {  # repository, and the path of a split's file in it
    "ag_news": ("fancyzhx/ag_news", "data/{}-00000-of-00001.parquet"),
    "dbpedia_14": ("fancyzhx/dbpedia_14", "dbpedia_14/{}-00000-of-00001.parquet"),
    "imdb": ("stanfordnlp/imdb", "plain_text/{}-00000-of-00001.parquet"),
    "sst2": ("SetFit/sst2", "{}.jsonl"),
}
REVISIONS = {
    "ag_news": "eb185aade064a813bc0b7f42de02595523103ca4",
    "dbpedia_14": "9abd46cf7fc8b4c64290f26993c540b92aa145ac",
    "imdb": "e6281661ce1c48d982bc483cf8a173c1bbeb5d31",
    "sst2": "00ea8ccb7a54b4e3780a3e51aa3f80361ff849c0",
}
CLASSES = {
    "ag_news": "World Sports Business Sci/Tech",
    "dbpedia_14": "Company EducationalInstitution Artist Athlete OfficeHolder MeanOfTransportation Building "
    "NaturalPlace Village Animal Plant Album Film WrittenWork",
}
TORCHVISION = {"mnist": "MNIST", "fashion_mnist": "FashionMNIST", "cifar10": "CIFAR10"}


def download(name: str) -> None:
    """Fill the set's folder, which appears whole or not at all."""
    folder = folder_of(name)
    if chosen_folder():
        raise FewlabelError(
            f"The data set {name} is missing: there is no folder {folder}. Put it there (docs/data.md gives the "
            "layout), or unset FEWLABEL_DATA to download it."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with lock(name), tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        if folder.is_dir():  # another process has just fetched it
            return
        target = Path(scratch, folder.name)
        target.mkdir()
        try:
            (_texts if name in TEXT else _images)(name, target)
        except Exception as error:  # each client has errors of its own, and all mean the same here
            raise FewlabelError(
                f"Cannot download {name} ({first_line(error)}). Check your connection, or put the set in "
                f"$FEWLABEL_DATA/{SOURCES[name].folder}; docs/data.md gives the layout."
            ) from error
        target.rename(folder)


def _from_github(path: str, scratch: Path) -> Path:
    pooch.get_logger().setLevel("WARNING")
    files = pooch.create(scratch, f"{GITHUB}/", registry={path: None}, retry_if_failed=RETRIES)
    return Path(files.fetch(path, downloader=pooch.HTTPDownloader(timeout=TIMEOUT)))


def _from_hub(name: str, split: str) -> pd.DataFrame:
    repository, pattern = HUB[name]
    file = hf_hub_download(
        repository,
        pattern.format(split),
        repo_type="dataset",
        revision=REVISIONS[name],
        endpoint=os.environ.get("HF_ENDPOINT"),
    )
    rows = pd.read_json(file, lines=True) if pattern.endswith("jsonl") else pd.read_parquet(file)
    if name == "sst2":
        rows["text"] = rows["text"].map(with_brackets)
    if "content" in rows:
        rows["text"] = rows["title"].str.strip() + " " + rows["content"].str.strip()
    return rows


def _texts(name: str, folder: Path) -> None:
    scratch, classes = folder.with_name("download"), CLASSES.get(name, "negative positive").split()
    if name in HUB:
        train, test = (_from_hub(name, split) for split in ("train", "test"))
    elif name == "banking77":
        train, test = (pd.read_csv(_from_github(f"{BANKING}/{split}.csv", scratch)) for split in ("train", "test"))
        classes = sorted(set(train["category"]))
        train, test = (rows.assign(label=rows["category"].map(classes.index)) for rows in (train, test))
    elif name != "amazon_electronics":
        raise LookupError("it has no known source")
    else:  # two files of reviews, one a line, with no official split
        files = [_from_github(f"{AMAZON}/review_{mood}", scratch).read_text("utf-8", "replace") for mood in classes]
        lines = [(line.strip(), label) for label, file in enumerate(files) for line in file.split("\n") if line.strip()]
        rows = pd.DataFrame(lines, columns=["text", "label"]).drop_duplicates("text")
        rows = rows.iloc[shuffled(len(rows), seed=0)]
        train, test = rows[len(rows) // 3 :], rows[: len(rows) // 3]

    everything = _dataset(classes, train, test)
    if sample := our_sample(name, everything):
        text.write(sample, folder / SAMPLE)

    def letters(rows: pd.DataFrame) -> pd.Series:
        return rows["text"].str.lower().str.replace(r"[\W_]+", "", regex=True)

    in_train = letters(train)
    train = train[~in_train.duplicated() & ~in_train.isin(letters(test))]  # no test text may be trained on
    text.write(_dataset(classes, *(rows.iloc[fixed_sample(len(rows), 0)] for rows in (train, test))), folder)


def _dataset(classes: list[str], train: pd.DataFrame, test: pd.DataFrame) -> Dataset:
    return Dataset(classes, *text.columns(train), *text.columns(test))


def _images(name: str, folder: Path) -> None:
    import torchvision

    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(TIMEOUT)  # torchvision has no limit of its own
    try:
        root = folder if name == "cifar10" else folder.parent  # it adds the folder's name for the other two
        getattr(torchvision.datasets, TORCHVISION[name])(str(root), download=True)
    finally:
        socket.setdefaulttimeout(before)
