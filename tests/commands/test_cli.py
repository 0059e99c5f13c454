import shutil

import pandas as pd
import pytest

from fewlabel import CESTClassifier
from fewlabel.cli import main
from fewlabel.userfiles.table import Table


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, reviews, tiny_encoder):
    """A folder with tickets.csv, and the model that was fitted on it."""
    folder, rows = tmp_path_factory.mktemp("fitted"), reviews(100)
    names = rows["label"].map({0: "=bad", 1: "NA"}).mask(rows.index >= 40)
    pd.DataFrame({"id": [f"{i:03}" for i in rows.index], "Ticket": rows["text"], "Team": names}).to_csv(
        folder / "tickets.csv", index=False
    )
    assert main(["fit", str(folder / "tickets.csv"), "-o", str(folder / "model"), "--encoder", tiny_encoder]) == 0
    return folder


@pytest.fixture
def here(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "work"))
    return tmp_path / "work"


def test_predict_keeps_every_row_and_column(here, monkeypatch):
    monkeypatch.setattr("fewlabel.commands.inputs.BLOCK", 7)
    with (here / "tickets.csv").open("a") as file:
        file.write("100,,\n101,@café was good,\n")
    assert main("predict model tickets.csv -o out.csv".split()) == 0
    before, after = (
        pd.DataFrame([c for _, c in t.rows()], columns=t.columns)
        for t in (Table(here / "tickets.csv"), Table(here / "out.csv"))
    )
    assert after.iloc[:, :3].equals(before)
    assert list(after.columns[3:]) == ["predicted_label", "confidence", "novelty", "runner_up"]
    assert (after["predicted_label"][:100] == ["=bad", "NA"] * 50).mean() > 0.83
    assert after.iloc[100, 3:].tolist() == ["", "", "", ""]
    assert (after["runner_up"] != after["predicted_label"])[:100].all()
    assert after["confidence"][:100].astype(float).between(0.5, 1).all()
    raw = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert not raw.stack().str.match("[=+@-]").any()

    assert main("predict model out.csv -o again.csv".split()) == 0
    again = pd.read_csv("again.csv")
    assert again["confidence"].equals(again["confidence_1"])


def test_a_tuned_encoder_is_not_cross_validated_on_its_own_labels(here, capsys, tiny_encoder):
    assert main(["fit", "tickets.csv", "-o", "model", "--encoder", tiny_encoder, "--encoder-steps", "30"]) == 0
    assert "These are for the frozen encoder" in capsys.readouterr().out
    assert main(["fit", "tickets.csv", "-o", "frozen", "--encoder", tiny_encoder]) == 0
    assert CESTClassifier.load("model").assessment().rows.equals(CESTClassifier.load("frozen").assessment().rows)
    assert main("audit model tickets.csv -o out.csv --precision 0.6".split()) == 0 and len(pd.read_csv("out.csv")) == 13
    assert main("suggest model tickets.csv".split()) == 0
    assert main("fit tickets.csv -o model --encoder-steps -1".split()) == 2


def test_fit_with_a_second_file_says_what_it_read(here, capsys, tiny_encoder, reviews):
    pd.read_csv("tickets.csv", keep_default_na=False)[:20].to_csv("few.tsv", sep="\t", index=False)
    reviews(30, seed=3)[["text"]].to_json("pool.jsonl", orient="records", lines=True)
    assert main(["fit", "few.tsv", "pool.jsonl", "-o", "model", "--encoder", tiny_encoder]) == 0
    out = capsys.readouterr().out
    assert "from the column 'Ticket', with labels from 'Team'" in out and "20 are labelled, and 30 are not" in out
    assert "on 20 labelled texts" in out and out.count("95% interval") == 2


def test_suggest_lists_unlabelled_rows(here, capsys):
    assert main("suggest model tickets.csv -n 5".split()) == 0
    rows = {int(line.split()[0]) for line in capsys.readouterr().out.splitlines()[1:6]}
    assert len(rows) == 5 and min(rows) >= 42


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model tickets.csv -o ./tickets.csv", "is the input file"),
        ("predict model tickets.csv -o model/model.json", "ends in .csv"),
        ("predict . tickets.csv -o out.csv", "not a fewlabel model"),
        ("predict model tickets.csv -o out.csv --text body", "no column 'body'"),
        ("fit tickets.csv -o tickets.csv", "not a fewlabel model"),
        ("fit tickets.csv -o model --encoder /no/such/model", "Cannot load the encoder"),
        ("fit tickets.csv -o model --label id", "differs in every row"),
        ("fit one.csv -o model", "only one class, 'a'"),
        ("fit none.csv -o model", "has no labels"),
        ("fit tickets.csv -o tickets.csv/model --encoder /no/such/model", "Cannot write in tickets.csv"),
        ("predict . tickets.csv -o tickets.csv/out.csv", "Cannot write in tickets.csv"),
        ("evaluate model tickets.csv", "taught every labelled text"),
        ("evaluate model none.csv", "has no labels"),
        ("evaluate model tickets.csv -o page.txt", "ends in .html"),
        ("predict model tickets.csv -o out.csv --precision 95", "--precision must be"),
        ("suggest model tickets.csv -o one.csv", "may hold labels"),
        ("fit tickets.csv -o model --classes names.txt", "fewer than two classes"),
        ("evaluate model none.csv -o mine.html", "not as fewlabel wrote it"),
        ("fit tickets.csv -o model --report mine.html", "not as fewlabel wrote it"),
        ("audit model tickets.csv -o one.csv --precision 0.9", "not as fewlabel wrote it"),
        ("predict model tickets.csv -o tickets.csv --force", "is the input file"),
        ("predict model tickets.csv -o one.csv --precision 0.9 --audit one.csv --force", "is the input file"),
        ("predict model tickets.csv -o out.csv --audit one.csv", "needs the --precision"),
        ("audit model tickets.csv -o out.csv --precision 0.99 -n 0", "-n must be"),
        ("audit model tickets.csv -o one.csv --precision 0.9 --extend one.csv --force", "is the input file"),
        ("fit missing.csv -o model", "There is no file"),
        ("suggest model tickets.csv -n 0", "-n must be"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(here, capsys, command, message):
    (here / "one.csv").write_text("text,label\ngood,a\nbad,\n")
    (here / "mine.html").write_text("<title>How far to trust this model</title>My notes")
    (here / "names.txt").write_text("good\n")
    (here / "none.csv").write_text("text,label\ngood,\nbad,\n")

    def files():
        return {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}

    before = files()
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert files() == before


def test_the_reading_options_reach_both_files_and_are_reported(here, capsys, tiny_encoder):
    rows = pd.read_csv("tickets.csv", keep_default_na=False)
    (here / "few.csv").write_text("Экспорт,May,2026\n" + rows[:20].to_csv(index=False), encoding="cp1251")
    rows[["Ticket"]][20:].to_csv("pool.csv", index=False, encoding="utf-16")
    options = "--encoding cp1251 --encoding utf-16 --header-row 2 --header-row 1"
    assert main(f"fit few.csv pool.csv -o model --encoder {tiny_encoder} {options}".split()) == 0
    said = capsys.readouterr().out
    assert "few.csv: cp1251, separator ',', header in row 2, 1 row above it left out; 20 rows." in said
    assert "pool.csv: utf-16, one column, header in row 1; 80 rows." in said
