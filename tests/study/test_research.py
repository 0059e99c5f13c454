"""Looking inside a run, varying a setting, and joining the work of several machines."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from fewlabel import FewlabelError
from fewlabel.cest.training import labelled_loss
from fewlabel.study.own import TextMethod, text_set
from fewlabel.study.study import Study

pytestmark = pytest.mark.usefixtures("one_job")


def test_the_inside_of_a_text_run_agrees_with_its_record(text_study, data):
    (run,) = text_study.text_runs("cest")
    record, found = text_study.collect([run]).iloc[0], text_study.inspect(run)
    right = found.predictions["prediction"] == found.predictions["truth"]
    assert 100 * right.mean() == pytest.approx(record["accuracy"], abs=1e-3) == found.recorded_accuracy
    for iteration, kept in found.pool.query("kept").groupby("iteration"):
        expected = record["history"][iteration]["pseudo_label_accuracy"]
        assert 100 * (kept["pseudo_label"] == kept["truth"]).mean() == pytest.approx(expected, abs=1e-3)
    train = pd.read_parquet(data / "text/sst2/train.parquet").loc[found.pool["row"]]
    assert found.pool["truth"].cat.codes.tolist() == train["label"].tolist() and found.pool["iteration"].max() == 2
    assert found.inputs(found.pool["row"]) == train["text"].tolist() and found.model.head.classes == 2


def test_the_inside_of_an_image_run_and_a_score_that_differs(image_study):
    (run,) = image_study.store.bind_to_data(image_study.image_runs("pseudo_label", "with_weights_raw"))
    image_study.collect([run])
    record = image_study.store.read(run)
    image_study.store.write(run, record | {"scores": {"accuracy": 1.0}}, {})
    with pytest.warns(UserWarning, match="Its record.* has 1.00"):
        found = image_study.inspect(run)
    with warnings.catch_warnings(action="error"):  # nothing is trained this time
        assert image_study.inspect(run).recorded_accuracy == 1
    assert found.accuracy == record["scores"]["accuracy"] and set(found.pool["epoch"]) == {1, 2, 3}
    assert found.pool["weight"].mean() == pytest.approx(record["facts"]["mean_weight"], abs=1e-4)
    assert set(found.pool.query("novel")["truth"]) == set("56789") and set(found.pool["pseudo_label"]) <= set("01234")


def test_inputs_are_those_that_were_predicted(text_study, data, reviews):
    found = text_study.inspect(text_study.text_runs("cest", tuning=True)[0])
    train = pd.read_parquet(data / "text/sst2/train.parquet")
    assert found.inputs(found.predictions["row"], test=True) == train["text"][found.predictions["row"]].tolist()
    reviews(120, seed=3).to_parquet(data / "text/sst2/train.parquet")
    with pytest.raises(FewlabelError, match="not the one behind this run"):
        found.inputs([0])


def test_a_readers_texts_stay_out_of_the_results_folder(text_study, reviews):
    table = reviews(150)
    found = text_study.inspect(text_study.text_runs("cest", sets=text_set("Private", table), label_noise=0.5)[0])
    assert len(found.examples) == 12 and set(found.examples["input"]) <= set(table["text"])
    (stored,) = text_study.store.folder.glob("runs/*/*.npz")
    with np.load(stored) as arrays:
        assert [name for name in arrays if arrays[name].dtype.kind == "U"] == ["classes"]


def test_a_readers_loop_gets_its_settings_and_an_altered_view(text_study):
    def train(model, data, settings, steps):
        optimizer, rows = torch.optim.SGD(model.parameters(), 0.05), torch.arange(10)
        for _ in range(steps):
            optimizer.zero_grad()
            labelled_loss(model, data.labelled, rows).backward()
            optimizer.step()
        return [{"steps": steps, "views": len(data.altered.round(decimals=2).unique(dim=0)), "k": settings.k}]

    mine = TextMethod("Mine", train=train, view=lambda text: "good", settings={"steps": [0, 30], "k": 4})
    idle, trained = text_study.collect(text_study.text_runs(mine)).itertuples()
    assert trained.history[0] == {"steps": 30, "views": 1, "k": 4} and trained.accuracy > idle.accuracy


@pytest.mark.parametrize(
    ("sampler", "selected"),
    [(lambda g, size: [], 0), (lambda g, size: [0, 1], 2), (lambda g, size: g.labels.numpy().argsort()[::-1][:3], 3)],
)
def test_a_sampler_may_give_a_list_an_array_or_nothing(text_study, sampler, selected):
    (history,) = text_study.collect(text_study.text_runs(TextMethod("Mine", sampler=sampler)))["history"]
    assert [entry["selected"] for entry in history[1:]] == [selected] * 2


def test_ranges_of_seeds_from_two_machines_are_merged(image_study, tmp_path, monkeypatch):
    for folder, seeds in (("first", range(2)), ("second", "2-3")):
        study = Study("laptop", tmp_path / folder, seeds, "mnist", image_study.overrides)
        study.collect(study.image_runs("pseudo_label", "exclude"))
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path / "none"))
    assert image_study.merge(tmp_path / "first", tmp_path / "second/laptop") == 4
    assert image_study.merge(tmp_path / "first") == 0
    image_study.seeds = [0, 1, 2, 3]
    assert image_study.collect(image_study.image_runs("pseudo_label", "exclude"))["seed"].tolist() == [0, 1, 2, 3]
    assert len(json.loads((image_study.store.folder / "manifest.json").read_text())["mnist"]) == 1
    with pytest.raises(FewlabelError, match="no run records"):
        image_study.merge(tmp_path / "data")
