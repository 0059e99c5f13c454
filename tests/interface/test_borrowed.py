"""`train`, `train_cest` and `predict` change nothing of a user's but the weights that they were asked to train."""

import copy
import pickle

import pytest
import torch
from torch import nn

from fewlabel.methods import IMAGE_METHODS, VAT, FixMatch, MeanTeacher, OpenMatch, predict, train, train_cest

SHORT = {"epochs": 2, "steps_per_epoch": 2, "labelled_batch": 4, "unlabelled_batch": 8, "a": 1}
QUICK = {"iterations": 1, "teacher_steps": 3, "teacher_epochs": 0, "passes": 2}
LABELS = torch.arange(24) % 2
IMAGES = torch.randn(24, 1, 3, 3, generator=torch.Generator().manual_seed(0)) + LABELS.view(-1, 1, 1, 1)
every_method = pytest.mark.parametrize("name", IMAGE_METHODS)
and_cest = pytest.mark.parametrize("name", [*IMAGE_METHODS, "cest"])


def network(name=""):
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.Dropout(0.2), nn.Flatten())
    head = nn.Sequential(nn.BatchNorm1d(18), nn.Dropout(0.2), nn.Linear(18, 6 if name == "openmatch" else 2))
    return nn.Sequential(backbone, head)


def trained(name, model, pool=IMAGES, **more):
    torch.manual_seed(1)
    if name == "cest":
        return train_cest((IMAGES[:8], LABELS[:8]), pool, encoder=model, **QUICK | more)[0]
    return train(model, IMAGE_METHODS[name], (IMAGES[:8], LABELS[:8]), pool, **SHORT | more)[0]


def same(first, second):
    first, second = first.state_dict(), second.state_dict()
    return list(first) == list(second) and all(torch.equal(first[name], second[name]) for name in first)


def flags(model):
    return [part.training for part in model.modules()], [(p.requires_grad, p.dtype) for p in model.parameters()]


def modes_in_steps(part):
    """Gathers the part's mode in each pass that has a gradient."""
    seen = set()
    part.register_forward_hook(lambda part, *_: seen.add(part.training) if torch.is_grad_enabled() else None)
    return seen


@and_cest
@pytest.mark.parametrize("switched_off", [lambda model: model[0].eval(), nn.Module.eval, lambda model: None])
def test_a_frozen_backbone_is_untouched_and_every_mode_comes_back(name, switched_off):
    model = network(name)
    model[0].requires_grad_(False)
    switched_off(model)
    before, frozen, free = flags(model), modes_in_steps(model[0][2]), modes_in_steps(model[1][1])
    found = trained(name, model, **{"own_start": True} if name == "mean_teacher" else {})
    assert (frozen, free, flags(model)) == ({False}, {True}, before)
    assert same(model[0], network()[0]) and not same(model[1], network(name)[1])
    if name == "mean_teacher":
        assert same(found[0], network()[0]) and flags(found) == before


@and_cest
def test_a_layer_that_was_switched_off_stays_off_but_a_loaded_network_wakes(name):
    model = network(name)
    model[0].eval(), model[1][1].eval()  # as if the backbone had been loaded from the Hub
    loaded, chosen = modes_in_steps(model[0][2]), modes_in_steps(model[1][1])
    trained(name, model)
    assert (loaded, chosen) == ({True}, {False})
    assert model[0][1].num_batches_tracked == 0 < model[1][0].num_batches_tracked


def test_what_the_optimiser_does_not_hold_keeps_its_statistics_and_gradients():
    model = network()
    model[0][0].weight.grad = torch.ones(2, 1, 1, 1)
    trained("fixmatch", model, optimizer=torch.optim.SGD(model[1].parameters(), 0.1))
    assert same(model[0], network()[0]) and model[0][0].weight.grad.flatten().tolist() == [1, 1]
    assert sum(each.grad is not None for each in model.parameters()) == 1


@every_method
def test_an_observer_gets_the_users_kind_of_network_and_cannot_disturb_training(name):
    model, copies = network(name), []

    def observe(seen):
        assert not any(part.training for part in seen.modules()) and seen(IMAGES).shape == (24, 2)
        seen.eval(), model.eval(), torch.rand(3)
        copies.append(network(name))
        copies[-1].load_state_dict(seen.state_dict())

    found = trained(name, model, observe=observe)
    assert same(found, trained(name, network(name))) and same(found, copies[-1]) and not same(*copies)
    found.load_state_dict(copies[0].state_dict())
    assert same(pickle.loads(pickle.dumps(found)), copies[0])


def test_openmatchs_network_saves_and_loads_inside_another():
    first, second = (nn.Sequential(trained("openmatch", network("openmatch"), lr=lr)) for lr in (0.1, 0.2))
    second.load_state_dict(first.state_dict())
    assert torch.equal(predict(first, IMAGES), predict(second, IMAGES))


@and_cest
def test_what_is_returned_can_be_trained_again(name):
    first = trained(name, network(name))
    for second in {name, "fixmatch"} - {"cest"}:
        before = predict(first, IMAGES)
        after = predict(trained(second, first), IMAGES)
        assert after.shape == before.shape == (24, 2) and not torch.equal(after, before)


def test_modes_come_back_after_an_error():
    model = network().eval()
    with pytest.raises(ZeroDivisionError):
        trained("fixmatch", model, observe=lambda _: 1 / 0)
    assert flags(model) == flags(network().eval())


def test_predict_changes_nothing():
    model, images = nn.Sequential(nn.ReLU(inplace=True), network()), IMAGES.clone().requires_grad_()
    model[1][0].eval()
    before, modes, state = copy.deepcopy(model), flags(model), torch.get_rng_state()
    logits = predict(model, images)
    assert flags(model) == modes and same(model, before) and torch.equal(torch.get_rng_state(), state)
    assert torch.equal(images, IMAGES) and torch.equal(logits, before.eval()(IMAGES.clone()))


@and_cest
def test_a_network_that_works_in_place_cannot_spoil_the_data(name):
    pool = IMAGES.clone().requires_grad_()
    trained(name, nn.Sequential(nn.ReLU(inplace=True), network(name)), pool)
    assert torch.equal(pool, IMAGES) and pool.grad is None


@pytest.mark.parametrize("name", ["vat", "cest"])
@pytest.mark.parametrize("block", [torch.no_grad, torch.inference_mode])
def test_training_works_where_gradients_are_switched_off(name, block):
    model = network()
    with block():
        found = trained(name, model)
        assert not torch.is_grad_enabled()
    assert same(found, trained(name, network()))


@pytest.mark.parametrize("name", ["mean_teacher", "openmatch", "vat", "cest"])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_is_trained_in_full_and_rounded_at_the_end(name, half):
    model = network(name).to(half)
    found, exact = trained(name, model), trained(name, network(name).to(half).float())
    assert flags(model) == flags(network(name).to(half))
    assert torch.allclose(predict(found, IMAGES), predict(exact, IMAGES), atol=0.05)
    assert same(model, exact.body.to(half)) if name == "cest" else same(found, exact.to(half))


@and_cest
@pytest.mark.parametrize("size", [1, 3])
def test_a_tiny_pool_adds_nothing_to_batch_norms_statistics(name, size):
    model = network(name)
    model.register_forward_hook(lambda _, __, logits: logits.squeeze())
    found = trained(name, model, IMAGES[:size] + 100)
    assert predict(found, IMAGES[:1]).shape == (1, 2)
    if name != "pi_model":  # which also reads the pool in one batch with the labelled examples
        assert model[0][1].running_mean.abs().max() < 2


@every_method
def test_batches_of_one_example_train_a_network_with_batch_norm(name):
    assert not same(trained(name, network(name), labelled_batch=1, unlabelled_batch=1), network(name))


def test_vat_has_one_dropout_mask_and_leaves_batch_norm_alone():
    model, known = network(), (IMAGES[:8], LABELS[:8])
    _, history = train(model, VAT(radius=0), known, IMAGES + 100, **SHORT)
    assert [entry["unsupervised"] for entry in history] == pytest.approx([0, 0], abs=1e-6)
    assert model[0][1].num_batches_tracked == 4 and model[0][1].running_mean.abs().max() < 2
    assert train(model, VAT(), known, IMAGES, **SHORT)[1][0]["unsupervised"] > 1e-3


@pytest.mark.parametrize("method", [MeanTeacher(), FixMatch()])
def test_batch_norm_reads_the_labelled_examples_apart_from_the_pool(method):
    def first_loss(pool):
        settings = SHORT | {"epochs": 1, "steps_per_epoch": 1}
        return train(network(), method, (IMAGES[:8], LABELS[:8]), pool, **settings)[1][0]["supervised"]

    assert first_loss(IMAGES) == first_loss(IMAGES + 100)


def test_openmatchs_whole_unlabelled_loss_is_weighted():
    def first_loss(weight):
        settings = SHORT | {"epochs": 1, "steps_per_epoch": 1, "weights": [weight] * 24}
        _, history = train(network("openmatch"), OpenMatch(confidence=0), (IMAGES, LABELS), IMAGES, **settings)
        return history[0]["unsupervised"]

    assert first_loss(0) == 0 < first_loss(0.25) == pytest.approx(first_loss(1) / 4)
