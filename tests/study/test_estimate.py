"""`--dry-run`'s estimate, and the benchmarks' way of measuring. No test here depends on a time."""

import re

import pytest

from fewlabel.benchmarks.run import KIND
from fewlabel.gallery.run_all import main
from fewlabel.study.study import Study
from fewlabel.sweep import estimate
from fewlabel.sweep.records import Store
from fewlabel.sweep.run import Run


def test_a_stored_runs_time_serves_its_other_seeds(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    study = Study("laptop", tmp_path, datasets="sst2")
    seconds, times = study.collect(study.text_runs("cest"))["cpu_seconds"], estimate.Times(study.store)
    assert times(study.text_runs("cest", seeds=[50])[0]) == seconds.median()
    assert times(study.text_runs("cest", tau=3)[0]) is not None
    assert times(study.text_runs("cest", iterations=50, scored=2000)[0]) is None


def test_a_gpus_time_is_no_estimate_for_a_cpu(image_study, one_job, monkeypatch):
    runs = image_study.image_runs("pseudo_label", "include_pure", seeds=2)
    monkeypatch.setattr("fewlabel.sweep.worker.describe", lambda device: "Card")
    image_study.collect(runs[:1])
    assert estimate.Times(Store(image_study.store.folder))(runs[1]) is None


def test_texts_are_counted_once_and_not_when_cached(text_study):
    runs = text_study.store.bind_to_data(text_study.text_runs(["supervised", "cest"], max_tokens=21))

    def encoding(runs):
        return estimate.costs(runs, estimate.Times(text_study.store), jobs=1)[0].get("encoding", 0)

    assert encoding(runs) == encoding(runs[:1]) > 0
    text_study.collect(runs[:1])
    assert encoding(runs) == 0


def test_a_dry_run_says_which_times_it_does_not_know(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    assert main(["--profile", "paper", "--only", "cest_table4", "--dry-run", "--results", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert re.search(r"further pre-training [\d,]+ (days|hours).*, and more for 75 runs unlike any", said)


def test_a_benchmark_in_processes_of_its_own(image_study, one_job):
    sizes = {"unlabelled": 3000, "labelled": 40, "pixels": 30}
    run = Run(KIND, "synthetic", "", 0, {"work": "nearest_labelled", "repeats": 2, "own_processes": True} | sizes)
    row = image_study.collect([run]).iloc[0]
    assert [each["side"] for each in row["history"]] == ["fewlabel", "NearestNeighbors"] * 2
    assert all(each["peak_mb"] > 0 for each in row["history"]) and row["largest_difference"] < 1e-5
    assert sum(row["profile"].values()) == pytest.approx(1, abs=1e-3)


def test_both_sides_of_the_benchmark_of_pretraining_run(text_study, tiny_encoder, one_job):
    sizes = {"work": "pretraining_short", "repeats": 1, "own_processes": False, "encoder": tiny_encoder, "texts": 8}
    row = text_study.collect([Run(KIND, "sst2", "", 0, sizes)]).iloc[0]
    assert [each["side"] for each in row["history"]] == ["fewlabel", "transformers"]
    assert row["profile"]["matrix products"] > 0


def test_a_notebook_says_what_it_trains_if_that_takes_long(image_study, monkeypatch, capsys, one_job):
    runs = image_study.image_runs("pseudo_label", "include_pure", seeds=3)
    image_study.collect(runs[:1])
    assert "no estimate of the time for 1 run" in capsys.readouterr().out
    image_study.collect(runs[:2])
    assert not capsys.readouterr().out
    monkeypatch.setattr(estimate.Times, "__call__", lambda self, run: 1200)
    image_study.collect(runs)
    said = capsys.readouterr().out
    assert re.match(r"Training 1 run \(include_pure; on mnist\), since no record.* about \d+ (minutes|hours)", said)
