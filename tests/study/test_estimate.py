"""`--dry-run`'s estimate, and the benchmarks' way of measuring. No test here depends on a time."""

import json
import re

import pytest

from fewlabel.gallery.run_all import main
from fewlabel.released_runs import Run
from fewlabel.study import estimate
from fewlabel.sweep.schedule import sweep


def test_the_costs_are_near_what_the_committed_runs_took(checkout):
    guessed, taken = {}, {}
    for path in checkout.glob("results/*/runs/*/*.json"):
        record = json.loads(path.read_text())
        run = Run(*(record[name] for name in ("kind", "dataset", "method", "seed", "settings")))
        group = (path.parts[-4], run.kind, run.dataset == "cifar10", run.settings.get("trainable_layers"))
        guessed[group] = guessed.get(group, 0) + run.code.cost(run)
        taken[group] = taken.get(group, 0) + record["seconds" if run.kind == "benchmark" else "cpu_seconds"]
    ratios = {group: guessed[group] / seconds for group, seconds in taken.items() if seconds > 120}
    assert len(ratios) > 5 and all(0.5 < ratio < 2 for ratio in ratios.values()), ratios


def test_texts_are_counted_once_and_not_when_cached(text_study):
    runs = text_study.store.bind_to_data(text_study.text_runs(["supervised", "cest"], max_tokens=21))
    assert estimate.encoding_seconds(runs) == estimate.encoding_seconds(runs[:1]) > 0
    sweep(runs[:1], text_study.store, jobs=1)
    assert estimate.encoding_seconds(runs) == 0


def test_the_paper_profile_can_be_estimated_without_data(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    assert (
        main(["--profile", "paper", "--only", "novel_table3,novel_table4", "--dry-run", "--results", str(tmp_path)])
        == 0
    )
    said = capsys.readouterr().out
    assert "1080 runs would be trained" in said and re.search(r"about [\d,]+ (days|hours)", said)


def test_a_benchmark_in_processes_of_its_own(image_study, one_job):
    sizes = {"unlabelled": 3000, "labelled": 40, "pixels": 30}
    run = Run(
        "benchmark", "synthetic", "", 0, {"work": "nearest_labelled", "repeats": 2, "own_processes": True} | sizes
    )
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
