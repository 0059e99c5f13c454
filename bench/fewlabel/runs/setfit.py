"""One run of SetFit (Tunstall et al., 2022), a peer that fine-tunes its encoder on pairs of the labelled texts."""

import importlib.util
import tempfile
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fewlabel.data import sources
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError
from fewlabel.runs import text_data
from fewlabel.sweep.run import Kind, Outcome, Run


def installed() -> bool:
    return importlib.util.find_spec("setfit") is not None


def specify(ours: Run) -> Run:
    """SetFit on the encoder, the labels and the test texts of one of our runs."""
    read = ("encoder", "encoder_files", "max_tokens", "prefix", "pool_size", "test_size", "labels_per_class")
    return replace(
        ours, code=KIND, method="setfit", settings=ours.pick(*read) | {"num_iterations": 20, "batch_size": 16}
    )


def prepare(run: Run, jobs: int) -> None:
    if not installed():
        raise FewlabelError("SetFit is an optional extra. Install it with: pip install -e '.[peers]'")
    text_data.draw(run)


def cost(run: Run) -> float:
    source = sources.SOURCES[run.dataset]
    pairs = 2 * run.settings["num_iterations"] * run.settings["labels_per_class"] * source.classes
    return 2 * pairs * min(1.8 * source.tokens, run.settings["max_tokens"]) / 370


def train(run: Run, device: torch.device) -> Outcome:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    settings, data = run.settings, sources.load(run.dataset)
    encoder = Encoder(EncoderSettings().updated(settings))

    def as_we_read(texts: Any, rows: np.ndarray) -> list[str]:
        """With the encoder's prefix, and with a long text's end kept, which SetFit itself would cut off."""
        tokens = encoder.tokens([texts[row] for row in rows]).items
        return [encoder.tokenizer.decode(ids, skip_special_tokens=True) for ids in tokens]

    labels, labelled, _, _ = text_data.draw(run)
    texts = as_we_read(data.train, text_data.pool_rows(run.dataset, settings["pool_size"])[labelled.numpy()])
    model = SetFitModel.from_pretrained(settings["encoder"], device=str(device))
    model.model_body.max_seq_length = settings["max_tokens"]
    start = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            output_dir=scratch,
            **run.pick("num_iterations", "batch_size"),
            **{"seed": run.seed, "save_strategy": "no", "report_to": "none", "show_progress_bar": False},
        )
        known = Dataset.from_dict({"text": texts, "label": labels[labelled].tolist()})
        Trainer(model=model, args=arguments, train_dataset=known).train()
    scores = {"fit_seconds": time.process_time() - start}
    rows = text_data.test_rows(run)
    guesses = model.predict(as_we_read(data.test, rows), as_numpy=True, use_labels=False, show_progress_bar=False)
    scores["accuracy"] = 100 * float((guesses == data.test_labels[rows]).mean())
    facts = {"labelled": len(labelled), "validation_labels": 0, "scored_texts": len(rows)}
    return Outcome(scores, facts=facts | {"model_revision": encoder.revision})


KIND = Kind(
    "setfit", 1, train, cost, prepare, fills_a_gpu=lambda run: True, packages=("setfit", "sentence-transformers")
)
