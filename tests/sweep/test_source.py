"""No stored score stands for edited code."""

import json
import runpy
import shutil

import pytest

from fewlabel import FewlabelError
from fewlabel.gallery.run_all import main
from fewlabel.report.provenance import budget_and_machine
from fewlabel.study import places
from fewlabel.study.study import Study
from fewlabel.sweep import source

CODE = b'def f(x: int = 1):\n    """Says why."""\n    return f"{x:>{2}}" + "a"  # note\n'


def test_the_committed_hashes_are_those_of_this_code():
    assert not source.edits(), "Run scripts/renew_sources.py, as CONTRIBUTING.md says."


def test_only_what_the_code_does_counts():
    same = [
        CODE.replace(b"\n", b"\r\n"),
        CODE.replace(b"# note", b""),
        CODE.replace(b"why", b"how"),
        b"\xef\xbb\xbf" + CODE,
    ]
    same += [CODE.replace(b'"a"', b"(\n'a')")]
    other = [CODE.replace(b"1", b"1.0"), CODE.replace(b"1", b"True"), CODE.replace(b"1", b"None"), CODE + b"(", b""]
    assert (
        {source.source_hash(each) for each in same} == {source.source_hash(CODE)} == {"eef85ef043e3912c"}
    )  # in every Python
    assert len({source.source_hash(each) for each in [CODE, *other]}) == 6


@pytest.fixture
def edit(monkeypatch):
    """As if Python had started after a line was added to this file."""

    def change(name):
        monkeypatch.setattr(source, "_loaded", source._loaded | {name: source._loaded[name] + b"1 / 0\n"})
        monkeypatch.setattr(source, "read_sources", lambda _: source._loaded)
        source.edits.cache_clear()

    yield change
    source.edits.cache_clear()


@pytest.mark.parametrize(
    ("name", "outdated"),
    [
        ("cest/losses.py", {"cest", "uda", "safe"}),
        ("uda/training.py", {"uda"}),
        ("later/fixmatch.py", {"flexmatch"}),
        ("novel/weights.py", {"pseudo_label", "flexmatch"}),
        ("refine/head.py", {"safe"}),
        ("data/splits.py", {"cest", "uda", "safe", "pseudo_label", "flexmatch"}),
        ("training/descent.py", {"cest", "uda", "safe", "pseudo_label", "flexmatch"}),
    ],
)
def test_an_edit_outdates_the_runs_that_use_the_file(edit, name, outdated):
    study = Study(seeds=1)
    runs = [*study.text_runs(["cest", "uda"], sets="sst2"), *study.pool_runs(["safe"], sets="sst2")]
    runs += [study.image_runs(each, "include_pure", name=each, on="mnist")[0] for each in ("pseudo_label", "flexmatch")]
    before = [run.key for run in runs]
    edit(name)
    assert {run.method for run, key in zip(runs, before, strict=True) if run.key != key} == outdated


def test_edited_code_is_trained_again_and_named(image_study, edit, one_job, trains, capsys):
    runs = image_study.image_runs("pseudo_label", "include_pure")
    assert "edited" not in budget_and_machine(image_study.collect(runs))
    edit("novel/pseudo_label.py")
    assert [trains(image_study, runs) for _ in range(2)] == [1, 0]
    assert "You have edited fewlabel/novel/pseudo_label.py" in capsys.readouterr().out
    assert "edited code: novel/pseudo" in budget_and_machine(image_study.collect(runs))


def test_a_dry_run_names_the_file_and_the_scratch_folder(edit, checkout, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    monkeypatch.setenv(places.REDRAWING, "1")
    edit("novel/pseudo_label.py")
    assert main("--dry-run --only novel_figure1 -p datasets mnist -p seeds 1".split()) == 0
    said = capsys.readouterr().out
    assert "3 runs would be trained" in said and "novel/pseudo_label.py" in said and "results/scratch/laptop" in said
    assert Study("laptop", checkout / "results").is_scratch


def test_an_edit_under_a_running_python_asks_for_a_restart(image_study, checkout, tmp_path, monkeypatch):
    copy = shutil.copytree(checkout / "lib/fewlabel", tmp_path / "fewlabel")
    monkeypatch.setattr("fewlabel.__path__", [copy, checkout / "bench/fewlabel", checkout / "classifier/fewlabel"])
    losses = copy / "cest/losses.py"
    losses.write_text(losses.read_text() + "# only a comment\n")
    source.check_loaded()
    losses.write_text(losses.read_text().replace("math.log(tau) + 1", "1 / 0"))
    with pytest.raises(FewlabelError, match="cest/losses.py has changed since Python loaded it"):
        image_study.collect(image_study.image_runs("pseudo_label", "exclude"))


def test_hashes_are_renewed_only_if_the_runs_agree(checkout, tmp_path, monkeypatch):
    renew = runpy.run_path(str(checkout / "scripts/renew_sources.py"))["main"]
    hashes, found = tmp_path / "sources.json", {"old": {"a": 1, "b v1": 2}}
    hashes.write_text("{}")
    stand_ins = {"old_checkout": lambda *_: None, "results_of": lambda _, folder: found[folder.name], "HASHES": hashes}
    for name, value in stand_ins.items():
        monkeypatch.setitem(renew.__globals__, name, value)
    found["new"] = {"a": 5, "b v1": 2}
    with pytest.raises(FewlabelError, match="other results now: a\\."):
        renew()
    assert hashes.read_text() == "{}"
    found["new"] = {"a": 1, "b v2": 7}
    renew()
    assert json.loads(hashes.read_text()) == source.hashes_of(source._loaded)
