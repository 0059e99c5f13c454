"""An audit as a user of the commands goes through it, and the sheets that such a user brings back."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.cli import main
from fewlabel.refine.audit import Audit

PREDICT = "predict model new.csv -o out.csv --precision 0.9"


def fill(path, truth):
    sheet = pd.read_csv(path, dtype=str)
    sheet["label"] = sheet["label"].fillna(sheet["text"].map(truth.drop_duplicates("text").set_index("text")["label"]))
    sheet.to_csv(path, index=False)
    return sheet


@pytest.fixture(scope="module", autouse=True)
def one_shuffle():
    """A model's own shuffle follows from the last bits of its weights, which differ between machines."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fewlabel.estimators.cest.Audit", lambda safety, precision, _: Audit(safety, precision, 0))
        yield


@pytest.fixture(scope="module")
def audited(tmp_path_factory, reviews, tiny_encoder):
    """A folder with a model, new.csv, its labels in truth.csv, and a filled sheet."""
    folder = tmp_path_factory.mktemp("audited")
    rows, new = (reviews(*each).replace({"label": {0: "bad", 1: "good"}}) for each in ((160, 0), (300, 4)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        rows.assign(label=rows["label"].mask(rows.index >= 60)).to_csv("tickets.csv", index=False)
        new.to_csv("truth.csv", index=False)
        new[["text"]].to_csv("new.csv", index=False)
        assert main(f"fit tickets.csv -o model --encoder {tiny_encoder}".split()) == 0
        assert main("audit model new.csv -o sheet.csv --precision 0.9".split()) == 0
        fill("sheet.csv", new)
    return folder


@pytest.fixture
def run(audited, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(audited, tmp_path / "work"))

    def command(line, status=0):
        assert main(shlex.split(line)) == status
        return "".join(capsys.readouterr())

    return command


@pytest.fixture
def no_encoding(monkeypatch):
    def encode(*_, **__):
        raise FewlabelError("It encoded.")

    monkeypatch.setattr(CESTClassifier, "encode", encode)


def printed_commands(said):
    return re.findall(r"^  fewlabel (.*)", said, re.MULTILINE)


def test_with_no_audit_nothing_is_accepted_and_the_two_printed_commands_accept(run):
    truth = pd.read_csv("truth.csv")
    truth[["text"]].rename(columns={"text": "Body"}).assign(text="x").to_csv("my file.csv", index=False)
    said = run("predict model 'my file.csv' -o out.csv --precision 0.9 --text Body")
    out = pd.read_csv("out.csv")
    assert "Accepted 0 of 300" in said and out["predicted_label"].notna().all() and not out["accepted"].any()

    audit, predict = printed_commands(said)
    assert "Wrote 50 rows to audit.csv" in run(audit)
    assert list(fill("audit.csv", truth)) == ["audited_row", "text", "label", "audit_id"]
    said, out = run(predict), pd.read_csv("out.csv")
    assert f"guarantees a precision of 90% for {out['accepted'].sum()} of the 300 texts, with a 10% risk" in said
    assert out["accepted"].mean() > 1 / 3 and (out["predicted_label"] == truth["label"])[out["accepted"]].mean() >= 0.9


def test_a_failed_audit_is_extended_by_the_printed_commands(run):
    sheet, truth = pd.read_csv("sheet.csv", dtype=str), pd.read_csv("truth.csv")
    sheet.loc[::13, "label"] = "other"
    sheet.to_csv("sheet.csv", index=False)
    said = run(f"{PREDICT} --audit sheet.csv")
    assert "Accepted 0 of" in said
    more, (audit, predict) = int(re.search(r"Label (\d+) more rows", said)[1]), printed_commands(said)
    run(audit)
    longer = pd.read_csv("audit.csv", dtype=str)
    assert longer.iloc[:50, :3].equals(sheet.iloc[:, :3]) and longer["label"].isna().sum() == more == len(longer) - 50
    fill("audit.csv", truth)
    assert f"of {50 + more} predictions wrong" in run(predict) and pd.read_csv("out.csv")["accepted"].mean() > 1 / 3


def test_a_hopeless_audit_says_so_and_a_second_try_is_the_same_audit(run):
    sheet = pd.read_csv("sheet.csv").assign(label="other")
    sheet.to_csv("sheet.csv", index=False)
    said = run("audit model new.csv -o more.csv --precision 0.9 --extend sheet.csv")
    assert "50 of 50 predictions wrong" in said and "more work than they save" in said
    assert not Path("more.csv").exists()
    run("audit model new.csv -o again.csv --precision 0.9")
    assert pd.read_csv("again.csv")["audited_row"].equals(sheet["audited_row"])


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: sheet[::-1].assign(label=sheet["label"].str.upper() + " ", notes="seen"),
        lambda sheet: sheet.assign(audited_row=sheet["audited_row"] * 1.0),
        lambda sheet: sheet[["label", "text"]],
        lambda sheet: pd.concat([sheet, sheet[:3]]),
    ],
    ids=["sorted and annotated", "numbers as floats", "two columns", "rows twice"],
)
def test_a_harmless_edit_accepts_the_same_rows(run, edit):
    run(f"{PREDICT} --audit sheet.csv")
    expected = pd.read_csv("out.csv")["accepted"]
    edit(pd.read_csv("sheet.csv")).to_csv("sheet.csv", index=False, sep=";")
    assert "Warning" not in run(f"{PREDICT} --audit sheet.csv")
    assert expected.any() and pd.read_csv("out.csv")["accepted"].equals(expected)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sheet: sheet.assign(label=sheet["label"].mask(sheet.index == 3)), "no label for row 5."),
        (lambda sheet: sheet[1:], "has 49 of the 50 rows"),
        (lambda sheet: sheet.assign(text=sheet["text"] + " too"), "row 2: this text is not in new.csv"),
        (lambda sheet: sheet.drop(columns="text"), "has no column 'text'"),
        (lambda sheet: sheet.assign(audit_id="x"), "'audit_id' was edited"),
        (lambda sheet: pd.concat([sheet, sheet[:1].assign(label="odd")]), "row 52: this row is in the sheet twice"),
        (
            lambda sheet: sheet.assign(label=["goood", "goood", "Spam", "OTHER", *sheet["label"][4:]]),
            "wrong predictions: 'goood' (2 rows; did you mean 'good'?), 'Spam' (1 row).",
        ),
    ],
)
def test_a_sheets_fault_is_named_before_any_text_is_encoded(run, no_encoding, edit, message):
    edit(pd.read_csv("sheet.csv")).to_csv("sheet.csv", index=False)
    assert message in run(f"{PREDICT} --audit sheet.csv", 2)
    assert message in run("audit model new.csv -o more.csv --precision 0.9 --extend sheet.csv", 2)


def test_a_sheet_for_another_model_file_or_precision_is_refused_before_any_text_is_encoded(run, tiny_encoder, request):
    said = run(f"fit tickets.csv sheet.csv -o taught --encoder {tiny_encoder}")
    assert "on 60 labelled texts" in said  # the safest rows would flatter it
    pd.read_csv("new.csv")[::-1].to_csv("sorted.csv", index=False)
    request.getfixturevalue("no_encoding")
    for old, new, message in (
        ("model", "taught", "another model"),
        ("new.csv", "sorted.csv", "in another order"),
        ("0.9", "0.8", "drawn for --precision 0.9."),
    ):
        assert message in run(f"{PREDICT.replace(old, new)} --audit sheet.csv", 2)


def test_a_sheet_with_no_stamps_must_still_be_the_sample(run):
    pd.read_csv("truth.csv").query("label != 'other'")[:50].to_csv("sheet.csv", index=False)
    assert "each row that audit gave" in run(f"{PREDICT} --audit sheet.csv", 2) and not Path("out.csv").exists()


def test_copies_of_a_text_keep_their_own_labels(run):
    texts = [*[""] * 1000, "good fine great", "bad dull poor", "good fine great"]
    pd.DataFrame({"text": texts, "id": 1}).to_csv("new.csv")
    run("audit model new.csv -o few.csv --precision 0.9")
    sheet = pd.read_csv("few.csv").assign(label=["other", "bad", "good"])
    sheet[::-1].assign(audited_row=sheet["audited_row"].map("{:,}".format)).to_csv("few.csv", index=False)
    run(f"{PREDICT} --audit few.csv")
    assert pd.read_csv("out.csv")["accepted"].tolist() == [False] * 1001 + [True, True]
    sheet.drop(columns="audited_row").to_csv("few.csv", index=False)
    assert "in several rows of new.csv" in run(f"{PREDICT} --audit few.csv", 2)


def test_evaluate_takes_no_rows_that_a_model_chose_for_a_test_set(run):
    sheet, truth = pd.read_csv("sheet.csv"), pd.read_csv("truth.csv")
    for edited in (sheet, sheet.drop(columns="audited_row"), sheet.drop(columns="audit_id").assign(audited_row="")):
        edited.to_csv("edited.csv", index=False)
        assert "no test set, because it holds rows that `fewlabel audit` drew" in run("evaluate model edited.csv", 2)
    run("suggest model new.csv -o todo.csv")
    fill("todo.csv", truth)
    assert "`fewlabel suggest` picked" in run("evaluate model todo.csv", 2)

    truth[:100].to_csv("test.csv", index=False)
    pd.concat([truth[:100], sheet]).to_csv("both.csv", index=False)
    alone, both = (run(f"evaluate model {name}") for name in ("test.csv", "both.csv"))
    assert "no random sample: 50 rows" in both and re.search(r"Accuracy, on 100 .*\n.*", alone)[0] in both

    run(f"{PREDICT} --audit sheet.csv")
    out = pd.read_csv("out.csv").assign(label=truth["label"])
    for edited, status in (
        (out, 0),
        (out[out["accepted"]], 2),
        (out.assign(label=out["label"].mask(out["accepted"])), 2),
    ):
        edited.to_csv("edited.csv", index=False)
        assert ("only on rows that `fewlabel predict`" in run("evaluate model edited.csv", status)) == bool(status)
