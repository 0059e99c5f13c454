"""`--dry-run`'s estimate, and the benchmarks' way of measuring. No test here depends on a time."""

import re
from dataclasses import replace

import pytest

from fewlabel.benchmarks.run import KIND
from fewlabel.gallery.run_all import main
from fewlabel.study.study import Study
from fewlabel.sweep import estimate
from fewlabel.sweep.run import Run
from fewlabel.sweep.schedule import sweep


def test_a_stored_runs_time_serves_its_other_seeds(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    study = Study("laptop", tmp_path, datasets="sst2")
    runs = study.collect(study.text_runs("cest"))
    times = estimate.Times(study.store)
    assert runs["cpu_seconds"].min() <= times(replace(runs["run"][0], seed=50)) <= runs["cpu_seconds"].max()
    short, long = (times(study.text_runs("full", teacher_epochs=epochs)[0]) for epochs in (20, 200))
    assert long > 5 * short


def test_texts_are_counted_once_and_not_when_cached(text_study):
    runs = text_study.store.bind_to_data(text_study.text_runs(["supervised", "cest"], max_tokens=21))
    assert estimate.shared_operations(runs) == estimate.shared_operations(runs[:1]) > 0
    sweep(runs[:1], text_study.store, jobs=1)
    assert estimate.shared_operations(runs) == 0


def test_the_paper_profile_can_be_estimated_without_data(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    assert (
        main(["--profile", "paper", "--only", "novel_table3,novel_table4", "--dry-run", "--results", str(tmp_path)])
        == 0
    )
    said = capsys.readouterr().out
    assert re.search(r"about [\d,]+ (days|hours)", said) and "0 reused" in said
    assert re.search(r"On one consumer GPU: about .* an estimate", said)


def test_a_benchmark_in_processes_of_its_own(image_study, one_job):
    sizes = {"unlabelled": 3000, "labelled": 40, "pixels": 30}
    run = Run(KIND, "synthetic", "", 0, {"work": "nearest_labelled", "repeats": 2, "own_processes": True} | sizes)
    row = image_study.collect([run]).iloc[0]
    assert [each["side"] for each in row["history"]] == ["fewlabel", "NearestNeighbors"] * 2
    assert all(each["peak_mb"] > 0 for each in row["history"]) and row["largest_difference"] < 1e-5
    assert sum(row["profile"].values()) == pytest.approx(1, abs=1e-3)


def test_a_notebook_says_what_it_trains_if_that_takes_long(image_study, monkeypatch, capsys, one_job):
    runs = image_study.image_runs("pseudo_label", "exclude,include_pure")
    monkeypatch.setattr(estimate, "slowness", lambda: 1)
    image_study.collect(runs[:1])
    assert not capsys.readouterr().out
    monkeypatch.setattr(estimate, "slowness", lambda: 1000)
    image_study.collect(runs)
    assert re.match(
        r"Training 1 run \(include_pure; on mnist\), since no record.* about \d+ minutes", capsys.readouterr().out
    )
