"""`CESTClassifier`: a text classifier from a few labels and a pool of unlabelled texts."""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from fewlabel.cest.settings import Settings
from fewlabel.encoders.encoder import Encoder, opened
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.encoders.tuning import Tuning, tune
from fewlabel.errors import BackendError, FewlabelError, check_choice, check_number
from fewlabel.estimators.base import FewLabelClassifier, training
from fewlabel.refine.recipe import fit_vectors
from fewlabel.refine.vector_model import VectorModel
from fewlabel.runtime.devices import cores, pick_device, seeded, threads

TUNED = "encoder."  # starts the saved names of a `Tuning`'s changes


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


class CESTClassifier(FewLabelClassifier):
    """Contrast-enhanced self-training on an encoder's vectors, made safe for unequal and for novel classes.

    X holds texts (a list, or one pandas column) or ready-made embeddings (n, width). In y, -1, None and NaN mark an
    unlabelled row.

    Parameters
    ----------
    encoder : a Hugging Face name or folder. It is not used for embeddings.
    backend : "onnx-int8", "torch", or "auto", which takes the first on a CPU if it works for the encoder.
    max_tokens : a longer text loses its middle.
    encoder_steps : first train the encoder itself on the labelled texts; try 15. The default, 0, keeps it frozen.
    iterations : rounds of self-training; 0 trains on the labels alone.
    novel_safe : weight down the unlabelled texts that look like none of the labelled classes.
    tau, lam, k : PHCE's clip (eq. 16), the weight of the contrastive term, and the edges that a node keeps (eq. 13).
    verbose : show progress while texts are encoded.
    random_state : a seed, for the same model every time.

    Attributes
    ----------
    classes_ : the labels, sorted.
    class_shares_ : the estimated share of each class in the pool.
    """

    def __init__(
        self,
        encoder: str = EncoderSettings.encoder,
        *,
        backend: str = "auto",
        max_tokens: int = 192,
        encoder_steps: int = 0,
        iterations: int = 10,
        novel_safe: bool = True,
        tau: float = 10.0,
        lam: float = 0.75,
        k: int = 2,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.encoder = encoder
        self.backend = backend
        self.max_tokens = max_tokens
        self.encoder_steps = encoder_steps
        self.iterations = iterations
        self.novel_safe = novel_safe
        self.tau = tau
        self.lam = lam
        self.k = k
        self.verbose = verbose
        self.random_state = random_state

    @training()
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the labelled and the unlabelled rows. Encoded texts are cached on disk, so a refit is quick."""
        settings = Settings(iterations=self.iterations, tau=self.tau, lam=self.lam, k=self.k, passes=4)
        check_choice("novel_safe", self.novel_safe, (True, False))
        check_choice("backend", self.backend, ("auto", "onnx-int8", "torch"))
        check_number("encoder_steps", self.encoder_steps, 0, whole=True)
        for learnt in ("model_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(learnt, None)
        texts = as_texts(X)
        if texts is None and self.encoder_steps:
            raise FewlabelError("encoder_steps needs texts, and X holds embeddings. Pass texts, or set it to 0.")
        rows = self._numbers(X, fitting=True) if texts is None else texts
        known, labels = self._read_labels(rows, y)
        self._reader: EncoderSettings | None = None
        self._notes: dict[str, Any] = {}
        self._tuning: Tuning | None = None
        vectors = rows if isinstance(rows, Tensor) else self._first_encoding(rows, known, labels)
        with seeded(self._seed()), threads(1):
            self.model_ = fit_vectors(vectors[known], labels, vectors[~known], settings, self.novel_safe).double()
        return self

    @property
    def class_shares_(self) -> np.ndarray:
        return self.model_.shares.numpy()

    def novelty(self, X: Any) -> np.ndarray:
        """From 0 to 1: how unlike every labelled class each row is. A new text of a known class has about 0.5."""
        return self.predict_proba_and_novelty(X)[1]

    def predict_proba_and_novelty(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba` and `novelty`, from one pass through the encoder."""
        check_is_fitted(self, "model_")
        vectors = self._vectors(X)
        return self.model_(vectors).softmax(1).numpy(), self.model_.strangeness(vectors).sigmoid().numpy()

    def encode(self, texts: list[str], *, cache: bool = True, tuned: bool = True) -> Tensor:
        """The vectors (n, layers, width) that the model reads. Without `tuned`, those from before `encoder_steps`."""
        encoder, title = self._opened(tuned), "Encoding" if self.verbose else ""
        texts = [tidied(text, encoder.settings.max_tokens) for text in texts]
        return cast(Tensor, encoder.states(texts, inner=True, jobs=cores(), cache=cache, title=title))

    @property
    def columns_(self) -> tuple[str | None, str | None]:
        """The columns of texts and of labels in the file that it was fitted on, if it was. They are saved with it."""
        text, label = self._notes.get("columns", (None, None))
        return text, label

    @columns_.setter
    def columns_(self, names: tuple[str, str]) -> None:
        self._notes["columns"] = names

    def _numbers(self, X: Any, fitting: bool) -> Tensor:
        """(n, layers, width). Ready-made embeddings are one layer."""
        if isinstance(X, Encoded):
            return X.vectors
        checked = validate_data(self, X, dtype=np.float32 if fitting else np.float64, reset=fitting)
        return torch.tensor(np.ascontiguousarray(checked))[:, None]

    def _first_encoding(self, texts: list[str], known: Tensor, labels: Tensor) -> Tensor:
        """Settle the encoder, its weights and its backend, which every later prediction must share."""
        name = str(Path(self.encoder).resolve() if Path(self.encoder).is_dir() else self.encoder)
        quickest = "onnx-int8" if pick_device().type == "cpu" else "torch"
        self._reader = EncoderSettings(name, quickest if self.backend == "auto" else self.backend, 0, self.max_tokens)
        if self.encoder_steps:
            encoder, title = self._opened(tuned=False), "Tuning the encoder" if self.verbose else ""
            tokens = encoder.tokens([tidied(texts[row], self.max_tokens) for row in known.nonzero().ravel().tolist()])
            with seeded(self._seed()):
                self._tuning = tune(encoder.model(), encoder.pooling, tokens, labels, self.encoder_steps, title)
        try:
            return self.encode(texts)
        except BackendError:
            if self.backend != "auto":
                raise
            self._reader = replace(self._reader, backend="torch")
            return self.encode(texts)

    def _opened(self, tuned: bool) -> Encoder:
        if self._reader is None:
            raise FewlabelError("This model was fitted on embeddings, so it cannot read texts. Pass embeddings.")
        encoder = opened(self._reader, self._tuning if tuned else None)
        if self._notes.setdefault("revision", encoder.revision) != encoder.revision:
            warnings.warn(f"The encoder {self._reader.encoder} has changed since this model was fitted.", stacklevel=2)
        return encoder

    def _vectors(self, X: Any) -> Tensor:
        if (texts := as_texts(X)) is not None:
            return self.encode(texts, cache=False).double()
        if self._reader is not None:
            raise FewlabelError("This model was fitted on texts. Pass a list of one or more texts.")
        return self._numbers(X, fitting=False).double()

    def _logits(self, X: Any) -> Tensor:
        return self.model_(self._vectors(X))

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        facts = {"encoder": self._reader and asdict(self._reader), "notes": self._notes}
        changes = {TUNED + name: change for name, change in self._tuning.changes.items()} if self._tuning else {}
        return facts, self.model_.state_dict() | changes

    def _restore(self, facts: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._reader, self._notes = facts["encoder"] and EncoderSettings(**facts["encoder"]), facts["notes"]
        changes = {name.removeprefix(TUNED): tensors.pop(name) for name in list(tensors) if name.startswith(TUNED)}
        self._tuning = Tuning.of(changes) if changes else None
        self.model_ = VectorModel.restore(tensors).double()
