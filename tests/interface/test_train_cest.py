"""`train_cest` on what PyTorch users have."""

import numpy as np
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


def two_clouds():
    torch.manual_seed(0)
    labels = torch.arange(120) % 2
    vectors = torch.randn(120, 8) + 2 * labels[:, None]
    return (vectors[:10], labels[:10]), vectors[10:]


def briefly(method, pool, **more):
    torch.manual_seed(1)
    short = {"rounds": 2, "steps_per_round": 20} if method == "uda" else {"iterations": 1}
    return train_cest(two_clouds()[0], pool, method=method, **short | more)


@pytest.mark.parametrize("method", ["cest", "ust", "uda"])
def test_an_example_of_weight_zero_is_not_read(method):
    pool = two_clouds()[1]
    dirty, weights = torch.cat([pool, 30 - pool]), np.repeat([1, 0], len(pool))
    pure, weighted, plain = (
        predict(briefly(method, given, **more)[0], pool)
        for given, more in ((pool, {}), (dirty, {"weights": weights}), (dirty, {}))
    )
    assert torch.equal(pure, weighted) and not torch.allclose(pure, plain, atol=0.01)


@pytest.mark.parametrize(
    ("method", "frozen", "terms"),
    [
        ("cest", {"student_lr": 0}, ["pseudo_label_loss", "contrastive_loss"]),
        ("uda", {"teacher_lr": 0, "confidence": 0}, ["consistency_loss"]),
    ],
)
def test_weights_scale_every_term_of_the_pool(method, frozen, terms):
    pool = two_clouds()[1]
    whole, quarter = (briefly(method, pool, weights=[each] * len(pool), **frozen)[1][-1] for each in (1, 0.25))
    for term in terms:
        assert 0 < quarter[term] == pytest.approx(whole[term] / 4)


def test_uda_reads_the_altered_copies_and_alters_texts_itself():
    labelled, pool = two_clouds()
    assert briefly("uda", pool, altered=-pool)[1] != briefly("uda", pool)[1] == briefly("uda", pool, altered=pool)[1]

    class Lengths(torch.nn.Module):
        def forward(self, texts):
            seen.update(texts)
            return torch.tensor([[len(text), text.count("a")] for text in texts]).float()

    seen, texts = set(), [f"a {'very ' * (row % 3)}plain text number {row}" for row in range(30)]
    train_cest((texts[:4], [0, 1, 0, 1]), texts[4:], encoder=Lengths(), method="uda", rounds=1, steps_per_round=2)
    assert seen > set(texts)
    for more, message in (
        ({"method": "uda", "altered": pool[:3]}, "a copy of each"),
        ({"altered": pool}, "no use for altered"),
        ({"method": "uda", "tau": 2}, "uda does not read tau"),
        ({"weights": [1]}, "weights must hold 110"),
    ):
        with pytest.raises(FewlabelError, match=message):
            train_cest(labelled, pool, **more)
