"""A reader's own data set. It is copied into the cache, where every worker finds it by its name."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fewlabel.data import images as image_files
from fewlabel.data import text as text_files
from fewlabel.data.catalogue import SOURCES, Dataset, Source, own_folder
from fewlabel.data.splits import fixed_sample
from fewlabel.encoders.picture_files import files_in, formats, read_picture
from fewlabel.errors import FewlabelError, counted
from fewlabel.runtime.cache import cache_folder
from fewlabel.runtime.files import digest, write_text
from fewlabel.spelling import is_blank, plain, tidy, usual_spellings

TEST_SHARE = 0.2


def _keep(source: Source, content: str, write: Callable[[Path], None]) -> str:
    """The name ends in a hash of the content, so a changed set is another set."""
    name = f"{re.sub(r'[^a-z0-9]+', '_', source.title.lower())}-{content[:8]}"
    if not (own_folder(name) / "source.json").exists():
        cache_folder("own")  # which makes it private
        write(own_folder(name))
        write_text(own_folder(name) / "source.json", json.dumps(asdict(source)))
    SOURCES[name] = source
    return name


def _copies(count: int, noun: str) -> str:
    return f"We left out {counted(count, noun)} that repeated an earlier one." if count else ""


def _train_and_test(count: int) -> list[np.ndarray]:
    return np.split(fixed_sample(count, 0), [count - max(round(TEST_SHARE * count), 1)])


def text_set(title: str, table: pd.DataFrame, text: str = "text", label: str = "label") -> str:
    """Returns the name to give a `Study`. Every row needs its label: a run keeps a few, and hides the rest.

    `title` is what tables call the set, and `text` and `label` are columns of the `table`.
    A text that comes again is dropped, and a fixed fifth of the rest is the test set.
    """
    if missing := [name for name in (text, label) if name not in table]:
        raise FewlabelError(f"The table has no column {missing[0]!r}. It has: {', '.join(map(repr, table.columns))}.")
    texts, labels = (table[name].astype(object).fillna("").map(str) for name in (text, label))
    if (blank := (texts.map(tidy) == "") | _unlabelled(table[label])).any():
        raise FewlabelError(
            f"Row {blank.idxmax()} lacks a text or a label (-1 is none). For such a table, use CESTClassifier."
        )
    rows = pd.DataFrame({"text": texts, "label": _class_names(labels)})[~texts.map(plain).duplicated()]
    classes, rows["label"] = np.unique(rows["label"].to_numpy(str), return_inverse=True)
    if len(classes) < 2:
        raise FewlabelError(f"The column {label!r} needs at least two classes.")
    train, test = (text_files.columns(rows.iloc[places]) for places in _train_and_test(len(rows)))
    data, source = (
        Dataset(classes.tolist(), *train, *test),
        Source(
            title, own="text", classes=len(classes), size=len(rows), changes=_copies(len(table) - len(rows), "text")
        ),
    )
    return _keep(source, digest(rows.to_numpy().tolist(), data.classes), lambda folder: text_files.write(data, folder))


def _unlabelled(labels: Any) -> np.ndarray:
    """Which rows have a blank or, as scikit-learn marks them, -1. Beside +1 alone, -1 is a class."""
    names = pd.Series(list(labels), dtype=object).fillna("").map(str).map(tidy)
    is_a_sign = set(names) <= {"-1", "1", "+1"}
    return (names.map(is_blank) | ((names == "-1") & (not is_a_sign))).to_numpy()


def _class_names(labels: Any) -> list[str]:
    names = [tidy(str(label)) for label in labels]
    usual = usual_spellings(names)
    return [usual[name] for name in names]


def _read_folder(folder: Path) -> tuple[list[Image.Image], list[str], int]:
    """The pictures, their classes, and the number of other files. A class's pictures may lie in folders of their own.

    What is hidden is left out.
    """
    if not folder.is_dir():
        raise FewlabelError(f"There is no folder {folder}.")
    pictures, labels, others = [], [], 0
    for file in files_in(folder):
        parts = file.relative_to(folder).parts
        if len(parts) < 2 or file.suffix.lower() not in formats():
            others += 1
            continue
        picture = read_picture(file)
        pictures.append(picture.resize((28, 28) if picture.size == (28, 28) else (32, 32)))
        labels.append(parts[0])
    if not pictures:
        raise FewlabelError(f"{folder} has no images. It needs one folder of them for each class.")
    return pictures, labels, others


def _image_labels(labels: Any, count: int) -> list[str]:
    """From a list, an array, a tensor, or a table of one column."""
    values = np.asarray(labels.tolist() if hasattr(labels, "tolist") else labels, dtype=object)
    if values.shape not in ((count,), (count, 1)):
        raise FewlabelError(f"Give one label for each of the {count:,} images; got the shape {values.shape}.")
    if (missing := _unlabelled(values.ravel())).any():
        raise FewlabelError(
            f"Image {missing.argmax()} has no label (-1 is none). Every image needs its class, also a novel one: a run "
            "hides all but a few. For data with few labels, use fewlabel.methods.train."
        )
    return [tidy(str(name)) for name in values.ravel()]


def _as_pictures(images: Any) -> list[Image.Image]:
    values = np.asarray(images)
    if values.ndim == 4 and values.shape[1] in (1, 3):
        values = values.transpose(0, 2, 3, 1)
    if values.ndim == 4 and values.shape[3] == 1:
        values = values[..., 0]
    if not (values.ndim == 3 or values.shape[3:] == (3,)) or not 0 <= values.min() <= values.max() <= 255:
        raise FewlabelError(
            f"Images are (n, h, w), (n, h, w, 3) or (n, 3, h, w), from 0 to 1 or 255; got {values.shape}."
        )
    full = 1 if values.max() <= 1 else 255
    return [Image.fromarray(each) for each in np.rint(values * (255 / full)).astype(np.uint8)]


def image_set(title: str, images: Any, labels: Any = None, *, known: Sequence[Any]) -> str:
    """Returns the name to give a `Study`. `images` is an array with its `labels`, or a folder with one for each class.

    The classes that are not `known` are the novel ones. Grey images are resized for network A, and others for B. A
    picture that comes again is dropped, and a fixed fifth of the rest is the test set. `title` is what tables call it.
    """
    if isinstance(images, str | PathLike):
        pictures, names, others = _read_folder(Path(images))
        names = [tidy(name) for name in names]
    else:
        pictures, others = _as_pictures(images), 0
        names = _image_labels(labels, len(pictures))
    classes = list(dict.fromkeys(tidy(str(name)) for name in np.asarray(known, dtype=object).ravel()))
    novel = sorted(set(names) - set(classes))
    if len(classes) < 2 or not novel or not set(classes) <= set(names):
        raise FewlabelError(
            f"known must name two or more of the classes, and not all: {', '.join(sorted(set(names)))}."
        )

    colour = any(np.ptp(np.asarray(picture.convert("RGB")), axis=2).any() for picture in pictures)
    mode, side = ("RGB", 32) if colour else ("L", 28)
    resized = [np.asarray(each.convert(mode).resize((side, side))) for each in pictures]
    pixels = np.stack(resized).reshape(len(pictures), side, side, -1).transpose(0, 3, 1, 2)
    numbers = pd.Index(classes + novel).get_indexer(names).astype(np.int64)
    firsts = ~pd.Series([each.tobytes() for each in pixels]).duplicated().to_numpy()
    pixels, numbers = pixels[firsts], numbers[firsts]
    if lost := set(range(len(classes + novel))) - set(numbers):
        raise FewlabelError(f"Every image of the class {(classes + novel)[min(lost)]!r} is in another class too.")
    train, test = _train_and_test(len(pixels))
    data = Dataset(classes + novel, pixels[train], numbers[train], pixels[test], numbers[test])
    changes = [f"The pictures are used at {side} × {side} pixels.", _copies(len(firsts) - len(pixels), "picture")]
    changes.append(f"We skipped {counted(others, 'file')} of another format, or in no class's folder." * bool(others))
    sizes: dict[str, Any] = {"known": len(classes), "classes": len(classes + novel), "size": len(train)}
    source = Source(title, own="images", colour=colour, changes=" ".join(filter(None, changes)), **sizes)
    content = digest(pixels, numbers, classes, novel)
    return _keep(source, content, lambda folder: image_files.write(data, folder))
