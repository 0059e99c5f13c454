"""Encoding texts, beside sentence-transformers at its defaults. Each repeat takes other texts; nothing is cached."""

import json
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch import Tensor

from fewlabel.benchmarks.measure import Task, Timed, Work, shares, torch_profile
from fewlabel.data import sources
from fewlabel.data.splits import draw_labels, fixed_sample
from fewlabel.encoders import onnx_int8
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.runtime.cpu import cores, has_bfloat16

DRAWS = 20  # of labels, over which the two accuracies are averaged


def _encoder(task: Task) -> Encoder:
    """It cuts texts where sentence-transformers does, so that both read the same number of tokens."""
    return Encoder(EncoderSettings(task.settings["encoder"], task.settings["backend"], max_tokens=512))


def rows_of(task: Task) -> np.ndarray:
    size, repeats = task.settings.get("pictures") or task.settings["texts"], task.settings["repeats"]
    return fixed_sample(len(sources.load(task.dataset).train), size * repeats).reshape(repeats, size)


def _texts(task: Task) -> list[list[str]]:
    return [[str(sources.load(task.dataset).train[row]) for row in rows] for rows in rows_of(task)]


def ours(task: Task) -> Timed:
    encoder, texts = _encoder(task), _texts(task)
    encoder.states(texts[0][:4], cache=False)
    return lambda repeat: np.asarray(encoder.states(texts[repeat], jobs=cores(), cache=False))


def theirs(task: Task) -> Timed:
    from sentence_transformers import SentenceTransformer

    prefix, model = _encoder(task).prefix, SentenceTransformer(task.settings["encoder"], device="cpu")
    texts = [[prefix + text for text in part] for part in _texts(task)]
    if task.settings["backend"] == "onnx-int8" and has_bfloat16():  # it has no 8 bits, so it gets its quickest type
        model.bfloat16()
    model.encode(texts[0][:4])
    return lambda repeat: model.encode(texts[repeat])


def compare(task: Task, first: list[np.ndarray], second: list[np.ndarray]) -> dict[str, float]:
    """The accuracy of logistic regression on each side's vectors, from the same few labels."""
    data, found = sources.load(task.dataset), {}
    labels = data.train_labels[rows_of(task).ravel()]
    draws = [draw_labels(labels, data.classes, task.settings["labels_per_class"], seed) for seed in range(DRAWS)]
    for name, parts in (("accuracy", first), ("their_accuracy", second)):
        vectors = normalize(np.concatenate(parts))
        x = normalize(vectors - vectors.mean(0))
        fits = (
            LogisticRegression(C=10).fit(x[known], labels[known]).score(x[rest], labels[rest])
            for known, _, rest in draws
        )
        found[name] = 100 * float(np.mean(list(fits)))
    return found


def profile(task: Task) -> dict[str, float]:
    encoder, texts = _encoder(task), _texts(task)[0][:30]
    if task.settings["backend"] == "torch":
        bottom = encoder.model().requires_grad_(False)
        return torch_profile(lambda: [bottom(ids[None]) for ids in encoder.tokens(texts).items])
    return onnx_profile(encoder.exported(), encoder.tokens(texts).items, task)


def onnx_profile(model: np.ndarray, inputs: Iterable[Tensor], task: Task) -> dict[str, float]:
    session = onnx_int8.session(model, profile_to=task.folder / "profile")
    start = time.perf_counter()
    for each in inputs:
        onnx_int8.states(session, each)
    microseconds, steps = 1e6 * (time.perf_counter() - start), Counter[str]()
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["cat"] == "Node":
            steps[event["args"]["op_name"]] += event["dur"]
    return shares(steps, microseconds)


WORK = Work({"fewlabel": ours, "sentence-transformers": theirs}, compare, profile)
