"""A reader's data is used as it is given, or the page says what changed."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fewlabel import FewlabelError, compare
from fewlabel.data import sources
from fewlabel.data.splits import split_images
from fewlabel.report.provenance import budget_and_machine
from fewlabel.study.own import image_set, text_set

pytestmark = pytest.mark.usefixtures("one_job")


def noise(*sizes):
    return np.random.RandomState(0).rand(sum(sizes), 8, 8), np.repeat(range(len(sizes)), sizes)


def test_the_validation_split_keeps_the_shares_of_the_classes():
    data = sources.load(image_set("Unequal", *noise(2000, 200, 300), known=[0, 1]))
    split, whole = split_images(data, 20, 0, 200, seed=0), np.bincount(data.train_labels)
    for rows in (split.validation, np.concatenate([split.pure, split.labelled])):
        common, rare = np.bincount(data.train_labels[rows])
        assert common / rare == pytest.approx(whole[0] / whole[1], rel=0.04)


def test_compare_says_how_far_few_novel_images_cut_the_pools(image_study, capsys):
    name = image_set("Few novel", *noise(200, 200, 20), known=[0, 1])
    split = split_images(sources.load(name), 10, 0, 50, seed=0)
    del image_study.overrides["vae_steps"]
    compare("pi_model", "pseudo_label", datasets=name, study=image_study)
    said = capsys.readouterr().out
    assert f"at most {len(split.novel)} of the {len(split.pure)} unlabelled images of known classes" in said
    assert "that of the smaller of those two groups" in said


def test_a_caption_gives_the_labels_and_the_pool_that_were_used(image_study):
    images, labels = noise(60, 60, 60, 60)
    name = image_set("Three known", np.concatenate([images, images[:7]]), [*labels, *labels[:7]], known=[0, 1, 2])

    def caption(**settings):
        runs = image_study.image_runs("pseudo_label", "include_dirty", on=name, labels=20, **settings)
        return budget_and_machine(image_study.collect(runs))

    assert (
        " 18 labels," in caption() and "left out 7 pictures that repeated" in caption() and "at most" not in caption()
    )
    assert "at most 9 of the" in caption(pool_images=9) and "`pool_images` sets that limit" in caption(pool_images=9)


@pytest.mark.parametrize(
    "saved", [lambda y: y[:, None], torch.tensor, lambda y: torch.tensor(y)[:, None].float(), pd.DataFrame, pd.Series]
)
def test_labels_in_any_usual_form_give_the_same_set(saved):
    images, labels = noise(5, 5, 5)
    assert image_set("A", images, saved(labels), known=np.array([0, 1])) == image_set("A", images, labels, known=[0, 1])


@pytest.mark.parametrize("missing", [-1, -1.0, "-1", None, np.nan, ""])
def test_a_missing_label_is_no_class(missing, reviews):
    images, labels = noise(5, 5, 5)
    with pytest.raises(FewlabelError, match="Image 14 has no label"):
        image_set("A", images, [*labels[:14], missing], known=[0, 1])
    with pytest.raises(FewlabelError, match="Row 3 lacks"):
        text_set("A", reviews(4).assign(label=[0, 1, 0, missing]))


def test_minus_one_is_a_class_beside_plus_one_and_one_hot_labels_are_refused(reviews):
    assert sources.load(text_set("Signs", reviews(20).assign(label=[-1, 1] * 10))).classes == ["-1", "1"]
    images, labels = noise(5, 5, 5)
    with pytest.raises(FewlabelError, match=r"got the shape \(15, 3\)"):
        image_set("A", images, np.eye(3)[labels], known=[0, 1])


def test_files_that_are_no_pictures_of_a_class_are_counted(tmp_path):
    for place, name in enumerate(["ant/1.png", "bee/1.png", "cat/1.png", "loose.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (9, 9), place).save(tmp_path / name)
    (tmp_path / "ant/2.heic").write_text("")
    assert "skipped 2 files" in sources.SOURCES[image_set("A", tmp_path, known=["ant", "bee"])].changes
