"""A job's whole way: `pack`, `work` with no network and no Jupyter, and `--merge`."""

import os
import pickle
import shutil
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from fewlabel import FewlabelError, cli
from fewlabel.gallery.notebooks import find
from fewlabel.job import cargo, contents, start
from fewlabel.job.contents import Job, Stage
from fewlabel.job.work import say_what_fits
from fewlabel.report.scorecard import verdicts
from fewlabel.report.sizes import AUTHORS_SIZE, WHOLE_MODEL, by_size
from fewlabel.study import planned
from fewlabel.study.planned import Part
from fewlabel.study.profile import OURS
from fewlabel.study.study import Study
from fewlabel.study.trials import best_values
from fewlabel.sweep.estimate import Estimate
from fewlabel.sweep.records import AGAIN, Store
from fewlabel.sweep.run import Kind, Outcome, Run

# The other machine: no Jupyter, no downloader and no network. While the file "hold" exists, it stores no image run.
NODE = """
import os, socket, sys, time

for name in "IPython ipykernel jupyter_client nbformat papermill autorank matplotlib onnxruntime pooch".split():
    sys.modules[name] = None

def watch(event, arguments):
    if event == "socket.connect" and arguments[0].family != socket.AF_UNIX:
        open({tried!r}, "w").close()
        raise OSError("no network")
    while event == "os.rename" and "image-seed" in str(arguments[1]) and os.path.exists({hold!r}):
        open({reached!r}, "w").close()
        time.sleep(0.1)

sys.addaudithook(watch)
"""


@pytest.fixture
def small_plan(tmp_path, tiny_encoder, data, monkeypatch):
    """The real plan's shape: a profile with trials, a text set and then an image set."""
    text = OURS["night"].read_text().replace("google-bert/bert-base-uncased", tiny_encoder)
    for old, new in {
        "mlm_epochs = 5  #": "labels_per_class = 5\nmlm_epochs = 1  #",
        "mlm_block = 512": "mlm_block = 32",
        "validation_per_class = 30\ncheck": "validation_per_class = 5\ncheck",
        "warmup_steps = 100\nteacher_steps = 50": "warmup_steps = 5\nteacher_steps = 6",
        "iterations = 8": "iterations = 1",
        "passes = 10\naug": "passes = 2\naug",
        "seeds = 2\nencoder_lr = [1e-5, 3e-5, 6e-5]": "seeds = 1\nencoder_lr = [0, 3e-3]",
        "student_encoder_share = [0.2, 0.5]\n": "",
        "labels = 50\n": "labels = 10\nvalidation_images = 50\nwidth = 0.1\nepochs = 30\nsteps_per_epoch = 1\n",
    }.items():
        assert old in text
        text = text.replace(old, new)
    (tmp_path / "tiny.toml").write_text(text)
    profile = str(tmp_path / "tiny.toml")
    parts = [Part("cest_table2", profile, "sst2", ("supervised", "cest"), 2)]
    parts += [Part(planned.PSEUDO_LABEL, profile, "mnist", ("exclude", "include_pure"), 1)]
    monkeypatch.setattr(planned, "PLAN", parts)
    return profile


def pack(folder, results, *options):
    return cli.main(["pack", str(folder), "--results", str(results), "--wheels", "none", *map(str, options)])


def test_a_job_goes_through_pack_two_slots_and_merge(small_plan, tmp_path, tiny_encoder, data, capsys, wait_for):
    home, node = tmp_path / "home", tmp_path / "node"
    assert pack(tmp_path / "job", home, "--parts", 0.3) == 0
    assert "SST-2 at tiny: 4 runs" in capsys.readouterr().out
    parts = sorted(tmp_path.glob("job.tar.*"))
    assert len(parts) > 2 and max(part.stat().st_size for part in parts) == 300_000
    node.mkdir()
    subprocess.run(["tar", "-x"], input=b"".join(part.read_bytes() for part in parts), cwd=node, check=True)
    (weights,) = node.glob("job/models/*/model.safetensors")
    assert {each.dtype for each in load_file(weights).values()} == {torch.float16}

    marks = {name: str(node / name) for name in ("tried", "hold", "reached")}
    (node / "job/code/sitecustomize.py").write_text(NODE.format(**marks))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("FEWLABEL_D", "PYTHONP"))}
    environment |= {"FEWLABEL_DEVICE": "cpu", "HF_HOME": str(node / "hub")}
    work = [sys.executable, node / "job/work.py", "--jobs", "1", "--minutes", "9"]
    hidden = data.rename(tmp_path / "elsewhere")

    (node / "hold").touch()
    with subprocess.Popen(work, env=environment, stdout=subprocess.PIPE, text=True) as first:
        wait_for(lambda: (node / "reached").exists() or first.poll() is not None)
        first.terminate()  # as a cluster does at the end of a slot
        said = first.communicate(timeout=300)[0]
    assert first.returncode == 0 and "MNIST at tiny: 2 runs, about" in said and "It fits." in said
    assert "Give the same command again" in said and "New records: 6." in said
    (node / "hold").unlink()
    second = subprocess.run(work, env=environment, capture_output=True, text=True, timeout=600)
    assert "The job is finished" in second.stdout and "New records: 2. All 8" in second.stdout, second.stderr
    assert "SST-2" not in second.stdout and not (node / "tried").exists()

    shutil.copy(node / "job/results.zip", tmp_path / "job")  # the one file that comes home
    shutil.rmtree(node)
    laptop = Study("laptop", home)
    assert laptop.merge(tmp_path / "job") == 8 and laptop.merge(tmp_path / "job/results.zip") == 0
    study = laptop.at(small_plan)
    trials = study.stored(study.trials).set_index("encoder_lr")["accuracy"]
    assert study.chosen == {"encoder_lr": trials.idxmax()} and trials.nunique() == 2
    runs = planned.finished(laptop, "cest_table2", small_plan)
    assert len(runs) == 4 and (runs["encoder"] == tiny_encoder).all() and (runs["encoder_lr"] == trials.idxmax()).all()
    assert (runs["model_carried_in"] == "float16").all() and (runs["model_revision"] == runs["encoder_files"]).all()

    hidden.rename(data)
    images = planned.finished(laptop, planned.PSEUDO_LABEL, small_plan)
    here = Study(small_plan, tmp_path / "here")
    assert here.collect(planned.PLAN[1].runs(here)[:1])["history"][0] == images["history"].iloc[0]
    assert pack(tmp_path / "next", home) == 0 and "nothing to pack" in capsys.readouterr().out


IMAGE_RUN = "--only novel_figure1 -p datasets mnist -p seeds 1 -p labels 10 -p validation_images 50".split()


def test_work_stops_at_its_deadline_and_names_a_missing_file(data, tmp_path, capsys):
    assert pack(tmp_path / "job", tmp_path / "home", *IMAGE_RUN) == 0
    assert not (tmp_path / "job/models").exists() and not (tmp_path / "job/data/text").exists()
    with pytest.raises(SystemExit, match="^0$"):
        cli.main(["work", str(tmp_path / "job"), "--minutes", "0.001"])
    assert "Stopped." in capsys.readouterr().out and zipfile.is_zipfile(tmp_path / "job/results.zip")
    next(tmp_path.glob("job/data/images/*/*.npz")).write_bytes(b"cut")
    with pytest.raises(SystemExit, match="images.npz is missing or incomplete"):
        cli.main(["work", str(tmp_path / "job")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--plan sst3", "Did you mean 'sst2'"),
        ("--plan sst2 --only cest", "cannot be combined"),
        ("--parts 0", "--parts must be"),
        ("--scheduler x", "no --scheduler"),
        ("--plan imdb", "The data set imdb is missing"),
        ("--only cest_table4 -p datasets sst2 -p encoder /no/such/model", "Cannot get the model '/no/such/model'"),
    ],
)
def test_a_refused_job_leaves_nothing_behind(data, tmp_path, capsys, options, message):
    assert pack(tmp_path / "out/job", tmp_path / "home", *options.split()) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_a_folder_that_holds_something_is_kept(tmp_path, capsys):
    (tmp_path / "results.zip").write_text("a slot's work")
    assert pack(tmp_path, tmp_path / "home") == 2 and "is there already" in capsys.readouterr().err
    assert cli.main(["work", str(tmp_path)]) == 2 and "is no job" in capsys.readouterr().err


def test_a_fresh_job_replaces_the_records_at_home(image_study, tmp_path, one_job, record_of):
    runs = image_study.image_runs("pseudo_label", "exclude")
    key, there = image_study.collect(runs)["key"][0], Study("laptop", tmp_path / "job/results")
    there.collect(runs)
    assert image_study.merge(tmp_path / "job") == 0
    (there.store.folder / AGAIN).write_text(key)
    assert [image_study.merge(tmp_path / "job") for _ in range(2)] == [1, 0]
    assert record_of(image_study, key).read_bytes() == record_of(there, key).read_bytes()


def test_merging_names_a_damaged_file_and_keeps_smoke_apart(image_study, tmp_path, one_job):
    (tmp_path / "results.zip").write_bytes(b"PK half a file")
    with pytest.raises(FewlabelError, match="damaged"):
        image_study.merge(tmp_path / "results.zip")
    image_study.collect(image_study.image_runs("pseudo_label", "exclude"))
    shutil.copytree(image_study.store.folder, tmp_path / "node/smoke")
    with pytest.raises(FewlabelError, match="--profile smoke"):
        Study("laptop", tmp_path / "home").merge(tmp_path / "node")


def test_any_python_can_load_our_runs_and_only_this_one_a_readers(checkout, tmp_path, monkeypatch):
    """The standard pickle refuses a lambda, which cloudpickle would store as bytecode."""
    for name in ("beyond_peers", "novel_method", "open_detectors", "open_harm_map", "cest_method", "benchmarks_gpu"):
        (notebook,) = find(checkout / "notebooks", [name])
        assert pickle.dumps([run.code for run in notebook.needs({})])
    own = Run(Kind("mine", 1, lambda run, device: Outcome({"seed": run.seed})), "synthetic", "", 7, {})
    Job("laptop", [Stage("", [own])]).save(tmp_path)
    assert Job.load(tmp_path).runs[0].code.train(own, None).scores == {"seed": 7}
    monkeypatch.setattr(contents, "PYTHON", "3.99")
    with pytest.raises(FewlabelError, match="pack it again with Python 3.99"):
        Job.load(tmp_path)


def test_a_package_that_the_machine_lacks_comes_from_the_jobs_wheels(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "rare-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("rare.py", "")
        wheel.writestr("rare-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: rare\nVersion: 1\n")
        wheel.writestr("rare-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("rare-1.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(cargo, "PYTHONS", ["3.12"])
    cargo.download_wheels(["rare"], tmp_path / "job")
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.setattr(start, "JOB", tmp_path / "job")
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert [file.name for file in start.install_wheels(["rare", "pydantic"]).glob("*.py")] == ["rare.py"]
    monkeypatch.setattr(start, "NEEDED", ["rare", "rarer"])
    with pytest.raises(SystemExit, match="lacks rarer\\."):
        start.install_wheels([])


def test_the_best_trial_has_the_highest_mean_and_waits_for_all():
    run = Run(Kind("mine", 1, None), "synthetic", "", 0, {})
    scores = [(1, {"accuracy": 80}), (1, {"accuracy": 82}), (2, {"accuracy": 99}), (2, {})]  # the last one diverged
    stored = [(replace(run, swept={"lr": lr}), {"scores": each}) for lr, each in scores]
    trials = [run for run, _ in stored]
    assert best_values(trials, stored) == {"lr": 1} and best_values(trials, stored[:3]) == {}


def test_the_trials_of_night_use_tuning_seeds_and_no_test_text(tmp_path):
    trials = Study("night", tmp_path).trials
    assert {(run.method, run.read["scored_on"]) for run in trials} == {("self_training", "pool")}
    assert min(run.seed for run in trials) == 100 and {*trials[0].swept} == {"encoder_lr", "student_encoder_share"}


def store_made_up(folder, runs, accuracy):
    """Records as a GPU would send them, with the `accuracy` of each method and a little noise."""
    store, ours = Store(folder), Store(Study("laptop", folder).store.also[-1])
    for run in runs:
        run = replace(run, fingerprint=ours._fingerprints(run.dataset)[0])
        record = {name: getattr(run, name) for name in ("kind", "dataset", "method", "seed", "settings", "fingerprint")}
        facts = {"pool": 9, "scored_texts": 9, "labelled": 9, "validation_labels": 9, "steps": 9, "mean_weight": 0.5}
        facts |= {"pretraining_tokens": 9, "pretrained_weights": "a"} if run.read.get("mlm_epochs") else {}
        scores = {"accuracy": accuracy.get(run.method, 80) + len(run.method) * run.seed % 7 / 10, "known_weight": 0.5}
        cost = {"seconds": 1, "cpu_seconds": 1, "device": "Card", "status": "finished", "history": []}
        store.write(run, record | cost | {"scores": scores, "facts": facts}, {})


def test_merged_runs_of_the_plan_reach_the_pages_once_their_seeds_are_all_there(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path / "no data"))
    night, paper = Study("night", tmp_path), Study("paper", tmp_path)
    by_set = {}
    for part in planned.PLAN:
        by_set.setdefault((part.profile, part.dataset), []).extend(
            part.runs(night if part.profile == "night" else paper)
        )
    texts = [run for (profile, _), runs in by_set.items() if profile == "night" for run in runs]
    trials = [run for run in night.trials if run.swept == {"encoder_lr": 3e-5, "student_encoder_share": 0.5}]
    store_made_up(tmp_path / "node/night", [replace(run, method="cest") for run in trials], {"cest": 90})
    store_made_up(tmp_path / "node/night", [run for run in night.trials if run not in trials] + texts, {"cest": 90})
    short_of_one = by_set["paper", "fashion_mnist"][:-1]
    store_made_up(tmp_path / "node/paper", by_set["paper", "cifar10"] + short_of_one, {"include_pure": 85})
    store_made_up(tmp_path / "node/paper", by_set["paper", "imdb"], {"cest": 95})

    pages = "claims,cest_table2,cest_gain,novel_table4,novel_figure3,benchmarks_gpu"
    assert cli.main(f"run --only {pages} --results {tmp_path}/home --merge {tmp_path}/node --jobs 1".split()) == 0
    claims = pd.read_csv(tmp_path / "home/laptop/tables/claims.csv", keep_default_na=False).set_index(
        ["claim", "dataset"]
    )
    found = claims[["verdict", "scope", "runs"]].apply(tuple, axis=1)
    assert found["CEST beats UST", "average"] == ("held", "all of BERT, shorter training", 6)
    assert found["CEST beats UDA", "average"][1:] == ("last layer trained", 15)
    assert found["Novel classes hurt Mean Teacher", "cifar10"] == ("held", "", 12)
    assert found["Novel classes hurt Pseudo-Label", "fashion_mnist"][1:] == ("", 25)
    assert found["Novel classes hurt Mean Teacher", "fashion_mnist"][1:] == ("short runs", 30)

    def sizes_in(name):
        return pd.read_csv(tmp_path / f"home/laptop/tables/{name}.csv").groupby("dataset")["size"].first().to_dict()

    assert sizes_in("cest_table2") == dict.fromkeys(planned.TEXT_SETS, WHOLE_MODEL) | {"imdb": AUTHORS_SIZE}
    assert sizes_in("cest_table2_shorter_night") == {"imdb": WHOLE_MODEL}
    assert sizes_in("cest_gain")["Average"] == WHOLE_MODEL and set(sizes_in("novel_figure3").values()) == {AUTHORS_SIZE}
    assert sizes_in("novel_table4_mean_teacher")["fashion_mnist"] == "short runs"
    assert len(pd.read_csv(tmp_path / "home/laptop/tables/cest_table2_trials.csv")) == 6
    gain = claims.loc[("CEST beats 30 labels per class alone", "average"), "effect"]
    for page in ("index", "slides/cest"):
        assert gain > 9 and f"{gain:.1f} points" in (tmp_path / f"home/laptop/{page}.html").read_text()
    assert "One seed took 0.4 minutes on Card" in (tmp_path / "home/laptop/pages/benchmarks_gpu.ipynb").read_text()

    next(tmp_path.glob("home/laptop/runs/dbpedia_14/*.json")).unlink()
    home = Study("laptop", tmp_path / "home")
    sizes = by_size(home, "cest_table2", home.collect(home.text_runs(["supervised", "cest"])))
    assert set(sizes.answer.query("run_size == 'last layer trained'")["dataset"]) == {"dbpedia_14"}
    assert verdicts("cest_table2", sizes)["scope"].tolist() == ["last layer trained"]


@pytest.mark.parametrize(("seconds", "said"), [(0, "no estimate of the time"), (30, "at least 30 seconds")])
def test_runs_that_cannot_be_timed_are_not_said_to_take_no_time(seconds, said, capsys):
    stage = Stage("Pictures", [None, None], {})
    say_what_fits([stage], lambda runs: Estimate({"training": seconds}, unknown=1), time.time() + 600, True)
    assert capsys.readouterr().out == f"  Pictures: 2 runs, {said}. It may fit.\nIn all: {said}.\n"
