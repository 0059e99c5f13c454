"""Encoding pictures, beside transformers in its quickest precision. Each repeat takes others; nothing is cached."""

import numpy as np
import torch
import transformers
from PIL import Image

from fewlabel.benchmarks import encode
from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.data import sources
from fewlabel.encoders.pictures import PictureEncoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runtime.cpu import cores, has_bfloat16

BATCH = 16


def _pictures(task: Task) -> list[list[Image.Image]]:
    images = np.asarray(sources.load(task.dataset).train).transpose(0, 2, 3, 1)
    return [[Image.fromarray(images[row].squeeze()).convert("RGB") for row in rows] for rows in encode.rows_of(task)]


def ours(task: Task) -> Timed:
    encoder = PictureEncoder(EncoderSettings(task.settings["encoder"], task.settings["backend"]))
    pictures = _pictures(task)
    encoder.states(pictures[0][:2], cache=False)
    return lambda repeat: encoder.states(pictures[repeat], jobs=cores(), cache=False).numpy()


def theirs(task: Task) -> Timed:
    name, dtype, pictures = (
        task.settings["encoder"],
        torch.bfloat16 if has_bfloat16() else torch.float32,
        _pictures(task),
    )
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=dtype)

    @torch.inference_mode()
    def vectors(images: list[Image.Image]) -> np.ndarray:
        batches = (
            processor(images[start : start + BATCH], return_tensors="pt") for start in range(0, len(images), BATCH)
        )
        return torch.cat([model(**batch.to(dtype)).pooler_output for batch in batches]).float().numpy()

    vectors(pictures[0][:2])
    return lambda repeat: vectors(pictures[repeat])


def profile(task: Task) -> dict[str, float]:
    encoder = PictureEncoder(EncoderSettings(task.settings["encoder"], task.settings["backend"]))
    pictures = _pictures(task)[0][:30]
    return encode.onnx_profile(encoder.exported(), (encoder.pixels(each)[0] for each in pictures), task)


WORK = Work({"fewlabel": ours, "transformers": theirs}, encode.compare, profile)
