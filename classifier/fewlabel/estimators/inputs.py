"""What `CESTClassifier` takes as X: texts, embeddings, or texts that are encoded already."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from torch import Tensor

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


def tidied(text: str, max_tokens: int) -> str:
    reach = 100 * max_tokens  # characters at each end: far more than the tokens that are kept
    if len(text) > 2 * reach:
        text = f"{text[:reach]} {text[-reach:]}"
    return " ".join(text.encode(errors="replace").decode().split())  # a tokenizer refuses half of a surrogate pair


def text_marks(text: str) -> set[str]:
    """Hashes, of which copies of a text share at least one. Models that ff4e283 saved hold only the first."""
    return {digest(text.casefold().split()), digest(plain(text).split())}
