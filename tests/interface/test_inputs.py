"""Every ordinary way to hold the same numbers gives the same model, and the same predictions."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_matrix
from torch import nn
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from fewlabel import FewlabelError
from fewlabel.methods import IMAGE_METHODS, VAT, MeanTeacher, nearest_labelled_distance, predict, train, train_cest

SHORT = {"epochs": 1, "steps_per_epoch": 2}
Y = torch.arange(12) % 2
X = torch.randint(9, (12, 4), generator=torch.Generator().manual_seed(0)).float() + Y[:, None]
BACKWARD = range(11, -1, -1)

INPUTS = {
    **{kind: X.numpy().astype(kind) for kind in ("float64", "float16", "uint8", "uint16", "int64", ">f4", "object")},
    **{str(kind): X.to(kind) for kind in (torch.float64, torch.float16, torch.bfloat16, torch.int32)},
    "reversed array": X.numpy()[::-1].copy()[::-1],
    "sparse": csr_matrix(X.numpy()),
    "lists": X.tolist(),
    "lists of whole numbers": X.long().tolist(),
    "tuples": [tuple(row) for row in X.tolist()],
    "list of arrays": list(X.double().numpy()),
    "list of tensors": list(X.clone().requires_grad_()),
    "table": pd.DataFrame(X.numpy(), BACKWARD).astype({0: int, 1: "Int64", 2: float}),
    "column of arrays": pd.Series(list(X.numpy()), BACKWARD),
    "TensorDataset": TensorDataset(X.double()),
}
LABELS = {
    "column": pd.Series(Y.numpy(), BACKWARD),
    "categories": pd.Series(Y.numpy(), dtype="category"),
    "table": pd.DataFrame({"label": Y.numpy()}),
    "(n, 1)": Y[:, None].float(),
    "list of tensors": list(Y),
    **{kind: Y.numpy().astype(kind) for kind in ("bool", "uint8", "uint32")},
}
LABELLED = {
    "list": [X, Y],
    "pairs": list(zip(X.numpy(), Y.tolist(), strict=True)),
    "pairs as lists": [list(pair) for pair in zip(X.tolist(), Y.tolist(), strict=True)],
    "Subset": Subset(TensorDataset(X.flip(0), Y.flip(0)), torch.tensor(BACKWARD)),
    "ConcatDataset": ConcatDataset([TensorDataset(X[:5], Y[:5]), TensorDataset(X[5:], Y[5:])]),
}
CASES = {name: ((each, Y), each) for name, each in INPUTS.items()}
CASES |= {f"labels: {name}": ((X, each), X) for name, each in LABELS.items()}
CASES |= {f"labelled: {name}": (each, each if name != "list" else X) for name, each in LABELLED.items()}


def logits(labelled, pool, **more):
    """Of Mean Teacher, of CEST on vectors, and of CEST with an encoder."""
    torch.manual_seed(0)
    models = [train(nn.Linear(4, 2), MeanTeacher(), labelled, pool, **SHORT | more)[0]]
    quick = {"iterations": 1, "teacher_steps": 1, "teacher_epochs": 0, "passes": 2}
    models += [train_cest(labelled, pool, encoder=each, **quick)[0] for each in (None, nn.Linear(4, 3))]
    return torch.stack([predict(model, pool) for model in models])


@pytest.fixture(scope="module")
def expected():
    return logits((X, Y), X)


@pytest.mark.parametrize("case", CASES)
def test_the_same_numbers_give_the_same_logits(case, expected):
    assert torch.equal(logits(*CASES[case]), expected)


def test_weights_and_distances_take_tables_by_position():
    weights = torch.linspace(0, 1, 12)
    by_column = logits((X, Y), X, weights=pd.Series(weights.numpy(), BACKWARD))
    assert torch.equal(by_column, logits((X, Y), X, weights=weights))
    assert nearest_labelled_distance(pd.DataFrame([[3, 4], [0, 1]]), np.zeros((1, 2))).tolist() == [5, 1]


@pytest.mark.parametrize("name", IMAGE_METHODS)
def test_every_method_takes_bytes_for_a_network_in_double_precision(name):
    images = (25 * X).byte().view(12, 1, 2, 2)
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 6 if name == "openmatch" else 2)).double()
    found, _ = train(model, IMAGE_METHODS[name], (images.numpy(), Y), images, **SHORT)
    assert torch.equal(predict(found, images), found(images.double()))


def test_whole_numbers_stay_whole_for_a_network_that_needs_them():
    model = nn.Sequential(nn.Embedding(10, 3), nn.Flatten(), nn.Linear(12, 2))
    found, _ = train(model, MeanTeacher(), (X.long(), Y), X.long().tolist(), **SHORT)
    assert torch.equal(predict(found, X.long().numpy()), found(X.long()))
    with pytest.raises(FewlabelError, match="VAT makes small changes"):
        train(model, VAT(), (X.long(), Y), X.long(), weak=lambda row: row)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (pd.DataFrame({"size": [1], "name": ["a"]}), "must hold numbers alone"),
        (pd.DataFrame(X.numpy()).replace(3, np.nan), "holds NaN"),
        (TensorDataset(torch.cat([X, X * np.nan])), "holds NaN"),
        ([*X, X[0, :2]], "tensors of one shape"),
        (iter(X), "has a length"),
        (np.array(1.0), "must be a tensor"),
        (["a text"], "model cannot read inputs, of type list"),
        (X[:, :3], r"model cannot read inputs, of torch.float32 \(3,\)"),
    ],
)
def test_bad_input_to_predict_is_named(inputs, message):
    with pytest.raises(FewlabelError, match=message):
        predict(nn.Linear(4, 2), inputs)
