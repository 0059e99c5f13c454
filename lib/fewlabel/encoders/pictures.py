"""A Hugging Face vision model, by name or folder, which turns each picture into one vector. It is never trained."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from tqdm import tqdm

from fewlabel.encoders import onnx_int8
from fewlabel.encoders.loading import load, quietly, revision_of
from fewlabel.encoders.picture_files import Picture, read_picture
from fewlabel.encoders.settings import EncoderSettings, folder_revision
from fewlabel.errors import BackendError, FewlabelError
from fewlabel.runtime.cache import cached, is_in_cache
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import pick_device
from fewlabel.runtime.files import digest, file_digest
from fewlabel.runtime.gpu import half_type, mixed_precision

VERSION = 1  # raise it when the same picture would give another vector
BLOCK = 16  # pictures that a thread holds at a time
LEAST_SIDE = 512  # pixels: a photograph is decoded at no less
LONGEST = 4  # times the shorter side. Of a longer strip, only the middle is read
PROBES = [Image.radial_gradient("L").resize((96, 64)), Image.effect_mandelbrot((64, 96), (-2, -1.5, 1, 1.5), 30)]


def mark_of(picture: Picture) -> str:
    """A hash that copies of a picture share, whatever their names."""
    if isinstance(picture, Image.Image):
        return digest(np.asarray(read_picture(picture)))
    return file_digest(picture)


class Summary(nn.Module):
    """Pixels to the vector by which a model sums a picture up: its pooled output, its first token, or its mean."""

    def __init__(self, model: Any, is_pooled: bool) -> None:
        super().__init__()
        self.model, self.is_pooled = model, is_pooled

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = self.model(pixel_values=pixels)
        if self.is_pooled and outputs.get("pooler_output") is not None:
            return outputs.pooler_output.flatten(1)
        states = outputs.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


class PictureEncoder:
    """Loads the weights when they are first needed, so pictures that are cached never load them."""

    def __init__(self, settings: EncoderSettings) -> None:
        self.settings, name = settings, settings.encoder
        load(name, transformers.AutoConfig)
        try:  # by Pillow, so that the vectors do not depend on whether torchvision is installed
            self.processor = load(name, transformers.AutoImageProcessor, backend="pil")
        except FewlabelError as error:
            raise FewlabelError(f"{name} cannot read pictures, since it has no image processor.") from error
        self.weights = self.revision = revision_of(name)
        self.device = pick_device() if settings.backend == "torch" else torch.device("cpu")
        self._lock = threading.Lock()

    def resolved(self) -> EncoderSettings:
        return self.settings

    def fetch(self) -> Summary:
        """The model in float32. A checkpoint that lacks a pooler would get a random one, which is left unused."""
        with quietly():
            model, found = load(
                self.settings.encoder, transformers.AutoModel, dtype=torch.float32, output_loading_info=True
            )
        is_pooled = not any("pooler" in name for name in found["missing_keys"])
        return Summary(getattr(model, "vision_model", model), is_pooled).eval().requires_grad_(False)

    def pixels(self, picture: Picture) -> Tensor:
        """(1, 3, height, width), by the model's own preprocessing."""
        shown = read_picture(picture, LEAST_SIDE)
        across, down = (max(side - LONGEST * min(shown.size), 0) // 2 for side in shown.size)
        shown = shown.crop((across, down, shown.width - across, shown.height - down)) if across or down else shown
        return self.processor(images=shown, return_tensors="pt")["pixel_values"]

    def exported(self) -> np.ndarray:
        """The model with 8-bit weights, in ONNX."""
        first, second = map(self.pixels, PROBES)
        if first.shape != second.shape:
            raise BackendError(
                "The onnx-int8 backend needs pictures of one size, unlike this encoder. Set backend=torch."
            )
        return onnx_int8.exported(digest(VERSION, "pictures", self.weights), self.fetch, second[0])

    @cached_property
    def _vectors_of(self) -> Callable[[list[Tensor]], Tensor]:
        """On a CPU, one picture at a time, so that no picture's 8-bit scale depends on its neighbours."""
        if self.settings.backend == "onnx-int8":
            session = onnx_int8.session(self.exported())
            return lambda pixels: torch.stack([onnx_int8.states(session, each[0]) for each in pixels])
        model = self.fetch().to(self.device)

        def vectors_of(pixels: list[Tensor]) -> Tensor:
            is_batched = self.device.type != "cpu" and len({each.shape for each in pixels}) == 1
            batches = [torch.cat(pixels)] if is_batched else pixels
            with mixed_precision(self.device):
                return torch.cat([model(each.to(self.device)) for each in batches]).float().cpu()

        return vectors_of

    def _encode(self, pictures: Sequence[Picture]) -> np.ndarray:
        with self._lock:
            vectors_of = self._vectors_of
        return vectors_of([self.pixels(each) for each in pictures]).numpy()

    def _through_the_cache(self, pictures: Sequence[Picture]) -> np.ndarray:
        """Each has a file of its own, so that a picture that is moved to another folder is not encoded again."""
        what = [VERSION, self.weights, self.settings.backend, str(half_type(self.device))]
        by_key = dict(zip(keys := [digest(what, mark_of(each)) for each in pictures], pictures, strict=True))
        missing = [key for key in by_key if not is_in_cache("pictures", key)]
        new = dict(zip(missing, self._encode([by_key[key] for key in missing]), strict=True)) if missing else {}

        def vector(key: str) -> np.ndarray:
            found = cached(
                "pictures", key, lambda: {"vector": new[key] if key in new else self._encode([by_key[key]])[0]}
            )
            return found["vector"]

        return np.stack([vector(key) for key in keys])

    def states(
        self, pictures: Sequence[Picture], *, inner: bool = False, jobs: int = 1, cache: bool = True, title: str = ""
    ) -> Tensor:
        """The vectors (n, width) or, with `inner`, (n, 1, width), as for texts. A `title` shows progress."""
        encode, blocks = self._through_the_cache if cache else self._encode, []
        workers = ThreadPoolExecutor(jobs)  # for a GPU too, since decoding the files takes longer than the model
        with threads(1), tqdm(total=len(pictures), desc=title, unit="picture", disable=not title, delay=1) as bar:
            try:
                starts = range(0, len(pictures), BLOCK)
                for done in workers.map(lambda start: encode(pictures[start : start + BLOCK]), starts):
                    blocks.append(done)
                    bar.update(len(done))
            finally:
                workers.shutdown(wait=False, cancel_futures=True)
        vectors = torch.from_numpy(np.concatenate(blocks))
        return vectors[:, None] if inner else vectors


def opened_for_pictures(settings: EncoderSettings) -> PictureEncoder:
    """An encoder that is shared for as long as its files stay the same."""
    return _opened(settings, folder_revision(settings.encoder))


@lru_cache(maxsize=1)
def _opened(settings: EncoderSettings, _files: str | None) -> PictureEncoder:
    return PictureEncoder(settings)
