"""Under default settings no label is lost, no text leaks, and no promise outruns its evidence."""

import shutil
import stat

import numpy as np
import pandas as pd
import pytest

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.cli import main
from fewlabel.runtime.cache import cache_dir, cached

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


def test_predict_replaces_its_own_output_and_nobodys_labels(run):
    before = pd.read_csv("todo.csv")
    assert "may hold labels" in run("predict model tickets.csv -o todo.csv", 2)
    assert pd.read_csv("todo.csv").equals(before)
    for _ in range(2):
        run("predict model tickets.csv -o out.csv")
    pd.read_csv("out.csv").fillna({"label": "good"}).to_csv("out.csv", index=False)
    assert "may hold labels" in run("predict model tickets.csv -o out.csv", 2)


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: sheet.drop(columns="model_guess"),
        lambda sheet: sheet.assign(model_guess=""),
        lambda sheet: sheet.assign(text=sheet["text"].str.replace("'", "’")).drop(columns="text_id"),
        lambda sheet: sheet.assign(text=sheet["text"] + " (checked)"),
    ],
    ids=["no guesses", "cleared guesses", "curly quotes", "edited texts"],
)
def test_an_edited_sheets_labels_teach_their_own_rows_and_do_not_test(run, edit):
    edit(pd.read_csv("todo.csv")).to_csv("todo.csv", index=False)
    said = run("fit tickets.csv todo.csv -o model")
    assert "70 are labelled, and 90 are not" in said and "on 60 labelled texts" in said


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
    for path in (work / "page.html", cache_dir() / "states"):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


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
    assert model.assessment().accuracy().tested == 8 and not model.accepted(rows["text"], 0.99).any()


def test_texts_that_the_encoder_cannot_read(run):
    pd.DataFrame({"text": THAI, "label": ["a", "b", None] * 20}).to_csv("thai.csv", index=False)
    assert "multilingual" in run("fit thai.csv -o other", 2)
    model = CESTClassifier.load("model")
    known = pd.read_csv("tickets.csv")["text"].tolist()
    accepted = model.accepted(known + THAI, 0.8)
    assert accepted[: len(known)].any() and not accepted[len(known) :].any()


def test_a_batch_with_a_novel_class_keeps_the_promise():
    random = np.random.RandomState(0)
    centres, truth = 0.45 * random.normal(size=(12, 64)), random.randint(10, size=2500)
    truth[-200:] = random.randint(10, 12, size=200)
    x = centres[truth] + random.normal(size=(2500, 64))
    model = CESTClassifier(random_state=0).fit(x[:1500], np.where(np.arange(1500) < 100, truth[:1500], -1))
    right, accepted = model.predict(x[1500:]) == truth[1500:], model.accepted(x[1500:], 0.95)
    by_confidence = model.predict_proba(x[1500:]).max(1) >= model.routing(0.95).threshold
    assert right[by_confidence].mean() < 0.92 < right[accepted].mean() and accepted.mean() > 0.3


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
