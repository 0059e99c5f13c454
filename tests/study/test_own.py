"""A reader's own methods and data sets."""

import linecache

import numpy as np
import pytest
import torch
from PIL import Image

from fewlabel import FewlabelError
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES
from fewlabel.novel.pseudo_label import pseudo_label
from fewlabel.report.ranks import diagrams
from fewlabel.study.own import ImageMethod, TextMethod, Weighting, image_set, text_set
from fewlabel.sweep.schedule import sweep
from fewlabel.sweep.source import source_digest

CELL = """
import torch
POWER = 1
class Scale:
    def of(self, x):
        return 1 * x
def helper(x):
    return Scale().of(x) ** POWER
def weigh(unlabelled, labelled, floor=0):
    return torch.stack([helper(each.mean()) + floor for each in unlabelled])
"""


def defined(cell):
    """The function `weigh`, as a notebook's cell would define it."""
    name, names = f"cell {hash(cell)}", {"__name__": "__main__"}
    linecache.cache[name] = len(cell), None, cell.splitlines(keepends=True), name
    exec(compile(cell, name, "exec"), names)
    return names["weigh"]


@pytest.mark.parametrize(
    "edit", [("mean", "max"), ("POWER = 1", "POWER = 2"), ("**", "*"), ("1 * x", "2 * x"), ("=0", "=1")]
)
def test_the_hash_follows_the_function_and_all_of_the_readers_that_it_uses(edit):
    before = source_digest(defined(CELL))
    assert source_digest(defined(f"unrelated = 1\n{CELL}")) == before != source_digest(defined(CELL.replace(*edit)))


def test_a_cells_function_runs_in_workers_is_ranked_and_is_trained_again_when_it_changes(image_study):
    image_study.seeds, image_study.overrides["a"] = 5, 10  # so that the scenarios differ
    image_study.overrides["steps_per_epoch"] = 1

    def runs(cell):
        return image_study.image_runs("pseudo_label", ["exclude", "include_dirty", Weighting("Mine", defined(cell))])

    assert len(sweep(runs(CELL), image_study.store, jobs=2).trained) == 15
    found = image_study.collect(runs(CELL))
    assert found.query("method == 'Mine'")["mean_weight"].between(0.1, 0.2).all()  # the images' mean brightness
    assert "Mine" in diagrams(found)[1]["mnist"].rankdf.index
    assert not sweep(runs(CELL), image_study.store, jobs=2).trained
    assert len(sweep(runs(CELL.replace("POWER = 1", "POWER = 2")), image_study.store, jobs=2).trained) == 5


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
        *image_study.image_runs(ImageMethod("Same", pseudo_label), "include_dirty"),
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
        (image_study, image_study.image_runs("pseudo_label", Weighting("c", lambda pool, known: pool)), "c must give"),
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
