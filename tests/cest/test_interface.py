"""`train_cest` on what PyTorch users have."""

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from fewlabel import FewlabelError
from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.methods import predict, train_cest

LABELS = torch.arange(400) % 4
NOISE = torch.randn(400, 64, generator=torch.Generator().manual_seed(0))
# As a sentence encoder's: of length 1, and all but parallel.
VECTORS = nn.functional.normalize(5 + NOISE + 2 * torch.eye(4).repeat_interleave(4, 1)[LABELS] @ torch.eye(16, 64))
KNOWN = VECTORS[:40], LABELS[:40]


def accuracy(model, inputs):
    return (predict(model, inputs).argmax(1) == LABELS).float().mean()


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_it_learns_from_vectors_of_any_scale(scale):
    vectors = (scale * VECTORS).double().numpy()
    model, history = train_cest((vectors[:40], LABELS[:40].numpy()), vectors, iterations=2)
    assert accuracy(model, vectors) > 0.9 and len(history) == 3


@pytest.mark.parametrize(("centre", "learns"), [({}, True), ({"centre": False}, False)])
def test_the_bare_loop_learns_from_raw_embeddings_by_default(centre, learns):
    settings = Settings(iterations=1)
    model = TextModel(Head(64, 4, settings), **centre)
    self_train(model, Labelled(*KNOWN), VECTORS, settings)
    again = TextModel(Head(64, 4, settings), **centre)
    again.load_state_dict(model.state_dict())
    assert (accuracy(again, VECTORS) > 0.9) == learns


@pytest.mark.parametrize("is_trained", [True, False])
def test_an_encoder_is_trained_unless_it_is_frozen_and_then_it_runs_once(is_trained):
    encoder, calls = nn.Embedding.from_pretrained(VECTORS.clone(), freeze=not is_trained), []
    encoder.register_forward_hook(lambda _, inputs, __: calls.append(len(inputs[0])))
    rows = torch.arange(400)
    labelled, validation = TensorDataset(rows[:40], LABELS[:40]), (rows[40:60], LABELS[40:60])
    model, _ = train_cest(labelled, rows.tolist(), encoder=encoder, validation=validation, iterations=1)
    assert (sum(calls) > 500) == is_trained != torch.equal(encoder.weight, VECTORS)
    assert accuracy(model, rows) > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unlabelled": ["a text"]}, "With no encoder, unlabelled must hold vectors"),
        ({"unlabelled": VECTORS[:, :5]}, "one width.*'unlabelled': 5"),
        ({"labelled": (VECTORS[:4], [0] * 4)}, "labelled must have at least two classes"),
        ({"labelled": (VECTORS[:2], [1, 2])}, "labelled has no example of class 0"),
        ({"validation": (VECTORS[:1], [4])}, "validation has a class"),
        ({"encoder": "bert"}, "encoder must be a torch module"),
        ({"encoder": nn.Linear(3, 3)}, "encoder cannot read unlabelled"),
        ({"encoder": nn.Unflatten(1, (8, 8))}, r"encoder must give vectors.*\(2, 8, 8\)"),
        ({"method": "self_training", "tau": 2}, "does not read tau"),
        ({"patience": 2}, "does not read patience"),
        ({"encoder_lr": 0.1}, "does not read encoder_lr"),
        ({"tau": 0}, "tau must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(FewlabelError, match=message):
        train_cest(**{"labelled": KNOWN, "unlabelled": VECTORS} | changes)
