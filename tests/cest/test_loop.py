from itertools import combinations

import pytest
import torch

from fewlabel.cest.loop import annotate, self_train
from fewlabel.cest.losses import student_losses
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.selection import flip
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.study.recipes import RELEASED


def blobs(count, seed):
    labels = torch.arange(count) % 3
    noise = torch.randn(count, 48, generator=torch.Generator().manual_seed(seed))
    return Labelled(noise + 0.8 * (torch.arange(48) % 3 == labels[:, None]) - 0.27, labels)


def fit(validation=None, **changes):
    settings, test = Settings(**{"teacher_steps": 40, "iterations": 6, "passes": 4} | changes), blobs(600, 2)
    torch.manual_seed(0)
    model = TextModel(Head(48, 3, settings))

    def observe(model, _):
        return {"accuracy": (model.read(test.inputs)[0].argmax(1) == test.labels).float().mean().item()}

    return model, self_train(model, blobs(9, 0), blobs(600, 1).inputs, settings, validation, observe)


def test_self_training_improves_on_its_first_teacher():
    _, history = fit()
    assert history[-1]["accuracy"] > history[0]["accuracy"] + 0.05
    last = history[-1]
    terms = last["pseudo_label_loss"] + 0.75 * last["contrastive_loss"] + 0.5 * last["labelled_loss"]
    assert last["loss"] == pytest.approx(terms, rel=1e-4)


def test_every_method_starts_from_the_baseline():
    assert len({fit(**{"iterations": 1} | changes)[1][0]["accuracy"] for changes in METHODS.values()}) == 1


@pytest.mark.parametrize(
    "switch",
    [{"robust_loss": False}, {"graph": "full"}, {"graph": "none"}, {"lam": 2}, {"k": 4}, {"margin": 2}, {"tau": 3}],
)
def test_each_switch_changes_the_gradient(switch):
    teacher, pool = fit(iterations=0, weight_decay=0)[0], blobs(64, 1).inputs
    batch = annotate(
        teacher, pool, Settings(label_noise=0.5).selection
    )  # some labels that the student doubts, for PHCE

    def gradient(settings):
        loss = student_losses(*teacher.eval()(pool[batch.rows]), batch, settings.student)["loss"]
        return torch.autograd.grad(loss, teacher.head.features[1].weight)[0]

    assert (gradient(Settings(**switch)) - gradient(Settings())).norm() > 1e-3 * gradient(Settings()).norm()


def test_the_variances_reach_the_graph_and_the_weights():
    teacher, pool = fit(iterations=0)[0], blobs(64, 1).inputs
    batch = annotate(teacher, pool, Settings(variance_weights=True).selection)
    assert len(batch.reliability.unique()) == 32 and batch.reliability.max() < 1
    logits, h = teacher.eval()(pool[batch.rows])
    real = student_losses(logits, h, batch, Settings().student)
    other = student_losses(
        logits, h, batch._replace(reliability=-batch.reliability, weights=torch.ones(32)), Settings().student
    )
    assert real["contrastive_loss"] != other["contrastive_loss"]
    assert real["pseudo_label_loss"] != other["pseudo_label_loss"]


@pytest.mark.parametrize(("sampling", "avoids"), [("bald", True), ("bald_by_class", True), ("uniform", False)])
def test_sampling_follows_bald(monkeypatch, sampling, avoids):
    pool = blobs(300, 1).inputs
    monkeypatch.setattr(
        "fewlabel.cest.selection.certainty.mc_dropout", lambda _, texts, __: texts[None, :, 3:6].softmax(-1)
    )
    monkeypatch.setattr("fewlabel.cest.selection.certainty.bald", lambda passes: (passes[0, :, 0] > 0.5).float())
    chosen = annotate(fit(iterations=0)[0], pool, Settings(sampling=sampling, selected_share=0.2).selection)
    assert (pool[chosen.rows, 3:6].softmax(-1)[:, 0] <= 0.5).all() == avoids


def test_no_two_methods_train_the_same_student():
    names = [name for name in METHODS if name not in ("full", "no_sampling", "cest_whole_pool")]
    weights = [fit(**{"iterations": 1, "tau": 2} | METHODS[name])[0].head.features[1].weight for name in names]
    assert not any(torch.equal(*pair) for pair in combinations(weights, 2))


def test_validation_labels_keep_the_best_checkpoint():
    ruin = {"label_noise": 1.0, "labelled_weight": 0, "robust_loss": False, "iterations": 1, "student_epochs": 6}
    assert fit(**ruin)[1][-1]["accuracy"] < 0.5
    _, history = fit(blobs(90, 3), **ruin)
    assert history[-1]["accuracy"] == history[0]["accuracy"] > 0.8


def test_flip_changes_its_share():
    torch.manual_seed(0)
    labels = torch.arange(6000) % 3
    assert (flip(labels, 3, 0.3) != labels).float().mean() == pytest.approx(0.3, abs=0.02)


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="learning rates"):
        fit(teacher_lr=1e6)


def test_the_released_recipe_steps_once_a_pass_stops_early_and_never_reuses_a_text():
    settings, seen = Settings.of(RELEASED | {"scored": 200, "selected_share": 0.25, "iterations": 3, "passes": 2}), []
    settings = settings.changed(student_epochs=4, teacher_lr=0.05)
    model, pool = TextModel(Head(48, 3, settings)), blobs(600, 1).inputs
    history = self_train(model, blobs(9, 0), pool, settings, blobs(30, 3), lambda _, chosen: seen.append(chosen) or {})
    assert 10 < history[0]["steps"] < 200 and [entry["steps"] for entry in history[1:]] == [4, 4, 4]
    assert "clipped_share" not in history[1] and "labelled_loss" not in history[1]
    for first, second in combinations(seen[1:], 2):
        assert not set(first.rows.tolist()) & set(second.rows.tolist())
    assert seen[1].labels.bincount().unique().numel() == 1 == seen[1].reliability.unique().numel()


@pytest.mark.parametrize(("recipe", "sizes"), [({}, [4, 4]), (RELEASED, [2, 10])])
def test_the_released_code_caps_a_small_class_and_does_not_shrink_s(recipe, sizes):
    teacher = TextModel(Head(2, 2, Settings(hidden=2)))
    for layer in (teacher.head.features[1], teacher.head.classifier[1]):
        layer.weight.data, layer.bias.data = torch.eye(2), torch.zeros(2)
    pool = torch.eye(2)[[0] * 2 + [1] * 14]  # 16 texts are left, where 40 should be scored
    chosen = annotate(teacher, pool, Settings.of(recipe | {"by_class": True, "scored": 40}).selection)
    # Half of the 16, shared equally; or else half of the 40, but no more than a class has.
    assert chosen.labels.bincount().tolist() == sizes
