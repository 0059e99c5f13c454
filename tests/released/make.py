"""`make.py RELEASE EMPTY_FOLDER`, with that release installed, fills the folder RELEASE beside this file."""

import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from fewlabel import CESTClassifier, MeanTeacherClassifier, PseudoLabelClassifier

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "bad", "dull", "good", "fine", "the", "film", "was"]
TRUTH = np.arange(60) % 2
LABELS = np.where(np.arange(60) < 12, TRUTH, -1)
VECTORS = np.random.RandomState(0).normal(size=(60, 6)) + 2 * np.eye(6)[TRUTH]
TEXTS = [
    " ".join([WORDS[5 + 2 * label + row // 2 % 2], *np.random.RandomState(row).choice(WORDS[9:], 1 + row % 5)])
    for row, label in enumerate(TRUTH)
]


def make_encoder(folder):
    """A tiny BERT whose weights come from NumPy's legacy generator, so they are the same on any machine."""
    transformers.BertTokenizer(vocab={word: place for place, word in enumerate(WORDS)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=16, **sizes))
    random = np.random.RandomState(0)
    for name, weight in sorted(model.named_parameters()):
        if "LayerNorm" not in name:
            weight.data = torch.tensor(random.normal(scale=0.3, size=weight.shape), dtype=torch.float32)
    model.save_pretrained(folder)


def models():
    """Each model, not yet fitted, and its X. The encoder is a folder in the working directory."""
    network = torch.nn.Linear(6, 2)
    short = {"epochs": 3, "steps_per_epoch": 4, "lr": 0.05, "beta": 1, "random_state": 0}
    with torch.no_grad():
        network.weight.zero_(), network.bias.zero_()
    texts = {"backend": "torch", "iterations": 2, "random_state": 0}
    return {
        "vectors": (CESTClassifier(iterations=2, random_state=0), VECTORS),
        "texts": (CESTClassifier("encoder", **texts), TEXTS),
        "tuned": (CESTClassifier("encoder", encoder_steps=2, **texts), TEXTS),
        "pseudo_label": (PseudoLabelClassifier(network, **short), VECTORS),
        "mean_teacher": (MeanTeacherClassifier(network, **short), VECTORS),
    }


if __name__ == "__main__":
    here, expected = Path(__file__).resolve().parent / sys.argv[1], {}
    os.chdir(sys.argv[2])
    make_encoder("encoder")
    for name, (model, x) in models().items():
        model.fit(x, LABELS)
        if x is TEXTS:  # the stored path would be this machine's
            model._reader = replace(model._reader, encoder="encoder")
        model.save(here / name)
        (here / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = model.predict_proba(x)
    np.savez(here / "expected.npz", **expected)
