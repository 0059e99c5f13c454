"""The part of `CESTClassifier` that reads texts or pictures: settling, tuning, checking and saving its encoder."""

import os
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from fewlabel.encoders import pictures
from fewlabel.encoders.encoder import Encoder, Tuning, opened
from fewlabel.encoders.picture_files import are_pictures
from fewlabel.encoders.settings import FOR_PICTURES, EncoderSettings
from fewlabel.encoders.stated import file_of
from fewlabel.errors import BackendError, FewlabelError
from fewlabel.estimators import upgrade
from fewlabel.estimators.base import FewLabelClassifier
from fewlabel.estimators.inputs import as_pictures, as_texts, text_marks, tidied
from fewlabel.refine.calibration import matching_factor
from fewlabel.refine.recipe import Fitted
from fewlabel.refine.tuning import MOST_TOKENS, TEXTS, Lesson, lesson, surer_guesses, tune
from fewlabel.runtime.cpu import cores
from fewlabel.runtime.devices import pick_device, seeded

TUNED = "encoder."  # starts the saved names of a `Tuning`'s changes
PROBES = ["The film was good.", "A dull story, and bad: my card payment was declined twice in 2020!"]
CONFIDENCE_SAMPLE = 2000  # texts
LEAST_READ = 0.5  # of a text's characters, for it to count as read
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MOST_DRIFT = 0.25  # of the probes' vectors, over their distance. Other hardware moves them less, another encoder more


def _place(encoder: Any) -> str:
    return str(Path(encoder).resolve() if Path(encoder).is_dir() else encoder)


class WithEncoder(FewLabelClassifier):
    encoder: str
    backend: str
    max_tokens: int
    encoder_steps: int
    iterations: int
    verbose: bool
    prefix: str
    _reader: EncoderSettings | None
    _notes: dict[str, Any]
    _tuning: Tuning | None
    _labelled: frozenset[str] | None  # hashes of each labelled text; None if the model has travelled without them
    _probes: Tensor | None
    _reads_pictures = False
    _checked: str | None = None  # the revision of the encoder whose probes were last found right

    def set_params(self, **parameters: Any) -> Any:
        """A new `encoder` also tells a fitted model where its encoder has moved to."""
        reader = getattr(self, "_reader", None)
        if reader and parameters.get("encoder", self.encoder) != self.encoder:
            self._move_encoder(parameters["encoder"])
        return super().set_params(**parameters)

    def _move_encoder(self, place: Any) -> None:
        if self._reader is not None and place != "auto":
            self._reader = replace(self._reader, encoder=_place(place))

    @property
    def _noun(self) -> str:
        return "picture" if self._reads_pictures else "text"

    @property
    def _probe_inputs(self) -> list[Any]:
        return pictures.PROBES if self._reads_pictures else PROBES

    @property
    def encoder_(self) -> str | None:
        """The name or the folder of the encoder that the model reads through. It is None for embeddings."""
        return self._reader.encoder if self._reader else None

    def _examples(self, X: Any, fitting: bool = False) -> list[Any] | None:
        """X as texts or as pictures, or None if it holds numbers. A fit settles which of the two the model reads."""
        if fitting:
            given = as_pictures(X, by_name=False)
            names = [] if given else as_texts(X) or []
            is_meant = self.encoder == "auto" or any(map(os.path.isfile, names[:50]))
            self._reads_pictures = bool(given) or (are_pictures(names) and is_meant)
        if (found := as_pictures(X, by_name=self._reads_pictures)) and not self._reads_pictures:
            raise FewlabelError("This model was not fitted on pictures, so it cannot read them.")
        return found or as_texts(X)

    def encode(self, texts: list[Any], *, cache: bool = True, tuned: bool = True) -> Tensor:
        """The vectors (n, layers, width) that the model reads. Without `tuned`, those from before `encoder_steps`."""
        encoder, title = self._opened(tuned), "Encoding" if self.verbose and texts is not self._probe_inputs else ""
        if tuned:
            self._check(encoder)
        if self._reads_pictures:
            texts = as_pictures(texts, by_name=True) or []
        else:
            texts = [tidied(text, encoder.settings.max_tokens) for text in texts]
        return cast(Tensor, encoder.states(texts, inner=True, jobs=cores(), cache=cache, title=title))

    def _fit_texts(
        self, texts: list[Any], known: Tensor, labels: Tensor, fit_to: Callable[[Tensor, int], Fitted]
    ) -> Fitted:
        """Fit on the frozen encoder. With `encoder_steps`, then tune the encoder and fit again.

        `fit_to` takes all texts' vectors, and the number of iterations of self-training.
        """
        labelled = [texts[row] for row in known.nonzero()[:, 0].tolist()]
        self._labelled = frozenset(mark for text in labelled for mark in text_marks(text))
        self._settle_encoder()
        self._check_language(texts[:: len(texts) // CONFIDENCE_SAMPLE + 1], "texts")
        self._check_language(labelled, "labelled texts")
        frozen = fit_to(vectors := self.encode(texts), self.iterations)
        if not self.encoder_steps:
            return frozen

        iterations = 0 if frozen.fallback else self.iterations
        rows, classes = surer_guesses(frozen.model, vectors) if iterations else (known.nonzero()[:, 0], labels)
        if len(rows):  # the names of the classes are no texts to learn from
            with seeded(self._seed()):
                self._tune(texts, lesson(vectors, frozen.model.centre, rows, classes, self.encoder_steps * TEXTS))

        # Every label has shaped the tuned encoder. So the frozen fit's test stands, and its mean confidence is kept.
        some = slice(None, None, len(texts) // CONFIDENCE_SAMPLE + 1)
        confidence = float(frozen.model(vectors[some]).softmax(1).amax(1).mean())
        tuned = fit_to(vectors := self.encode(texts), iterations)
        tuned.model.scale(matching_factor(tuned.model(vectors[some]), confidence))
        return tuned._replace(held_out=frozen.held_out, fallback=frozen.fallback or tuned.fallback)

    def unreadable(self, texts: list[str]) -> np.ndarray:
        """Which texts are mostly in a script that the encoder has no tokens for. It sees them all as one."""
        encoder, found = self._opened(tuned=False), np.zeros(len(texts), bool)
        for row, text in enumerate([] if self._reads_pictures else texts):
            if not text.isascii():
                start = tidied(text[:500], self.max_tokens)
                ids = encoder.tokenizer(start, verbose=False)["input_ids"]
                read = encoder.tokenizer.decode(ids, skip_special_tokens=True)
                found[row] = len(read.replace(" ", "")) < LEAST_READ * len(start.replace(" ", ""))
        return found

    def _check_language(self, texts: list[str], what: str) -> None:
        share = self.unreadable(texts).sum() / max(len(texts), 1)
        message = f"The encoder {self.encoder_} cannot read the script of {share:.0%} of the {what}."
        advice = f"Choose a multilingual encoder, such as --encoder {MULTILINGUAL}"
        if share > 0.5:
            raise FewlabelError(f"{message} {advice}")
        if share > 0.02:
            warnings.warn(f"{message} Their predictions are arbitrary, and never accepted. {advice}", stacklevel=5)

    def _settle_encoder(self) -> None:
        """Fix the encoder and its pooling, which every later prediction must share."""
        quickest = "onnx-int8" if pick_device().type == "cpu" else "torch"
        backend: Any = quickest if self.backend == "auto" else self.backend
        usual = FOR_PICTURES if self._reads_pictures else EncoderSettings.encoder
        name = usual if self.encoder == "auto" else _place(self.encoder)
        settings = EncoderSettings(name, backend, 0, self.max_tokens, prefix=self.prefix)
        encoder: Any = pictures.opened_for_pictures(settings) if self._reads_pictures else opened(settings)
        self._reader = encoder.resolved()
        if self.encoder_steps:
            self._reader = replace(self._reader, pooling=encoder.trainable_pooling())
        self._take_up(None)

    def _take_up(self, tuning: Tuning | None) -> None:
        """Read texts with these weights from now on, through a backend that works for them."""
        self._tuning, self._notes = tuning, {}
        try:
            self._probes = self.encode(self._probe_inputs)
        except BackendError:
            if self.backend != "auto":
                raise
            self._reader = replace(cast(EncoderSettings, self._reader), backend="torch")
            self._probes = self.encode(self._probe_inputs)

    def _tune(self, texts: list[str], taught: Lesson) -> None:
        encoder, title = self._opened(tuned=False), "Tuning the encoder" if self.verbose else ""
        tokens = encoder.tokens([tidied(texts[row], self.max_tokens) for row in taught.rows.tolist()], MOST_TOKENS)
        self._take_up(tune(encoder.model(), encoder.pooling, tokens, taught, title))

    def _opened(self, tuned: bool) -> Any:
        check_is_fitted(self, "_reader")
        if self._reader is None:
            raise FewlabelError("This model was fitted on embeddings, so it cannot read texts. Pass embeddings.")
        if self._reads_pictures:
            return pictures.opened_for_pictures(self._reader)
        self._reader = upgrade.with_pooling(self._reader)
        return opened(self._reader, self._tuning if tuned else None)

    def _check(self, encoder: Encoder) -> None:
        """Refuse an encoder that is not the one of the fit. A copy of that one, under any name, passes."""
        name = encoder.settings.encoder
        if self._notes.setdefault("revision", encoder.weights) == encoder.weights or self._checked == encoder.weights:
            return
        if self._probes is None:  # there is only the revision to go by
            if self._notes["revision"] != encoder.revision:
                warnings.warn(f"The encoder {name} has changed since this model was fitted.", stacklevel=3)
            return
        now, then = cast(Tensor, encoder.states(self._probe_inputs, inner=True, cache=False)), self._probes
        if (
            now.shape != then.shape
            or (now - then).norm(dim=2).mean() > MOST_DRIFT * (then[0] - then[1]).norm(dim=1).mean()
        ):
            raise FewlabelError(
                f"The encoder {name} is not the one that this model was fitted with. Give that one, or fit again."
            )
        self._checked = encoder.weights

    def _encoder_folder(self) -> Path:
        """Where the encoder's files lie, once all that it needs have been fetched."""
        encoder = self._opened(tuned=False)
        encoder.fetch()
        return file_of(encoder.settings.encoder, "config.json").parent

    def _encoder_state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = {TUNED + name: change for name, change in self._tuning.changes.items()} if self._tuning else {}
        if self._probes is not None:
            tensors["probes"] = self._probes
        reader = self._reader and {name: value for name, value in asdict(self._reader).items() if name != "kept_tokens"}
        return {"encoder": reader, "notes": self._notes, "pictures": self._reads_pictures}, tensors

    def _restore_encoder(self, facts: dict[str, Any], tensors: dict[str, torch.Tensor]) -> None:
        """Takes its own tensors out of `tensors`."""
        self._reader, self._notes = facts["encoder"] and upgrade.reader(facts["encoder"]), facts["notes"]
        self._reads_pictures = facts.get("pictures", False)
        changes = {name.removeprefix(TUNED): tensors.pop(name) for name in list(tensors) if name.startswith(TUNED)}
        self._tuning, self._probes = Tuning.of(changes) if changes else None, tensors.pop("probes", None)
