"""Image runs with other known classes, with unequal classes, and on a backbone's vectors."""

import numpy as np
import pytest

from fewlabel import FewlabelError, compare
from fewlabel.data import sources
from fewlabel.runs.image_sets import data_of, vectors_of
from fewlabel.study.own import image_set
from fewlabel.study.study import Study

pytestmark = pytest.mark.usefixtures("one_job")


def arranged(study, **changes):
    (run,) = study.image_runs("pseudo_label", "include_dirty", **changes)
    return data_of(run)


def test_the_known_classes_come_first_and_keep_their_images(image_study):
    before, after = sources.load("mnist"), arranged(image_study, known=[7, 2])
    assert after.known == 2 and after.classes[:3] == [before.classes[each] for each in (7, 2, 0)]
    assert np.array_equal(after.train[after.train_labels == 0], before.train[before.train_labels == 7])
    assert np.array_equal(after.test[after.test_labels == 1], before.test[before.test_labels == 2])
    for known, message in (([3], "two or more"), ([1, 1], "different"), ([1, 12], "class")):
        with pytest.raises(FewlabelError, match=message):
            arranged(image_study, known=known)


def test_imbalance_thins_every_other_class(image_study):
    before, after = (np.bincount(arranged(image_study, imbalance=each).train_labels) for each in (1, 4))
    assert after[::2].tolist() == before[::2].tolist() and after[1::2] == pytest.approx(before[1::2] / 4, abs=0.5)


def test_a_readers_set_is_compared_on_a_backbone(tmp_path, data, tiny_vision_model):
    tiny_vision_model(tmp_path / "backbone")
    labels = np.repeat(range(3), [90, 50, 60])
    colours = np.eye(3)[labels][:, None, None] * 0.6 + np.random.RandomState(0).rand(200, 8, 8, 3) * 0.4
    name = image_set("Colours", colours, labels, known=[0, 1])
    study = Study("laptop", tmp_path / "results", 2, [name], backbone=str(tmp_path / "backbone"))
    table = compare("mean_teacher", "pseudo_label", datasets=name, study=study)
    assert (table.query("pool == 'pure'")[["accuracy", "baseline_balanced_accuracy"]] > 95).all(axis=None)
    (run, _) = study.image_runs("pseudo_label", "exclude")
    assert run.settings["labels"] == 10 and vectors_of(run)[0].shape == (160, 32)
