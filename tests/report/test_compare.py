"""`compare`, and the number of seeds that it asks for."""

import math
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from fewlabel import FewlabelError, compare
from fewlabel.benchmarks import usb
from fewlabel.methods import IMAGE_METHODS, FixMatch, FreeMatch, MeanTeacher, Method
from fewlabel.report.compare import compared_runs
from fewlabel.report.stats import power, seeds_for_power
from fewlabel.study.own import ImageMethod
from fewlabel.study.study import Study

SMALL = {"labels": 10, "validation_images": 50, "pool_images": 60, "width": 0.2, "epochs": 2, "steps_per_epoch": 2}


class Scaled(FixMatch):
    factor = 1

    def mask(self, batch):
        return self.factor * super().mask(batch)


def nothing(batch, weight=0):
    return weight * batch.logits.square().mean()


def test_power_is_that_of_the_tables():
    """A paired t test needs 34 pairs for half a standard deviation, and 10 for a whole one."""
    assert power(33, 0.5, 1) < 0.8 < power(34, 0.5, 1) and power(9, 2, 2) < 0.8 < power(10, 2, 2)


def test_the_seeds_asked_for_are_mostly_enough_and_not_many_more():
    random = np.random.default_rng(0)
    asked = np.array([seeds_for_power(pd.Series(random.normal(size=10)), 0.5) for _ in range(200)])
    assert (asked >= 34).mean() == approx(0.8, abs=0.07) and np.median(asked) < 2 * 34
    assert all(math.isnan(seeds_for_power(pd.Series(each), 1)) for each in ([1.0], [2.0, 2.0], [1.0, math.nan]))


def test_a_copy_of_a_method_ties_with_it_and_a_change_does_not(tmp_path, one_job, capsys):
    table = compare(
        Scaled,
        "fixmatch",
        profile="smoke",
        results=tmp_path,
        factor=[1, 0],
        confidence=0,
        steps_per_epoch=4,
        unlabelled_batch=5,
        labelled_batch=10,
    )
    assert table[["pool", "method"]].to_numpy().tolist() == [
        [pool, f"Scaled, factor = {factor}"] for pool in ("pure", "dirty") for factor in (1, 0)
    ]
    assert (table["difference"][::2] == 0).all() and table["difference"][1::2].any()
    assert table["difference"].tolist() == approx((table["accuracy"] - table["baseline_accuracy"]).tolist())
    assert "dirty pool, factor = 0" in capsys.readouterr().out
    assert (tmp_path / "smoke/figures/compare_scaled_with_fixmatch.png").exists()


def test_a_function_replaces_the_unlabelled_loss_alone(data, tmp_path, one_job):
    study = Study(results=tmp_path, seeds=1, datasets="mnist")
    mine = study.collect(compared_runs(study, nothing, "fixmatch", **SMALL)[:1])["history"][0]
    ours = study.collect(compared_runs(study, nothing, "fixmatch", a=0, **SMALL)[1:2])["history"][0]
    assert [entry["supervised"] for entry in mine] == [entry["supervised"] for entry in ours]


def test_a_subclass_of_mean_teacher_is_scored_as_mean_teacher_is(data, tmp_path, one_job):
    class Same(MeanTeacher):
        pass

    study = Study(results=tmp_path, seeds=1, datasets="mnist")
    runs = study.collect(compared_runs(study, Same, "mean_teacher", ramp_end=1, **SMALL)[:2])
    assert runs["scored_network"].tolist() == ["student"] * 2 and runs["student_accuracy"].nunique() == 1


def test_whose_settings_go_where():
    study = Study(seeds=1, datasets="mnist")
    mine, ours = compared_runs(study, FreeMatch(a=2), "fixmatch", labels=100)[:2]
    assert mine.method == "My FreeMatch" and (mine.settings["a"], ours.settings["a"]) == (2, 1)
    assert all(mine.settings[name] == value for name, value in ours.settings.items() if name != "a")
    assert ours.settings["labels"] == 100 and ImageMethod("Mine", Scaled).like == "fixmatch"


@pytest.mark.parametrize("like", IMAGE_METHODS)
def test_our_side_is_stored_already(like, tmp_path, trains):
    study = Study(results=tmp_path, datasets="mnist")
    ours = [run for run in compared_runs(study, IMAGE_METHODS[like], like) if run.method == like]
    assert len(ours) == 20 and trains(study, ours) == 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: compare(Scaled, "fixmach"), "Did you mean 'fixmatch'"),
        (lambda: compare(3, "fixmatch"), "method must be a Method"),
        (lambda: compare("fixmatch", "fixmatch"), "both 'fixmatch'"),
        (lambda: compare(Scaled, "fixmatch", factr=2), "factr"),
        (lambda: compare(Scaled, "fixmatch", eta=0.5), "fixmatch does not read eta"),
        (lambda: compare(Scaled, "fixmatch", novel_share=0.2), "novel_share"),
        (lambda: compare(Scaled, "openmatch"), "network of its own"),
        (lambda: compare(Scaled, "fixmatch", effect=0), "effect must be"),
        (lambda: compare(lambda model, batch: 0, "fixmatch"), "gets 1 argument"),
        (lambda: ImageMethod("Mine", Method), "Say whose settings"),
    ],
)
def test_bad_input_is_named(ask, message):
    with pytest.raises(FewlabelError, match=message):
        ask()


@pytest.mark.skipif(not find_spec("semilearn"), reason="USB is optional")
@pytest.mark.parametrize("name", usb.COMPARED)
def test_our_losses_and_masks_are_usbs(name):
    found = usb.disagreement(name)
    assert max(found["loss"], found["mask"]) < 1e-5 and 0.1 < found["kept"] < 0.99
