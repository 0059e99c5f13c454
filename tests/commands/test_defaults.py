"""Under default settings no label is lost, no text leaks, and no promise outruns its evidence."""

import pickle
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.cli import main
from fewlabel.estimators.inputs import text_marks
from fewlabel.runtime.cache import cache_dir, cached
from fewlabel.userfiles.written import replacing

THAI = [f"บัตรของฉันหาย{'ครับ' * (1 + n % 7)} ขอเงินคืน{'ค่ะ' * (1 + n // 7)}" for n in range(60)]


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, reviews, tiny_encoder):
    """A folder with tickets.csv, which has 60 labels; its model; and a sheet of 10 more labels."""
    folder, rows = tmp_path_factory.mktemp("labelled"), reviews(160)
    rows = rows.assign(text=rows["text"] + " it's", label=rows["label"].map({0: "bad", 1: "good"}))
    rows.assign(label=rows["label"].mask(rows.index >= 60)).to_csv(folder / "tickets.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(f"fit tickets.csv -o model --encoder {tiny_encoder}".split()) == 0
        assert main("suggest model tickets.csv -n 10 -o todo.csv".split()) == 0
    sheet = pd.read_csv(folder / "todo.csv")
    sheet.assign(label=sheet["text"].map(rows.set_index("text")["label"])).to_csv(folder / "todo.csv", index=False)
    return folder


@pytest.fixture
def run(labelled, tmp_path, monkeypatch, capsys, tiny_encoder):
    monkeypatch.chdir(shutil.copytree(labelled, tmp_path / "work"))

    def command(line, status=0):
        assert main([*line.split(), *["--encoder", tiny_encoder] * line.startswith("fit")]) == status
        return "".join(capsys.readouterr())

    return command


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@pytest.mark.parametrize(("command", "column"), [("predict", "correction"), ("suggest", "model_guess")])
def test_an_output_is_replaced_until_someone_works_on_it(run, name, command, column):
    line, path = f"{command} model tickets.csv -o {name}", Path(name)
    for _ in range(2):
        run(line)
    read, write = (pd.read_csv, "to_csv") if path.suffix == ".csv" else (pd.read_excel, "to_excel")
    getattr(read(path).assign(**{column: "bad"}), write)(path, index=False)
    work = path.read_bytes()
    assert "--force" in run(line, 2) and path.read_bytes() == work
    run(f"{line} --force")
    assert path.read_bytes() != work
    run(line)


def test_a_file_that_is_edited_while_a_command_runs_is_kept(tmp_path):
    with pytest.raises(FewlabelError, match="other work"), replacing(tmp_path / "out.csv", force=False) as scratch:
        scratch.write_text("ours")
        (tmp_path / "out.csv").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.parametrize("name", ["model.report.html", "model.hashes.json", "model/model.json", "model/report.html"])
def test_a_refit_replaces_nothing_that_was_edited(run, name):
    Path(name).write_text("My notes")
    assert "--force" in run("fit tickets.csv -o model", 2) and Path(name).read_text() == "My notes"


def test_a_refit_deletes_no_file_of_the_users(run):
    for name in ("model.report.html", "model/weights-best.safetensors"):
        Path(name).write_text("Mine")
    run("fit tickets.csv todo.csv -o model --report page.html")
    assert Path("model.report.html").read_text() == Path("model/weights-best.safetensors").read_text() == "Mine"


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: sheet.drop(columns="model_guess"),
        lambda sheet: sheet.assign(model_guess=""),
        lambda sheet: sheet.assign(text=sheet["text"].str.replace("'", "’")),
    ],
    ids=["no guesses", "cleared guesses", "curly quotes"],
)
def test_an_edited_sheets_labels_teach_their_own_rows_and_do_not_test(run, edit):
    edit(pd.read_csv("todo.csv")).to_csv("todo.csv", index=False)
    said = run("fit tickets.csv todo.csv -o model")
    assert "70 are labelled, and 90 are not" in said and "on 60 labelled texts" in said


def test_a_label_lands_on_the_text_in_its_own_row(run):
    sheet = pd.read_csv("todo.csv").assign(text_id="t0123456789abcdef")  # as an earlier release wrote it
    copied = sheet[:1].assign(text="the cast was quite moving and fine", label="odd")
    pd.concat([sheet, copied]).to_csv("todo.csv", index=False)
    said = run("fit tickets.csv todo.csv -o model")
    assert "71 are labelled, and 90 are not" in said and "on 60 labelled texts" in said and "wins" not in said
    model = CESTClassifier.load("model")
    assert model.was_labelled(copied["text"].item()) and model.assessment().rows["label"][160] == "odd"


@pytest.mark.parametrize(
    ("columns", "options", "outcome"),
    [
        ({"category": ["x", "y"] * 6}, "", "12 new labels from 'category'"),
        ({"label": "", "category": ["x", "y"] * 6}, "", "12 new labels from 'category'"),
        ({"Mood": ["bad", "good"] * 6}, "", "12 new labels from 'Mood'"),
        ({"id": range(12)}, "", "with no labels"),
        ({"Team": ["x", "y"] * 6}, "", "Cannot tell whether more.csv has labels in 'Team'"),
        ({"Team": ["x", "y"] * 6}, "--label label --label Team", "12 new labels from 'Team'"),
        ({"category": ["x", "y"] * 6}, "--label label --label none", "with no labels"),
        ({"category": "x", "topic": "y"}, "", "Cannot tell which column"),
        ({"label": "", "model_guess": "good"}, "", "a sheet from suggest, with no labels"),
    ],
)
def test_a_further_files_labels_are_used_or_asked_about(run, reviews, monkeypatch, columns, options, outcome):
    monkeypatch.setattr("fewlabel.commands.fit._fit", lambda *_: None)
    reviews(12, seed=9)[["text"]].assign(**columns).to_csv("more.csv", index=False)
    is_refused = outcome.startswith(("Cannot", "a sheet"))
    assert outcome in run(f"fit tickets.csv more.csv -o model {options}", 2 * is_refused)


def test_a_second_files_labels_are_used_and_a_later_label_wins(run, reviews):
    first = pd.read_csv("tickets.csv")[:1].assign(label="good")
    pd.concat([first, reviews(4, seed=9).assign(label=["bad", "good"] * 2)]).to_csv("more.csv", index=False)
    said = run("fit tickets.csv more.csv -o model")
    assert "64 are labelled" in said and "later label wins: 'good' of more.csv, row 2 replaces 'bad'" in said
    assert CESTClassifier.load("model").assessment().rows["label"][0] == "good"


def test_the_models_folder_holds_no_text_and_the_report_is_private(run, tmp_path):
    work = tmp_path / "work"
    (work / "model/report.html").write_bytes((work / "model.report.html").read_bytes())  # where releases put it
    run("fit tickets.csv -o model --report page.html")
    assert not (work / "model.report.html").exists() and len(list((work / "model").iterdir())) == 2
    assert not any(b"film" in file.read_bytes() for file in (work / "model").iterdir())
    for path in (work / "page.html", work / "model.hashes.json", cache_dir() / "states"):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_a_model_that_travels_confirms_no_text_and_says_what_it_cannot_leave_out(run):
    rows, model = pd.read_csv("tickets.csv"), CESTClassifier.load("model")
    marks = [mark.encode() for text in rows["text"][:60] for mark in text_marks(text)]
    assert all(mark in Path("model.hashes.json").read_bytes() for mark in marks) and model.was_labelled(rows["text"][0])
    for content in (pickle.dumps(model), *(file.read_bytes() for file in Path("model").iterdir())):
        assert not any(mark in content for mark in marks)

    shutil.copytree("model", "handed_over")
    Path("handed_over.hashes.json").write_text(Path("model.hashes.json").read_text().replace('{"', '{"another'))
    assert "hashes" not in run("predict handed_over tickets.csv -o out.csv")
    for command in ("suggest", "evaluate"):
        assert "cannot be left out" in run(f"{command} handed_over tickets.csv")
    assert "cannot be left out" not in run("suggest model tickets.csv")


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    monkeypatch.setenv("FEWLABEL_CACHE_GB", "0.00025")
    for key in range(5):
        cached("states", f"{key:016}", lambda: {"values": np.zeros(100_000, np.uint8)})
    assert len(list(tmp_path.glob("states/*.npz"))) == 2 and (tmp_path / f"states/{4:016}.npz").exists()


def test_the_report_has_every_class_the_warnings_and_the_right_name(run, tmp_path, tiny_encoder):
    rows = pd.read_csv("tickets.csv").dropna()
    rows.loc[0, "label"] = "rare_one"
    rows.to_csv("few.csv", index=False)
    run("fit few.csv -o model")
    page = (tmp_path / "work/model.report.html").read_text()
    assert "Not tested, for lack of labels: rare_one" in page and "for 2 of the 3 classes only" in page
    assert "no unlabelled rows" in page and "CEST" not in page and "`" not in page
    assert tiny_encoder.rpartition("/")[2] in page and tiny_encoder not in page


def test_copies_of_a_label_count_once(tiny_encoder, reviews):
    rows = reviews(108)
    texts, labels = [*list(rows["text"][:8]) * 10, *rows["text"][8:]], [*list(rows["label"][:8]) * 10, *[-1] * 100]
    model = CESTClassifier(tiny_encoder, random_state=0).fit(texts, labels)
    assert model.assessment().accuracy().tested == 8


def test_texts_that_the_encoder_cannot_read(run):
    pd.DataFrame({"text": THAI, "label": ["a", "b", None] * 20}).to_csv("thai.csv", index=False)
    assert "multilingual" in run("fit thai.csv -o other", 2)
    assert "can read no text" in run("audit model thai.csv -o audit.csv --precision 0.8", 2)
    model = CESTClassifier.load("model")
    known = pd.read_csv("tickets.csv")["text"].tolist()
    texts = known + THAI
    accepted = model.accepted(texts, 0.8, {row: model.predict([texts[row]])[0] for row in model.audit(texts, 0.8)})
    assert accepted[: len(known)].any() and not accepted[len(known) :].any()


def test_python_has_the_commands_rule_for_labels():
    truth = np.arange(60) % 2
    x = np.random.RandomState(0).normal(size=(60, 8)) + 8 * np.eye(8)[truth]
    model = CESTClassifier(iterations=0).fit(x, np.where(np.arange(60) < 20, truth, np.nan))
    for labels in (truth, truth.astype(str), truth.astype(float).astype(str)):
        assert model.evaluate(x, labels).by_class()["f1"].tolist() == [1, 1]
    assert model.fit(x, ["Spam", "ham", "spam ", "ham", "Spam", *[None] * 55]).classes_.tolist() == ["Spam", "ham"]


def test_too_many_rows_are_refused_before_any_is_encoded(run, monkeypatch):
    def encode(*_, **__):
        raise FewlabelError("It encoded.")

    monkeypatch.setattr("fewlabel.commands.predict.MAX_ROWS", 159)
    monkeypatch.setattr(CESTClassifier, "encode", encode)
    assert "limit of 159 rows" in run("predict model tickets.csv -o out.csv", 2)
