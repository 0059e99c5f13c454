"""The sweep on a real Dask scheduler, with two worker processes on this machine."""

import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from fewlabel.gallery.run_all import main
from fewlabel.study.study import Study
from fewlabel.sweep.schedule import sweep
from fewlabel.sweep.worker import attempt_on_a_cluster

distributed = pytest.importorskip("distributed")


def test_a_killed_worker_loses_nothing(image_study, tmp_path, one_job):
    image_study.seeds, image_study.overrides["steps_per_epoch"] = list(range(12)), 10
    runs = image_study.image_runs("pseudo_label", "include_dirty")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--no-nanny"]
        command += ["--nthreads", "2", "--no-dashboard", "--local-directory", tmp_path, "--name"]
        workers = {name: subprocess.Popen([*command, name], stderr=subprocess.DEVNULL) for name in ("first", "second")}
        lost = []

        def kill_one_midway():
            deadline = time.monotonic() + 300
            while len(list(image_study.store.folder.glob("runs/*/[!.]*.json"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
            busiest = max(local.scheduler.workers.values(), key=lambda worker: len(worker.processing))
            lost.extend(busiest.processing)
            workers[busiest.name].kill()

        try:
            with distributed.Client(local, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                threading.Thread(target=kill_one_midway, daemon=True).start()
                done = sweep(runs, image_study.store, client=client)
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait(300)
    assert lost and len(done.trained) == 12 and not done.failures
    here = Study("laptop", tmp_path / "here", 12, "mnist", image_study.overrides)
    assert image_study.collect(runs)[["accuracy", "history"]].equals(here.collect(runs)[["accuracy", "history"]])


def test_a_worker_with_other_data_or_code_refuses(image_study):
    (run,) = image_study.store.bind_to_data(image_study.image_runs("pseudo_label", "exclude"))
    other = replace(run, fingerprint="0" * 16)
    assert "other data for mnist" in attempt_on_a_cluster(other, other.key)
    assert "another version" in attempt_on_a_cluster(run, other.key)


def test_a_scheduler_that_does_not_answer(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fewlabel.gallery.build.PATIENCE", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "nonsense://"):
            assert main(["--only", "novel_figure1", "--results", str(tmp_path), "--scheduler", address]) == 2
            assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err
