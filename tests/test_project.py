"""The files around the code: the two lists of packages, the docs, and the committed results."""

import re
import runpy
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
import yaml

from fewlabel.benchmarks.on_gpu import benchmark_runs
from fewlabel.gallery.notebooks import find
from fewlabel.report.stats import summarise
from fewlabel.study.planned import PLAN, first_look
from fewlabel.study.study import Study
from fewlabel.sweep.records import Store
from fewlabel.sweep.schedule import plan


def test_conda_and_pip_ask_for_the_same_packages(checkout):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    conda = yaml.safe_load((checkout / "environment.yml").read_text())
    python, *named, pip, through_pip = conda["dependencies"]
    renamed = {line.replace("pytorch", "torch").replace("matplotlib-base", "matplotlib") for line in named}
    extras = project["optional-dependencies"]
    wanted = {*project["dependencies"], *extras["notebooks"], *extras["course"]}
    assert renamed | set(through_pip["pip"]) == wanted | {"-e ."}
    assert python == f"python{project['requires-python']}" and pip == "pip"
    assert conda["channels"] == ["conda-forge"]


def test_training_imports_no_notebook_tools():
    script = "import sys, fewlabel.study.study, fewlabel.job.work; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=900
    ).stdout.split()
    assert not {"papermill", "IPython", "nbconvert", "autorank", "onnxruntime", "matplotlib", "openpyxl"} & set(loaded)
    assert not {"pooch", "chardet"} & set(loaded)


def test_links_in_the_docs(checkout):
    for page in [*checkout.glob("*.md"), *checkout.glob("docs/*.md"), *checkout.glob("results/laptop/tables/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_the_committed_records_cover_every_notebook_without_data(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    runs = [run for notebook in find(checkout / "notebooks", []) for run in notebook.needs({})]
    found = plan(runs, Store(checkout / "results/laptop"))
    assert len(found.reused) == len({run.key for run in runs}) > 0
    stored = {path.stem.rpartition("-")[2]: path for path in checkout.glob("results/laptop/runs/*/*.json")}
    night, paper = (Study(profile, tmp_path) for profile in ("night", "paper"))
    planned = [run for part in PLAN for run in part.runs(night if part.profile == "night" else paper)]
    shown = {
        run.key for run, _ in night.store.stored([*planned, *first_look(night), *night.trials, *benchmark_runs(night)])
    }
    assert not [stored[key] for key in stored.keys() - shown - {run.key for run in found.bound.values()}]


def test_the_committed_table_4_follows_the_records(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    study = Study("laptop", checkout / "results")
    runs = study.collect(study.text_runs(["supervised", "cest"], labels_per_class=10))
    stored = committed(checkout, "cest_table4").query("method in ['supervised', 'cest']")
    assert stored["mean"].tolist() == pytest.approx(summarise(runs)["mean"].tolist(), abs=1e-4)


@pytest.fixture
def readme(checkout):
    """With each paragraph on one line."""
    return " ".join((checkout / "README.md").read_text().split())


def committed(checkout, name):
    return pd.read_csv(checkout / f"results/laptop/tables/{name}.csv")


def test_the_readme_follows_the_benchmarks(checkout, readme):
    ratios = committed(checkout, "benchmarks").query("work != 'pool_10x'")["ratio"]  # that row is no speed-up
    assert f"{ratios.min():.1f} to {ratios.max():.1f} times as fast" in readme
    stacked = committed(checkout, "benchmarks_gpu").set_index("side").loc["fewlabel, stacked seeds", "ratio"]
    assert f"{stacked:.0f} times as fast as in plain PyTorch" in readme


def test_the_readme_follows_the_backbone(checkout, readme):
    rows = committed(checkout, "beyond_backbone").query("dataset == 'cifar10' and algorithm == 'pseudo_label'")
    means = rows.pivot_table("mean", "labels_per_class", "method")
    loss = means["pure pool"] - means["dirty pool"]
    assert f"{loss[1]:.1f} points with one label per class, and {loss[25]:.1f} with 25" in readme


def test_the_readme_follows_the_peers(checkout, readme):
    table = (checkout / "results/laptop/tables/beyond_peers.md").read_text()
    leads = re.findall(r"SelfTrainingClassifier.*\| (.*\]),", table)
    assert len(leads) == 2 and all(lead in readme for lead in leads)


def run_the_programs_of(page, small, monkeypatch, folder):
    """One after another, outside the checkout, with a tiny encoder."""
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    small |= {"backend": "torch", "iterations": 1, "teacher_steps": 5}
    program = program.replace('results="mine",', f'results="mine", overrides={small},')
    short = "seeds=1, labels=10, validation_images=50, pool_images=60, epochs=1, steps_per_epoch=2"
    (folder / "mine.py").write_text(program.replace('results="mine")', f'results="mine", {short})'))
    monkeypatch.chdir(folder)
    runpy.run_path("mine.py", run_name="__main__")
    return folder / "mine/laptop"


def test_the_programs_on_the_page_on_extending(checkout, data, tmp_path, monkeypatch, reviews, tiny_encoder, one_job):
    reviews(100).to_csv(tmp_path / "tickets.csv")
    results = run_the_programs_of(checkout / "docs/extending.md", {"encoder": tiny_encoder}, monkeypatch, tmp_path)
    table = (results / "tables/smoothing.md").read_text()
    assert "Support tickets" in table and "Smoothed labels − CEST" in table
    assert pd.read_csv(results / "tables/halves_weight.csv")["weight"].dropna().tolist() == [0, 0.5]
    assert pd.read_csv(results / "tables/compare_adaptive_with_fixmatch.csv")["pool"].tolist() == ["pure", "dirty"]


def test_the_programs_on_the_page_on_research(checkout, data, tmp_path, monkeypatch, tiny_encoder, one_job):
    small = {"encoder": tiny_encoder, "labels_per_class": 5}
    results = run_the_programs_of(checkout / "docs/research.md", small, monkeypatch, tmp_path)
    assert pd.read_csv(results / "tables/tau.csv")["tau"].dropna().tolist() == [2, 5, 10]
    assert (results / "figures/column/tau.pdf").exists() and "toprule" in (results / "tables/taus.tex").read_text()
