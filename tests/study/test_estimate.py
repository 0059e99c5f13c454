"""`--dry-run`'s estimate, and the benchmarks' way of measuring. No test here depends on a time."""

import re

import pytest
import torch

from fewlabel.benchmarks.run import KIND
from fewlabel.cest.model import Head
from fewlabel.gallery.run_all import main
from fewlabel.sweep import estimate, timing
from fewlabel.sweep.run import Run


@pytest.fixture
def a_second_for_each_unit(monkeypatch):
    """A step of the size n takes n seconds."""
    monkeypatch.setattr(estimate, "measure", lambda *_: {0.001: 0.001, 1: 1})


def test_a_stored_runs_time_serves_its_other_seeds_and_no_other_settings(image_study, one_job, a_second_for_each_unit):
    runs = image_study.image_runs("pseudo_label", "include_pure", seeds=2)
    seconds = image_study.collect(runs[:1])["cpu_seconds"][0]
    longer = image_study.image_runs("pseudo_label", "include_pure", epochs=50)
    assert estimate.Estimator(image_study.store)(runs[1:]).total == seconds
    assert estimate.Estimator(image_study.store)(longer).total == 50 * 2


def test_a_gpus_time_is_no_estimate_for_a_cpu(image_study, one_job, monkeypatch, a_second_for_each_unit):
    runs = image_study.image_runs("pseudo_label", "include_pure", seeds=2)
    monkeypatch.setattr("fewlabel.sweep.worker.describe", lambda device: "Card")
    image_study.collect(runs[:1])
    assert estimate.Estimator(image_study.store)(runs[1:]).total == 3 * 2


def test_a_curve_is_read_between_and_beyond_its_points():
    assert [timing.read_off({2: 1.0, 8: 2.5}, size) for size in (1, 2, 4, 8, 32)] == [1, 1, 1.5, 2.5, 8.5]


def test_timing_stops_at_the_first_slow_size(monkeypatch):
    clock = [0.0]

    def step(size):
        clock[0] += size / 10
        return 1

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    curve = timing.measure(lambda device: step, 256, torch.device("cpu"))
    assert curve == pytest.approx({4: 0.4, 16: 1.6}) and timing.read_off(curve, 256) == pytest.approx(25.6)


@pytest.mark.parametrize("scenario", ["exclude", "include_pure", "include_dirty"])
def test_an_image_runs_steps_are_counted(image_study, one_job, scenario):
    (run,) = image_study.image_runs("mean_teacher", scenario, steps_per_epoch=0)
    assert run.code.work(run, 1)[-1].steps == image_study.collect([run])["steps"][0]


@pytest.mark.parametrize("method", ["supervised", "self_training", "cest", "uda"])
def test_a_text_runs_batches_and_scored_texts_are_counted(text_study, one_job, monkeypatch, method):
    more = {"uda": {"rounds": 2, "steps_per_round": 3, "unlabelled_ratio": 1}, "supervised": {}}.get(
        method, {"scored": 64}
    )
    (run,) = text_study.text_runs(method, validation_per_class=3, batch_size=8, **more)
    scoring, training = (each for each in run.code.work(run, 1) if each.title == "training")
    seen, real = {True: [], False: []}, Head.forward
    monkeypatch.setattr(Head, "forward", lambda head, x: seen[torch.is_grad_enabled()].append(len(x)) or real(head, x))
    text_study.collect([run])
    assert training.steps == len(seen[True])
    assert scoring.steps * scoring.size == pytest.approx(sum(seen[False]), rel=0.1)


def test_shared_work_is_counted_once_and_not_when_cached(text_study, one_job, a_second_for_each_unit):
    runs = text_study.store.bind_to_data(text_study.text_runs(["pretrained", "cest"], max_tokens=21, mlm_steps=2))

    def shared(runs):
        seconds = estimate.Estimator(text_study.store)(runs).seconds
        return seconds["encoding"], seconds["further pre-training"]

    assert shared(runs) == shared(runs[:1]) and min(shared(runs)) > 0
    text_study.collect(runs[:1])
    assert shared(runs) == (0, 0)


def test_every_kind_of_step_can_be_timed(text_study, image_study, untimed, monkeypatch):
    monkeypatch.setattr(estimate, "measure", untimed)
    monkeypatch.setattr(timing, "ENOUGH", 0)
    monkeypatch.setattr("fewlabel.sweep.tasks.largest_stack", lambda: 2)
    runs = text_study.text_runs("cest", trainable_layers=[0, 1, "all"], mlm_steps=1, mlm_batch_tokens=64, max_tokens=30)
    runs += image_study.image_runs("mean_teacher", "with_weights_vae", seeds=2, vae_steps=4)
    runs += image_study.image_runs("openmatch", "include_pure")
    found = estimate.Estimator(text_study.store)(runs)
    assert found.seconds.keys() == {"encoding", "further pre-training", "the VAE", "training"}
    assert len(found.by_run) == len(runs) and min(found.seconds.values()) > 0


def test_a_dry_run_names_a_missing_model_and_gives_no_time_for_its_runs(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    arguments = f"--profile paper --only cest_table4 --dry-run --results {tmp_path} -p encoder nobody/has-this"
    assert main(arguments.split()) == 0
    assert (
        "no estimate for 75 runs" in (said := capsys.readouterr().out) and "The model nobody/has-this is not on" in said
    )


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
    assert not capsys.readouterr().out
    monkeypatch.setattr(estimate, "measure", lambda *_: {1: 200})
    image_study.collect(image_study.image_runs("pseudo_label", "include_dirty"))
    said = capsys.readouterr().out
    assert re.match(r"Training 1 run \(include_dirty; on mnist\), since no record.* about 20 minutes", said)
