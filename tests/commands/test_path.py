"""An analyst's way from a spreadsheet to a model that is handed over."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.cli import main
from fewlabel.userfiles.classes import read_classes
from fewlabel.userfiles.spreadsheet import write_table

NAMES = {0: "<b>bad</b>", 1: "=good"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, tiny_encoder):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_encoder, "encoder")

    def command(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return command


def test_from_names_to_predictions_offline(run, reviews, tmp_path):
    rows = reviews(200).assign(label=lambda rows: rows["label"].map(NAMES))
    truth = dict(zip(rows["text"], rows["label"], strict=True))
    pd.DataFrame({"id": [f"{n:03}" for n in range(200)], "text": rows["text"]}).to_csv("tickets.csv", index=False)
    descriptions = {"class": NAMES.values(), "description": ["dull poor awful weak", "fine great lovely strong"]}
    pd.DataFrame(descriptions).to_csv("classes.csv", index=False)
    fit = "fit tickets.csv {} -o model --encoder encoder --classes classes.csv"

    said = run(fit.format(""))
    assert "accuracy is unknown" in said and "%" not in said
    assert "Only an audit accepts" in run("predict model tickets.csv -o out.csv --precision 0.9")
    assert not pd.read_csv("out.csv")["accepted"].any()

    asked = []
    for sheet, sheets in (("first.xlsx", "first.xlsx"), ("second.xlsx", "first.xlsx second.xlsx")):
        run(f"suggest model tickets.csv -n 15 -o {sheet}")
        book = openpyxl.load_workbook(sheet)
        header, *cells = book.active.rows
        assert [cell.value for cell in header] == ["id", "text", "label", "model_guess"]
        for number, text, label, guess in cells:
            assert len(number.value) == 3 and label.value is None and guess.data_type == "s"
            label.value, label.data_type = truth[text.value].upper(), "s"
            asked.append(text.value)
        book.save(sheet)
        assert "may hold labels" in run(f"suggest model tickets.csv -o {sheet}", 2)
        said = run(fit.format(sheets))
    assert len(set(asked)) == 30 and "30 are labelled, and 170 are not" in said and "accuracy is unknown" in said

    rows.assign(label=rows["label"].mask(rows.index >= 40)).to_csv("tickets.csv", index=False)
    said = run(fit.format("first.xlsx second.xlsx --with-encoder"))
    assert "on 40 labelled texts" in said and "no random sample" in said

    new = reviews(80, seed=5).assign(label=lambda rows: rows["label"].map(NAMES))
    new.to_csv("new.csv", index=False)
    said = run("evaluate model new.csv -o page.html --precision 0.9")
    page = (tmp_path / "page.html").read_text()
    assert "on 80 labelled texts" in said and "An audit of these texts would ask for" in said
    assert "<svg" in page and "&lt;b&gt;bad" in page and "<b>" not in page and "http" not in page

    run("audit model new.csv -o audit.csv --precision 0.9 -n 80")
    sheet = pd.read_csv("audit.csv")
    sheet.assign(label=sheet["text"].map(new.set_index("text")["label"])).to_csv("audit.csv", index=False)
    shutil.move("model", "handed_over")
    shutil.rmtree("encoder")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "nothing", "FEWLABEL_CACHE": "empty"}
    command = "-m fewlabel.cli predict handed_over new.csv -o out.xlsx --precision 0.9 --audit audit.csv"
    subprocess.run([sys.executable, *command.split()], env=offline, check=True, timeout=900)
    out = pd.read_excel("out.xlsx")
    right = out["predicted_label"] == out["label"]
    assert f"{right.mean():.1%} (95%" in said and right[out["accepted"]].mean() > 0.85 < right.mean()


def test_a_moved_encoder_is_found_and_another_is_refused(run, reviews, make_encoder):
    rows = reviews(60)
    rows.assign(label=rows["label"].mask(rows.index >= 30)).to_csv("tickets.csv", index=False)
    run("fit tickets.csv -o model --encoder encoder")
    run("predict model tickets.csv -o before.csv")
    shutil.move("encoder", "moved-e5")
    open("moved-e5/notes.txt", "w").close()  # so that only the vectors can show it to be the same
    assert "Cannot load the encoder" in run("predict model tickets.csv -o after.csv", 2)
    run("predict model tickets.csv -o after.csv --encoder moved-e5")
    assert pd.read_csv("after.csv").equals(pd.read_csv("before.csv"))
    model = CESTClassifier.load("model").set_params(encoder="moved-e5")
    assert list(model.predict(rows["text"])) == list(pd.read_csv("before.csv", dtype=str)["predicted_label"])
    for other in (make_encoder(initializer_range=0.1), make_encoder(hidden_size=16)):
        assert "is not the one" in run(f"predict model tickets.csv -o after.csv --encoder {other}", 2)


def test_a_refit_keeps_the_encoder_that_it_reads_from_its_own_folder(run, reviews, tmp_path):
    reviews(20).to_csv("tickets.csv", index=False)
    run("fit tickets.csv -o model --encoder encoder --with-encoder")
    (own,) = tmp_path.glob("model/encoder-*")
    run(f"fit tickets.csv -o model --encoder {own}")
    run("predict model tickets.csv -o out.csv")


def test_a_model_keeps_its_pooling_when_the_encoders_files_say_another(tiny_encoder, reviews, tmp_path):
    folder, rows = Path(shutil.copytree(tiny_encoder, tmp_path / "encoder")), reviews(40)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    model = CESTClassifier(folder, backend="torch", iterations=0).fit(rows["text"], rows["label"].mask(rows.index > 30))
    model.save(tmp_path / "model")
    expected = model.predict_proba(rows["text"])
    shutil.rmtree(folder / "1_Pooling")
    assert (CESTClassifier.load(tmp_path / "model").predict_proba(rows["text"]) == expected).all()


def test_wrong_and_joined_labels_are_named(run, reviews):
    rows = reviews(200, clues=40)  # with few, an encoder with random weights makes more mistakes than the labels do
    rows["label"] = rows["label"].map({0: "bad", 1: "good"}).mask(rows.index >= 100)
    rows.loc[[0, 2, 4, 6], "label"] = "good"
    rows.to_csv("tickets.csv", index=False)
    said = run("fit tickets.csv -o model --encoder encoder")
    assert "tickets.csv: utf-8" in said and "Warning" not in said
    listed = re.findall(r"tickets.csv, row (\d+): good, or bad", said)
    assert len(set(listed) & {"2", "4", "6", "8"}) >= max(len(listed) - 1, 3) and "good -> bad" in said
    rows.loc[1, "label"] = "good; bad"
    rows.to_csv("tickets.csv", index=False)
    assert "One text has one class" in run("fit tickets.csv -o model --encoder nowhere/", 2)


@pytest.mark.parametrize(
    ("name", "content", "lost"),
    [
        ("a.txt", "lost_card\nrefund\n", "lost card"),
        ("a.csv", "lost_card\nrefund\n", "lost card"),
        ("a.csv", "lost_card,it is gone\nrefund,\n", "lost card: it is gone"),
        ("a.csv", "\ufeffid;Intent;Description\r\n1;lost_card;it is gone\r\n2;refund;\r\n", "lost card: it is gone"),
        ("a.csv", "Our teams,\n\nclass,description\nlost_card,it is gone\nrefund,\n", "lost card: it is gone"),
        ("a.jsonl", '{"description": "it is gone", "name": "lost_card"}\n{"name": "refund"}', "lost card: it is gone"),
    ],
)
def test_files_of_class_names(tmp_path, name, content, lost):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    assert read_classes(tmp_path / name) == {"lost_card": lost, "refund": "refund"}


def test_a_cell_that_excel_cannot_hold_leaves_the_earlier_file(tmp_path):
    write_table(tmp_path / "a.xlsx", [["text"], ["bell\a"]])
    with pytest.raises(FewlabelError, match="Write a .csv"):
        write_table(tmp_path / "a.xlsx", [["text"], ["x" * 40_000]])
    assert len(pd.read_excel(tmp_path / "a.xlsx")) == 1 and len(list(tmp_path.iterdir())) == 1
