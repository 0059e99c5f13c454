import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from fewlabel import FewlabelError
from fewlabel.study.study import Study
from fewlabel.sweep.run import Kind, Outcome, Run

pytestmark = pytest.mark.usefixtures("one_job")


def test_records_are_reused_until_something_changes(image_study, trains):
    runs = image_study.image_runs("pseudo_label", "exclude,include_pure")
    assert trains(image_study, runs + runs) == 2
    assert trains(image_study, runs) == 0
    assert trains(image_study, runs, again=True) == 2
    assert trains(image_study, image_study.image_runs("pseudo_label", "exclude,include_pure", a=7)) == 1
    assert trains(image_study, [replace(run, code=replace(run.code, version=99)) for run in runs]) == 2


def test_equal_settings_share_a_key():
    study = Study(seeds=1, datasets="sst2")
    keys = [run.key for run in study.text_runs(["self_training", "no_sampling", "cest"])]
    assert keys[0] == keys[1] != keys[2] == study.text_runs("cest", tau=10)[0].key


def test_other_data_gives_other_records(text_study, data, reviews, trains):
    runs = text_study.text_runs("supervised")
    assert trains(text_study, runs) == 1
    reviews(120, seed=7).to_parquet(data / "text/sst2/train.parquet")
    assert trains(text_study, runs) == 1
    assert len(json.loads((text_study.store.folder / "manifest.json").read_text())["sst2"]) == 2


@pytest.mark.filterwarnings("ignore:.*manifest.json is damaged")
def test_records_need_no_data_but_a_missing_run_does(image_study, data, trains):
    runs = image_study.image_runs("pseudo_label", "exclude")
    trains(image_study, runs)
    shutil.rmtree(data)
    assert trains(image_study, runs) == 0
    (image_study.store.folder / "manifest.json").write_text("{")
    assert trains(image_study, runs) == 0
    with pytest.raises(FewlabelError, match="mnist|MNIST"):
        trains(image_study, runs, again=True)
    assert trains(image_study, runs) == 0
    with pytest.raises(FewlabelError, match="mnist|MNIST"):
        trains(image_study, image_study.image_runs("pseudo_label", "include_pure"))


@pytest.mark.parametrize("damage", ["", "[]", "{}", "half", "digit", "arrays"])
def test_a_damaged_record_is_redone_with_a_warning(text_study, record_of, damage, trains):
    runs = text_study.text_runs("supervised", tsne=damage == "arrays")
    before = text_study.collect(runs)
    path = record_of(text_study, before["key"][0])
    text = path.read_text()
    if damage == "arrays":
        path.with_suffix(".npz").write_bytes(b"PK")
    else:
        path.write_text(
            {"half": text[:500], "digit": text.replace('"accuracy": ', '"accuracy": 1')}.get(damage, damage)
        )
    with pytest.warns(UserWarning, match="damaged"):
        assert trains(text_study, runs) == 1
    assert text_study.collect(runs)["history"][0] == before["history"][0]


def test_one_failed_run_does_not_lose_the_others(image_study, trains):
    first, second, third = image_study.image_runs("pseudo_label", "exclude,include_pure,include_dirty")
    broken = replace(second, code=replace(second.code, train=lambda run, device: 1 / 0))
    with pytest.raises(FewlabelError, match="ZeroDivisionError"):
        image_study.collect([first, broken, third])
    assert trains(image_study, [first, third]) == 0


def start_sweep(study, jobs):
    script = (
        "from fewlabel.study.study import Study\nfrom fewlabel.sweep.schedule import sweep\n"
        f"study = Study('laptop', {str(study.store.folder.parent)!r}, {study.seeds}, 'mnist', {study.overrides})\n"
        f"assert not sweep(study.image_runs('pseudo_label', 'include_pure'), study.store, {jobs}).failures"
    )
    return subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)


def test_kill_9_then_two_sweeps_at_once(image_study, tmp_path, trains, wait_for):
    image_study.seeds, image_study.overrides["steps_per_epoch"] = list(range(12)), 10
    runs = image_study.image_runs("pseudo_label", "include_pure")

    def records():
        return {path: path.stat().st_mtime_ns for path in image_study.store.folder.glob("runs/*/[!.]*.json")}

    process = start_sweep(image_study, jobs=2)
    wait_for(records)
    workers = psutil.Process(process.pid).children()
    os.kill(process.pid, signal.SIGKILL)
    process.wait(300)
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    kept = records()
    assert 0 < len(kept) < 12

    assert [each.wait(300) for each in [start_sweep(image_study, jobs=1) for _ in range(2)]] == [0, 0]
    assert kept.items() <= records().items()
    assert trains(image_study, runs) == 0
    alone = Study("laptop", tmp_path / "alone", 12, "mnist", image_study.overrides)
    assert image_study.collect(runs)["history"].tolist() == alone.collect(runs)["history"].tolist()


def test_a_sweep_goes_seed_by_seed(image_study, trains):
    order = []
    kind = Kind("mine", 1, lambda run, device: order.append(run.seed) or Outcome({}), cost=lambda run: run.seed + 1)
    runs = [Run(kind, "synthetic", "", seed, {"size": size}) for size in (1, 2) for seed in (2, 0, 1)]
    assert trains(image_study, runs) == 6 and order == [0, 0, 1, 1, 2, 2]


def test_stored_gives_the_runs_that_have_a_record_with_no_data_and_no_training(image_study, one_job, data):
    runs = image_study.image_runs("pseudo_label", "include_pure", seeds=3)
    assert image_study.stored(runs).empty
    trained = image_study.collect(runs[1:])
    shutil.rmtree(data / "images")
    assert image_study.stored(runs).equals(trained)
