"""A Hugging Face encoder, by name or folder: its tokens, its frozen states and its trainable top."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save
from torch import Tensor, nn
from tqdm import tqdm

from fewlabel.encoders import onnx_int8
from fewlabel.encoders.first_token import FirstTokenTop
from fewlabel.encoders.layers import Bottom, Top, has_berts_layers, pool
from fewlabel.encoders.loading import load, quietly, revision_of
from fewlabel.encoders.settings import STATES_VERSION, EncoderSettings, folder_revision
from fewlabel.encoders.stated import Stated, sentence_transformer, stated
from fewlabel.encoders.unpadded import UnpaddedTop
from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.files import bytes_digest, digest
from fewlabel.runtime.gpu import half_type
from fewlabel.runtime.sequences import Sequences

CHUNK = 100  # texts in a cache file: the most that an interruption loses on each core
STORED = ("states", "lengths")  # the arrays of such a file
COUNT_FROM_TWO = ("camembert", "mpnet", "roberta", "xlm-roberta")  # these keep two positions for padding
MODULE_FILES = "[0-9]_*/*"  # in an encoder's folder, as sentence-transformers saves them
PROBE = "A short sentence shows whether two ways through the model agree."


@dataclass(frozen=True)
class Tuning:
    """What tuning added to an encoder's weights. Small as these changes are, 16 bits hold them well."""

    changes: dict[str, Tensor] = field(compare=False, repr=False)
    digest: str

    @classmethod
    def of(cls, changes: dict[str, Tensor]) -> "Tuning":
        return cls(changes, bytes_digest(save(changes)))

    @torch.no_grad()
    def apply(self, model: Any) -> None:
        for name, change in self.changes.items():
            model.get_parameter(name).add_(change)


class Encoder:
    """Loads each part when it is first needed, so texts that are cached never load the weights."""

    def __init__(self, settings: EncoderSettings, tuning: Tuning | None = None) -> None:
        self.settings, self.tuning = settings, tuning
        self.config = self.load(transformers.AutoConfig)
        self.depth: int = getattr(self.config, "num_hidden_layers", 1)
        trained = self.depth if settings.trainable_layers == "all" else int(settings.trainable_layers)
        if trained > self.depth:
            raise FewlabelError(
                f"trainable_layers must be from 0 to {self.depth} for {settings.encoder}, or 'all'; got {trained}."
            )
        self.cut = self.depth - trained
        self.revision = revision_of(settings.encoder)
        self.weights = self.revision + (tuning.digest if tuning else "")
        self.stated = Stated(settings.pooling, settings.prefix)
        if "auto" in self.stated:
            self.stated = stated(settings.encoder, self.config.model_type)
        self.pooling: Any = self.stated.pooling if settings.pooling == "auto" else settings.pooling
        self.prefix = self.stated.prefix if settings.prefix == "auto" else settings.prefix
        if trained:
            self.pooling = self.trainable_pooling()
        if self.pooling == "modules":
            self.weights += folder_revision(settings.encoder, MODULE_FILES) or ""
        self.device = pick_device() if settings.backend == "torch" or self.pooling == "modules" else torch.device("cpu")
        self.cpu_seconds = 0.0  # what the states handed out so far cost when they were computed
        self._lock = threading.Lock()

    def load(self, auto_class: Any, **options: Any) -> Any:
        return load(self.settings.encoder, auto_class, **options)

    def resolved(self) -> EncoderSettings:
        """The settings with nothing left to "auto", and no longer than the model states, for a fitted model to keep."""
        limit = max(min(self.settings.max_tokens, self.stated.max_tokens or self.settings.max_tokens), 8)
        return replace(self.settings, pooling=self.pooling, prefix=self.prefix, max_tokens=limit)

    def trainable_pooling(self) -> Any:
        if self.pooling != "modules":
            return self.pooling
        message = f"To be trained, {self.settings.encoder} is pooled by the mean, without its own modules."
        warnings.warn(message, stacklevel=1)
        return "mean"

    def model(self, auto_class: Any = transformers.AutoModel) -> Any:
        """A fresh copy of the pre-trained weights and any tuning, in float32."""
        if self.config.is_encoder_decoder or getattr(self.config, "projection_dim", 0):
            raise FewlabelError(
                f"{self.settings.encoder} is more than a stack of encoder layers. Leave pooling at 'auto' and train "
                "none of it, or encode the texts yourself and give CESTClassifier the embeddings."
            )
        is_dpr = self.config.model_type == "dpr"  # a BERT inside a wrapper for questions or for passages
        auto_class = getattr(transformers, self.config.architectures[0]) if is_dpr else auto_class
        with quietly():
            model = self.load(auto_class, dtype=torch.float32)
        model = model.base_model.bert_model if is_dpr else model
        if self.tuning:
            self.tuning.apply(model)
        return model

    @cached_property
    def tokenizer(self) -> Any:
        return self.load(transformers.AutoTokenizer)

    @property
    def most_tokens(self) -> int:
        """That the model can read at once."""
        positions = getattr(self.config, "max_position_embeddings", -1)  # -1 is XLNet's word for no limit
        positions -= 2 if self.config.model_type in COUNT_FROM_TWO else 0
        return min(each for each in (self.tokenizer.model_max_length, positions) if each > 0)

    def tokens(self, texts: Sequence[str], most: int = 0) -> Sequences:
        """Token ids, and perhaps at `most` so many. A long text loses its middle: a review ends with its verdict."""
        limit = min(most or self.most_tokens, self.most_tokens, self.settings.max_tokens)
        start = limit // 3 if self.settings.kept_tokens == "ends" else limit - 1  # the last token closes the text
        rows = self.tokenizer([self.prefix + text for text in texts], verbose=False)["input_ids"]
        kept = [row if len(row) <= limit else row[:start] + row[start - limit :] for row in rows]
        return Sequences.joined(torch.tensor(list(chain(*kept))), torch.tensor([len(row) for row in kept]))

    def _frozen(self) -> Bottom:
        return Bottom(self.model(), self.cut, inner=self.cut == self.depth)

    def exported(self) -> np.ndarray:
        """The frozen layers as an 8-bit ONNX model."""
        key = digest(STATES_VERSION, self.weights, self.cut)
        return onnx_int8.exported(key, self._frozen, self.tokens([PROBE]).items[0])

    @cached_property
    def _bottom(self) -> Callable[[Sequences], list[Tensor]]:
        """On a CPU, one text at a time: nothing is padded, and no text's 8-bit scale depends on its neighbours."""
        if self.settings.backend == "onnx-int8":
            session = onnx_int8.session(self.exported())
            return lambda texts: [onnx_int8.states(session, ids) for ids in texts.items]
        bottom = self._frozen().to(self.device).requires_grad_(False)
        if self.device.type != "cpu":
            return bottom.together
        return lambda texts: [bottom(ids[None])[0] for ids in texts.items]

    def fetch(self) -> None:
        """Have every file that it needs on the disk."""
        if self.pooling == "modules":
            self._modules([PROBE])
        else:
            self.tokens([PROBE])
            self.model()

    def release(self) -> None:
        """Free the frozen layers' weights. They are loaded again if they are needed."""
        vars(self).pop("_bottom", None)
        vars(self).pop("_modules", None)

    @cached_property
    def _modules(self) -> Callable[[Sequence[str]], Tensor]:
        return sentence_transformer(self.settings, self.prefix, self.device)

    def _pooled(self, states: Tensor) -> Tensor:
        """One text's states to its two vectors (1, 2, width). An inner layer's first token does not sum a text up."""
        (last, inner), mask = states[None].chunk(2, -1), torch.ones(1, len(states))
        return torch.stack([pool(last, mask, self.pooling), pool(inner, mask, "mean")], 1)

    def _encode(self, texts: Sequence[str]) -> Arrays:
        if self.pooling == "modules":
            with self._lock:
                encode = self._modules
            return {"states": encode(texts)[:, None].numpy(), "lengths": np.ones(len(texts))}
        with self._lock:
            bottom, tokens = self._bottom, self.tokens(texts)
        rows = bottom(tokens)
        if self.cut == self.depth:
            rows = [self._pooled(each) for each in rows]
        return {"states": torch.cat(rows).numpy(), "lengths": tokens.lengths.numpy()}

    def states(
        self, texts: Sequence[str], *, inner: bool = False, jobs: int = 1, cache: bool = True, title: str = ""
    ) -> Tensor | Sequences:
        """What the trainable part reads: pooled vectors (n, width) if every layer is frozen, token ids if
        none is, and otherwise each token's state below the cut. A `title` shows a progress bar.

        With `inner`, pooled vectors are (n, 2, width): the last layer's, and an inner one's from the same pass.
        An encoder that is not plain gives its one vector, as (n, 1, width).
        """
        if self.cut == 0:
            return self.tokens(texts)
        what = [STATES_VERSION, self.weights, self.settings.backend, self.cut, self.settings.max_tokens]
        what += ["start"] if self.settings.kept_tokens == "start" else []
        what += [str(half)] if (half := half_type(self.device)) else []

        def chunk(start: int) -> Arrays:
            part = list(texts[start : start + CHUNK])
            if not cache:
                return self._encode(part)
            return cached("states", digest(what, self.pooling, self.prefix, part), lambda: self._encode(part))

        chunks = []
        workers = ThreadPoolExecutor(jobs if self.device.type == "cpu" else 1)
        with threads(1), tqdm(total=len(texts), desc=title, unit="text", disable=not title, delay=1) as bar:
            try:
                for done in workers.map(chunk, range(0, len(texts), CHUNK)):
                    chunks.append(done)
                    bar.update(len(done["lengths"]))
            finally:
                workers.shutdown(wait=False, cancel_futures=True)
        self.cpu_seconds += sum(float(each.get("cpu_seconds", 0)) for each in chunks)
        states, lengths = (torch.from_numpy(np.concatenate([each[name] for each in chunks])) for name in STORED)
        if self.cut == self.depth:
            return states if inner else states[:, 0].contiguous()
        return Sequences.joined(states, lengths)

    def top(self, model: Any = None) -> nn.Module | None:
        """The trainable layers of `model` (default: a fresh copy of this encoder), or None if all are frozen."""
        if self.cut == self.depth:
            return None
        model, device = (self.model() if model is None else model).eval(), pick_device()
        if self.pooling == "cls" and self.cut == self.depth - 1 > 0 and has_berts_layers(model):
            return FirstTokenTop(model)
        if device.type == "mps":  # its fused attention refuses dropout without gradients, as eq. 4's passes are
            model.set_attn_implementation("eager")
        elif self.pooling != "padded_mean" and has_berts_layers(model):
            return UnpaddedTop(model, self.cut, self.pooling)
        if self.cut == 0:
            return Top(model, 0, self.pooling, self.settings.max_tokens if self.pooling == "padded_mean" else 0)
        with torch.no_grad():  # some architectures pass more than the states from layer to layer
            ids = self.tokens([PROBE]).items[0][None]
            expected = pool(model(input_ids=ids).last_hidden_state, torch.ones(ids.shape), self.pooling)
            below = Sequences.of(list(Bottom(model, self.cut)(ids)))
            top = Top(model, self.cut, self.pooling)
            if not torch.allclose(top(below), expected, atol=1e-3):
                raise FewlabelError(
                    f"{self.settings.encoder} gives other outputs when cut in two. Set trainable_layers to 0 or 'all'."
                )
        return top


def opened(settings: EncoderSettings, tuning: Tuning | None = None) -> Encoder:
    """An encoder that is shared for as long as its files stay the same."""
    return _opened(settings, tuning, *(folder_revision(settings.encoder, files) for files in ("*", MODULE_FILES)))


@lru_cache(maxsize=2)
def _opened(settings: EncoderSettings, tuning: Tuning | None, *_files: str | None) -> Encoder:
    return Encoder(settings, tuning)
