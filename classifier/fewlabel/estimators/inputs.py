"""What `CESTClassifier` takes as X: texts, pictures, embeddings, or texts that are encoded already."""

import os
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import issparse
from torch import Tensor

from fewlabel.encoders.picture_files import Picture
from fewlabel.encoders.pictures import mark_of
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import digest
from fewlabel.spelling import plain


@dataclass(frozen=True)
class Encoded:
    """An X for fewlabel's own use: texts that have been through an encoder, as `Encoder.states(inner=True)`."""

    vectors: Tensor


def as_texts(X: Any) -> list[str] | None:
    """X as a list of texts, or None if it holds numbers."""
    if isinstance(X, str):
        raise FewlabelError("X is one text. Pass a list of texts, such as [text].")
    if isinstance(X, Encoded) or issparse(X) or getattr(getattr(X, "dtype", None), "kind", "O") in "fiubc":
        return None
    cells = np.asarray(X, dtype=object)
    if not any(isinstance(cell, str) for cell in cells.flat):
        return None
    if cells.size != len(cells):
        raise FewlabelError(f"X has texts and {cells.size // len(cells)} columns. Pass the one column of texts.")
    if missing := np.flatnonzero(pd.isna(cells.ravel())).tolist():
        raise FewlabelError(
            f"Row {missing[0]} of X has no text ({len(missing)} in all). Drop such rows, or fill them in."
        )
    return [str(cell) for cell in cells.flat]


def as_pictures(X: Any, by_name: bool) -> list[Picture] | None:
    """X as a list of paths and Pillow images, or None if it holds none. Strings count as paths only `by_name`."""
    if isinstance(X, PathLike | Image.Image) or (by_name and isinstance(X, str)):
        raise FewlabelError("X is one picture or folder. Pass a list of pictures, such as list(folder.glob('*.jpg')).")
    if isinstance(X, pd.DataFrame | np.ndarray):
        X = np.ravel(X) if np.size(X) == len(X) else ()
    cells = list(X) if isinstance(X, list | tuple | pd.Series | pd.Index | np.ndarray) else []
    if not any(isinstance(cell, PathLike | Image.Image) or (by_name and isinstance(cell, str)) for cell in cells):
        return None
    if odd := [row for row, cell in enumerate(cells) if not isinstance(cell, str | PathLike | Image.Image)]:
        raise FewlabelError(f"Row {odd[0]} of X is neither a path nor a Pillow image ({len(odd)} in all).")
    pictures = [cell if isinstance(cell, Image.Image) else Path(cell) for cell in cells]
    if lost := [each for each in pictures if isinstance(each, Path) and not os.path.isfile(each)]:
        raise FewlabelError(f"There is no file {str(lost[0])[:200]!r} ({len(lost)} in all). This model reads pictures.")
    return pictures


def tidied(text: str, max_tokens: int) -> str:
    reach = 100 * max_tokens  # characters at each end: far more than the tokens that are kept
    if len(text) > 2 * reach:
        text = f"{text[:reach]} {text[-reach:]}"
    return " ".join(text.encode(errors="replace").decode().split())  # a tokenizer refuses half of a surrogate pair


def text_marks(text: str | Picture) -> set[str]:
    """Hashes, of which copies of an example share at least one. Models that ff4e283 saved hold only the first."""
    if not isinstance(text, str):
        return {mark_of(text)}
    return {digest(text.casefold().split()), digest(plain(text).split())}
