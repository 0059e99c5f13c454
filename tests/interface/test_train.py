"""`train` on what PyTorch users have."""

import math
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from fewlabel import FewlabelError
from fewlabel.methods import IMAGE_METHODS, FixMatch, MeanTeacher, Method, OpenMatch, PseudoLabel, predict, train

SHORT = {"epochs": 2, "steps_per_epoch": 3, "labelled_batch": 4, "unlabelled_batch": 8}
LABELS = torch.arange(40) % 2
IMAGES = 30 * (torch.randn(40, 2, 7, 6, generator=torch.Generator().manual_seed(0)) + LABELS.view(-1, 1, 1, 1)) - 50


def network(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.BatchNorm2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(84, outputs))


def trained(method, model=None, labelled=(IMAGES[:8], LABELS[:8]), unlabelled=IMAGES, **more):
    return train(model or network(), method, labelled, unlabelled, **SHORT | more)


@pytest.mark.parametrize("name", IMAGE_METHODS)
def test_a_dataset_gives_the_same_model_as_tensors_and_its_labels_stay_hidden(name):
    outputs = 6 if name == "openmatch" else 2
    first, _ = trained(IMAGE_METHODS[name], network(outputs))
    sets = TensorDataset(IMAGES[:8], LABELS[:8]), TensorDataset(IMAGES, torch.full((40,), 99))
    second, _ = trained(IMAGE_METHODS[name], network(outputs), *sets)
    assert torch.equal(predict(first, IMAGES), predict(second, sets[1]))
    assert not torch.equal(predict(first, IMAGES), predict(network(outputs), IMAGES)[:, :2])


def test_a_network_may_give_a_dict_or_be_in_double_precision():
    model = network().double()
    model.register_forward_hook(lambda _, inputs, logits: {"logits": logits, "features": inputs[0]})
    found, _ = trained(FixMatch(), model, (IMAGES[:8].double(), LABELS[:8].tolist()), IMAGES.double())
    assert found is model and predict(model, IMAGES.double()).shape == (40, 2)


@pytest.mark.parametrize(("every", "turns"), [("step", 6), ("epoch", 2)])
def test_a_readers_optimiser_and_scheduler(every, turns):
    model = network()
    optimizer = torch.optim.SGD(model[3].parameters(), 1.0)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    trained(FixMatch(), model, optimizer=optimizer, scheduler=scheduler, scheduler_every=every)
    assert optimizer.param_groups[0]["lr"] == 0.5**turns
    assert torch.equal(model[0].weight, network()[0].weight) and not torch.equal(model[3].weight, network()[3].weight)


def test_a_readers_views_get_one_example_at_a_time_and_cannot_spoil_the_data():
    seen, before = {"weak": [], "strong": []}, IMAGES.clone()
    views = {name: lambda image, name=name: seen[name].append(image.shape) or image.mul_(0.5) for name in seen}
    trained(FixMatch(), **views)
    assert seen == {"weak": [(2, 7, 6)] * 6 * (4 + 8), "strong": [(2, 7, 6)] * 6 * 8} and torch.equal(IMAGES, before)


def test_a_function_is_a_method_and_a_changes_its_weight():
    def pull(batch):
        return batch.logits[:, 0].mean()

    pulled, history = trained(pull, a=100, lr=0.1)
    assert (
        history[-1]["a"] == 100
        and (predict(pulled, IMAGES)[:, 0] < predict(network(), IMAGES)[:, 0]).float().mean() > 0.6
    )


def test_a_methods_state_starts_afresh_in_each_run():
    class Counting(Method):
        stride, count = 1, torch.zeros(())

        def unlabelled_loss(self, batch):
            self.count += self.stride
            self.note(count=self.count)
            return 0 * batch.logits.sum()

    method = Counting(stride=2)
    assert [[entry["count"] for entry in trained(method)[1]] for _ in range(2)] == [[4, 10]] * 2


def test_the_defaults_fit_any_length():
    _, history = trained(PseudoLabel(), epochs=10, steps_per_epoch=0)
    assert [entry["a"] for entry in history] == pytest.approx([0, 0, 0.2, 0.4, 0.6, 0.8, 1, 1, 1, 1])
    assert history[0]["steps"] == 40 / 8


def test_a_long_run_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("fewlabel.interface.train.PROGRESS_AFTER", 0)
    trained(FixMatch(), progress=False)
    assert not capsys.readouterr().err
    trained(FixMatch())
    assert "6/6" in capsys.readouterr().err


class Square(FixMatch):
    def mask(self, batch):
        return batch.probabilities.amax(1, keepdim=True) > 0.5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "resnet"}, "model must be a torch module"),
        ({"model": nn.Linear(3, 2)}, "model cannot read labelled"),
        ({"labelled": (IMAGES, 2 * LABELS)}, "model must give 3 outputs"),
        ({"method": OpenMatch()}, "model must give 6 outputs"),
        ({"method": "fixmatch"}, "method must be a Method"),
        ({"method": Method()}, "must define unlabelled_loss"),
        ({"method": lambda batch: batch.logits.sum(1)}, r"unlabelled loss must .* got the shape \(8,\)"),
        ({"method": Square()}, "mask must give"),
        ({"labelled": IMAGES}, "labelled must be a pair"),
        ({"labelled": (IMAGES, ["cat"] * 40)}, "labelled must be a pair"),
        ({"labelled": (IMAGES, LABELS[:8])}, "labelled has 40 inputs"),
        ({"labelled": (IMAGES, LABELS - 1)}, "labels of labelled .* got -1"),
        ({"labelled": (IMAGES, LABELS / 2)}, "labels of labelled .* got 0.5"),
        ({"unlabelled": IMAGES[:0]}, "unlabelled is empty"),
        ({"unlabelled": IMAGES * math.nan}, "unlabelled holds NaN"),
        ({"unlabelled": IMAGES.transpose(2, 3)}, r"but unlabelled holds .*\(2, 6, 7\)"),
        ({"unlabelled": IMAGES.byte()}, "but unlabelled holds torch.uint8"),
        ({"unlabelled": torch.utils.data.DataLoader(IMAGES)}, "unlabelled must be a tensor"),
        ({"unlabelled": [object()]}, "items of unlabelled .* ToTensor"),
        ({"weights": [1, 2]}, "weights must hold 40"),
        ({"weights": -torch.ones(40)}, "weights must be finite"),
        ({"weights": "equal"}, "weights must be numbers"),
        ({"optimizer": torch.optim.Adam}, "optimizer must be a name"),
        ({"optimizer": "adan"}, "optimizer 'adan'. Did you mean 'adam'"),
        ({"optimizer": torch.optim.Adam(network().parameters())}, "optimizer holds none"),
        ({"scheduler": object()}, "scheduler needs"),
        ({"strong": lambda image: None}, "strong must map one example"),
        ({"weak": lambda image: image[:, :3]}, "weak must keep the shape"),
        ({"method": MeanTeacher(), "strong": abs}, "no use for strong"),
        ({"eta": 0.5}, "FixMatch does not read eta"),
        ({"epoch": 5}, "Did you mean 'epochs'"),
        ({"method": FixMatch(a=1), "a": 2}, "a is given twice"),
        ({"model": nn.Linear(6, 2), "labelled": (IMAGES[:, 0, 0], LABELS), "unlabelled": IMAGES[:, 0, 0]}, "as weak"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(FewlabelError, match=message):
        trained(**{"method": FixMatch()} | changes)


def test_a_rate_beside_a_readers_optimiser_is_refused():
    model = network()
    with pytest.raises(FewlabelError, match="lr would be ignored"):
        trained(FixMatch(), model, optimizer=torch.optim.Adam(model.parameters()), lr=0.1)


def test_the_methods_import_neither_the_bench_nor_a_notebook_package():
    script = "import sys, fewlabel.methods; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"IPython", "ipywidgets", "matplotlib", "pandas", "transformers", "fewlabel.study"} & set(loaded)
