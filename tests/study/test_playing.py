"""Changing a notebook's parameters loses nothing, and misleads nobody."""

import subprocess
import sys

import pandas as pd
import pytest

from fewlabel import FewlabelError
from fewlabel.course.notebooks import copy_notebooks
from fewlabel.report import tables
from fewlabel.report.output import Report
from fewlabel.study import places
from fewlabel.study.study import Study


@pytest.fixture(autouse=True)
def no_data(tmp_path, monkeypatch):
    """So that nothing can be trained."""
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))


def test_a_notebook_writes_beside_the_committed_results_and_says_so(checkout, monkeypatch):
    said = []
    monkeypatch.setattr("fewlabel.report.output.say", said.append)
    study = Study("laptop", checkout / "notebooks/../results", seeds=2)
    Report(study)
    assert study.store.folder.resolve() == checkout / "results/scratch/laptop" and "scratch" in said[0]
    assert "results/scratch/" in (checkout / ".gitignore").read_text().split()
    assert len(study.collect(study.text_runs("cest"))) == 10
    monkeypatch.setenv(places.REDRAWING, "1")
    assert Study("laptop", checkout / "results").store.folder == checkout / "results/laptop"


def test_any_results_folder_reuses_the_committed_records(tmp_path):
    study = Study("laptop", tmp_path / "mistyped", seeds=2, datasets="mnist")
    assert study.collect(study.image_runs("pseudo_label"))["accuracy"].gt(80).all()
    assert not (tmp_path / "mistyped").exists()


@pytest.mark.parametrize("overrides", [{"tau": "abc"}, {"eta": 0.5}, {"a": 7}])
def test_an_override_that_no_run_reads_is_refused(tmp_path, overrides):
    study = Study("laptop", tmp_path, overrides=overrides)
    study.image_runs("pseudo_label", a=1)
    with pytest.raises(FewlabelError, match=f"No run of this notebook reads {next(iter(overrides))}"):
        Report(study)


@pytest.mark.parametrize(
    ("table", "settings", "quoted"),
    [
        ("cest_table2", {"labels_per_class": [30, None], "tau": [10, None]}, True),
        ("cest_table2", {"labels_per_class": [10, None]}, False),
        ("cest_table4", {"labels_per_class": [10, 10]}, True),
        ("cest_table3", {"labels_per_class": [30, 30], "tau": [10, 2]}, False),
        ("novel_figure1", {"dataset": ["mnist", "cifar10"], "labels": [50, 3000]}, True),
        ("novel_figure1", {"dataset": ["mnist", "cifar10"], "labels": [50, 50]}, False),
    ],
)
def test_a_figure_is_quoted_only_at_the_papers_setting(table, settings, quoted):
    assert tables.at_papers_setting(pd.DataFrame(settings), table) == quoted


def test_our_error_is_one_line_in_a_notebook():
    command = [sys.executable, "-m", "IPython", "--quick", "--HistoryManager.enabled=False", "-c"]
    code = "from fewlabel.errors import check_choice; check_choice('profile', 'laptp', ['laptop'])"
    (line,) = subprocess.run([*command, code], capture_output=True, text=True, timeout=900).stdout.strip().splitlines()
    assert "Did you mean 'laptop'" in line


def test_a_students_copy_keeps_our_tables_too(tmp_path):
    assert Study("laptop", tmp_path / "results").store.folder == tmp_path / "results/laptop"
    copy_notebooks(tmp_path)
    assert (
        Study("laptop", tmp_path / "notebooks/../results").store.folder.resolve() == tmp_path / "results/scratch/laptop"
    )
