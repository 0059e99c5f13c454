"""A reader's own methods and data sets."""

import functools
import importlib
import linecache
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import cross_entropy

from fewlabel import FewlabelError
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES
from fewlabel.novel.pseudo_label import PseudoLabel
from fewlabel.report.ranks import diagrams
from fewlabel.study.own import ImageMethod, TextMethod, Weighting, image_set, text_set
from fewlabel.study.study import Study

CELL = """
import dataclasses, enum, functools
import torch
POWER = 1
SHIFT = torch.zeros(1)
class Kind(enum.Enum):
    PLAIN = 0
@dataclasses.dataclass
class Scale:
    _share = 1.0
    by: float = 1
    @property
    def factor(self):
        return self.by * self._share
    def of(self, x):
        return 1 * x * self.factor + Kind.PLAIN.value
@functools.cache
def constant():
    return 0.0
@torch.no_grad()
def helper(x):
    return Scale().of(x) ** POWER + SHIFT[0] + constant()
def weigh(unlabelled, labelled, floor=0):
    return torch.stack([helper(each.mean()) + floor for each in unlabelled])
"""


def defined(cell):
    """The function `weigh`, as a notebook's cell would define it."""
    name, names = f"cell {hash(cell)}", {"__name__": "__main__"}
    linecache.cache[name] = len(cell), None, cell.splitlines(keepends=True), name
    exec(compile(cell, name, "exec"), names)
    return names["weigh"]


def key_of(cell):
    return Study(seeds=1, datasets="mnist").image_runs("pseudo_label", Weighting("Mine", defined(cell)))[0].key


@pytest.mark.parametrize(
    "edit",
    [("mean", "max"), ("POWER = 1", "POWER = 2"), ("**", "*"), ("1 * x", "2 * x"), ("=0", "=1")]
    + [
        ("_share = 1.0", "_share = 0.5"),
        ("float = 1", "float = 2"),
        ("zeros", "ones"),
        ("0.0", "0.1"),
        ("N = 0", "N = 1"),
    ],
)
def test_the_hash_follows_the_function_and_all_of_the_readers_that_it_uses(edit):
    before, elsewhere, edited = (key_of(cell) for cell in (CELL, f"unrelated = 1\n{CELL}", CELL.replace(*edit)))
    assert elsewhere == before != edited


def test_the_hash_is_the_same_in_another_process():
    script = "import runpy, sys; m = runpy.run_path(sys.argv[1]); print(m['key_of'](m['CELL']))"
    other = subprocess.run([sys.executable, "-c", script, __file__], capture_output=True, text=True, timeout=900)
    assert other.stdout.strip() == key_of(CELL)


def test_runs_follow_their_code_as_it_is_when_they_are_collected(image_study, one_job):
    weigh = defined("def weigh(pool, known):\n    return [0.25] * len(pool)\n")
    runs = image_study.image_runs("pseudo_label", Weighting("Mine", weigh))
    assert image_study.collect(runs)["mean_weight"].item() == 0.25
    weigh.__code__ = defined("def weigh(pool, known):\n    return [0.5] * len(pool)\n").__code__  # as %autoreload does
    assert image_study.collect(runs)["mean_weight"].item() == 0.5


def test_a_cells_function_runs_in_workers_is_ranked_and_is_trained_again_when_it_changes(image_study, trains, two_jobs):
    image_study.seeds, image_study.overrides["a"] = list(range(5)), 10  # so that the scenarios differ
    image_study.overrides["steps_per_epoch"] = 1

    def runs(cell):
        return image_study.image_runs("pseudo_label", ["exclude", "include_dirty", Weighting("Mine", defined(cell))])

    assert trains(image_study, runs(CELL)) == 15
    found = image_study.collect(runs(CELL))
    assert found.query("method == 'Mine'")["mean_weight"].between(0.1, 0.2).all()  # the images' mean brightness
    assert "Mine" in diagrams(found)[1]["mnist"].rankdf.index
    assert trains(image_study, runs(CELL)) == 0
    assert trains(image_study, runs(CELL.replace("POWER = 1", "POWER = 2"))) == 5


def test_a_sampler_a_loss_and_settings_reach_the_loop(text_study, one_job):
    methods = [
        TextMethod("three", sampler=lambda guesses, size: torch.arange(3), like="self_training"),
        TextMethod("seven", loss=lambda logits, labels: 7 + 0 * logits.sum(1)),
        TextMethod("short", settings={"iterations": 1}),
    ]
    three, seven, short = text_study.collect(text_study.text_runs(methods))["history"]
    assert (three[-1]["selected"], seven[-1]["pseudo_label_loss"], len(short)) == (3, 7, 2)


def test_a_method_for_images(image_study, one_job):
    def untrained(model, data, settings):
        return model, []

    runs = [
        *image_study.image_runs(ImageMethod("Same", PseudoLabel()), "include_dirty"),
        *image_study.image_runs("pseudo_label", "include_dirty"),
        *image_study.image_runs(ImageMethod("Idle", untrained), "include_dirty"),
    ]
    found = image_study.collect(runs)
    assert found["method"][0] == "Same, include_dirty"
    assert found["history"][0] == found["history"][1] != found["history"][2] == []


def test_a_function_that_gives_the_wrong_thing_is_told_so(text_study, image_study, one_job):
    for study, runs, message in (
        (text_study, text_study.text_runs(TextMethod("a", sampler=lambda g, size: g.labels == 0)), "as integers"),
        (text_study, text_study.text_runs(TextMethod("b", loss=lambda logits, y: logits[:, :1])), "one value for each"),
        (image_study, image_study.image_runs("pseudo_label", Weighting("c", lambda pool, known: pool)), "c must hold"),
        (image_study, image_study.image_runs("pseudo_label", Weighting("d", lambda p, _: [-1] * len(p))), "negative"),
    ):
        with pytest.raises(FewlabelError, match=message):
            study.collect(runs)


def test_a_table_of_texts(text_study, reviews, one_job):
    table = (
        reviews(150).rename(columns={"text": "Ticket"}).assign(Team=lambda rows: rows["label"].map({0: "NA", 1: "b"}))
    )
    name = text_set("My tickets", table, "Ticket", "Team")
    assert name != text_set("My tickets", table[1:], "Ticket", "Team")
    text_study.datasets = [name]
    runs = text_study.text_runs("full")
    del SOURCES[name]  # as in a worker
    row = text_study.collect(runs).iloc[0]
    assert (row["pool"], row["scored_texts"], sources.load(name).classes) == (120, 30, ["NA", "b"])
    assert row["accuracy"] > 85
    with pytest.raises(FewlabelError, match="Row 3 lacks"):
        text_set("Blanks", table.assign(Team=table["Team"].mask(table.index == 3)), "Ticket", "Team")


def test_arrays_and_a_folder_of_images_give_the_same_set(image_study, tmp_path, one_job):
    labels = np.repeat(["ant", "bee", "cat"], 50)
    images = np.random.RandomState(0).randint(0, 60, (150, 28, 28)).astype(np.uint8)
    images[np.arange(150), np.repeat([4, 12, 20], 50)] = 255
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / "animals" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "animals" / label / f"{row:03}.png")
    name = image_set("Animals", images, labels, known=["cat", "ant"])
    assert name == image_set("Animals", tmp_path / "animals", known=["cat", "ant"])
    assert name == image_set("Animals", images[:, None] / 255, labels, known=["cat", "ant"])
    assert sources.load(name).classes == ["cat", "ant", "bee"]
    image_study.datasets, image_study.overrides["validation_images"] = [name], 12
    found = image_study.collect(
        image_study.image_runs("pseudo_label", "include_pure,with_weights_vae", steps_per_epoch=6)
    )
    assert found["accuracy"].min() > 90 and found["unlabelled"][1] > found["unlabelled"][0] + 25
    with pytest.raises(FewlabelError, match="known must name"):
        image_set("Animals", images, labels, known=["cat", "dog"])


def test_an_edited_module_runs_its_new_code_in_the_workers(image_study, tmp_path, monkeypatch, trains, two_jobs):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    image_study.seeds = [0, 1]
    for weight in (0.25, 0.5):
        (tmp_path / "myidea.py").write_text(f"def weigh(pool, known):\n    return [{weight}] * len(pool)\n")
        module = importlib.reload(importlib.import_module("myidea"))
        runs = image_study.image_runs("pseudo_label", Weighting("Mine", module.weigh))
        assert trains(image_study, runs) == 2
        assert image_study.collect(runs)["mean_weight"].tolist() == [weight] * 2


def test_decorators_and_lambdas_on_one_line_have_keys_of_their_own(text_study):
    def times(factor):
        return lambda loss: functools.wraps(loss)(lambda *arguments: factor * loss(*arguments))

    def plain(logits, labels):
        return logits.sum(1)

    losses = [times(1)(plain), times(2)(plain), lambda logits, _: logits.sum(1), lambda logits, _: logits.mean(1)]
    assert len({text_study.text_runs(TextMethod("Mine", loss=loss))[0].key for loss in losses}) == 4


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (lambda: TextMethod("Mine", like="uda", loss=cross_entropy), "would ignore its loss"),
        (lambda: TextMethod("Mine", like="ust", settings={"tau": 2}), "does not read tau"),
        (lambda: TextMethod("Mine", view=str.upper), "would ignore its view"),
        (lambda: TextMethod("CEST", settings={"k": 3}), "another name"),
        (lambda: [TextMethod("Mine", settings={"k": k}) for k in (3, 4)], "Two different methods"),
    ],
)
def test_what_would_be_ignored_or_mixed_up_is_refused_before_training(text_study, methods, message):
    with pytest.raises(FewlabelError, match=message):
        text_study.text_runs(methods())


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    upright = np.full((28, 28), 255, np.uint8)
    upright[:7] = 0
    turned = Image.Exif()
    turned[0x0112] = 6
    for mark, folder in enumerate(("ant/old", "bee", "cat", ".ipynb_checkpoints")):
        upright[7:, 0] = 255 * (np.arange(21) != mark)  # so that the classes differ
        (place := tmp_path / folder).mkdir(parents=True)
        Image.fromarray(np.dstack([0 * upright] * 3 + [255 - upright])).save(place / "transparent.png")
        Image.fromarray(np.rot90(upright).copy()).save(place / "turned.png", exif=turned)
        Image.fromarray(upright.astype(np.uint16) * 257).save(place / "deep.png")
    found = sources.load(image_set("Animals", tmp_path, known=["ant", "bee"]))
    assert found.classes == ["ant", "bee", "cat"] and len(found.train) + len(found.test) == 3  # all three are copies
    assert all((picture[0, :, 1:] == upright[:, 1:]).all() for picture in (*found.train, *found.test))


def test_no_picture_is_in_both_the_pool_and_the_test_set_and_a_novel_class_may_be_small(image_study, one_job):
    noise, labels = np.random.RandomState(0).rand(220, 28, 28), np.repeat(["ant", "bee", "cat"], [100, 100, 20])
    name = image_set("Noise", np.tile(noise, (4, 1, 1)), np.tile(labels, 4), known=["ant", "bee"])
    found = sources.load(name)
    assert (
        len({picture.tobytes() for picture in (*found.train, *found.test)}) == len(found.train) + len(found.test) == 220
    )
    runs = image_study.collect(image_study.image_runs("pseudo_label", on=name, labels=40))
    assert runs["unlabelled"][2] - runs["unlabelled"][1] == (found.train_labels == 2).sum()


def test_a_table_of_texts_has_the_commands_rule_for_labels(reviews):
    table = reviews(40).assign(label=["1", "1.0", "Spam", " spam"] * 10)
    assert len(sources.load(text_set("Spelt", table)).classes) == 2
