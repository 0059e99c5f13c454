"""From folders of pictures to an answer, with a tiny vision model."""

import io
import os
import pickle
import shutil
import stat
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.cli import main
from fewlabel.encoders.pictures import PictureEncoder
from fewlabel.encoders.settings import EncoderSettings

COLOURS = {"red": (200, 40, 40), "<b>green": (40, 200, 40), "blue": (40, 40, 200)}
RED, GREEN, BLUE = COLOURS


def picture(colour, seed):
    noise = np.random.RandomState(seed).normal(0, 25, (6, 8, 3)) + np.random.RandomState(seed).normal(0, 8, 3)
    return Image.fromarray((COLOURS[colour] + noise).clip(0, 255).astype(np.uint8)).resize((40, 30))


def put(image, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, tiny_vision_model):
    """Folders of labelled pictures, a pool that also has blue ones, and new pictures; and a model of them."""
    folder = tmp_path_factory.mktemp("pictures")
    tiny_vision_model(folder / "encoder")
    for seed in range(12):
        put(picture(name := (RED, GREEN)[seed % 2], seed), folder / f"labelled/{name}/{seed}.png")
    put(picture(RED, 12), folder / f"labelled/{GREEN}/deep/wrong.png")
    for seed in range(100, 220):
        put(picture((RED, GREEN, BLUE)[seed % 3], seed), folder / f"pool/{seed}.png")
    for seed in range(300, 360):
        put(picture(name := (RED, GREEN)[seed % 2], seed), folder / f"new/{name}/{seed}.JPG")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main("fit labelled/ pool/ -o model --encoder encoder".split()) == 0
    return folder


@pytest.fixture
def here(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "work"))


def read(path):
    return pd.read_csv(path, keep_default_na=False)


def truth(path):
    number = int(Path(path).stem)
    return (RED, GREEN, BLUE)[number % 3] if number < 300 else (RED, GREEN)[number % 2]


def test_each_picture_is_predicted_or_named(here, capsys):
    whole = io.BytesIO()
    picture(RED, 0).save(whole, "PNG")
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + whole.getvalue()[24:29]
    Path("new/huge.png").write_bytes(
        whole.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole.getvalue()[33:]
    )
    Path("new/cut.png").write_bytes(whole.getvalue()[:200])
    for name in ("phone.HEIC", "notes.txt", ".DS_Store"):
        Path("new", name).write_text("no picture")
    assert main("predict model new -o out.csv".split()) == 0
    said, out = capsys.readouterr().err, read("out.csv")
    assert list(out) == ["path", "predicted_label", "confidence", "novelty", "runner_up"] and len(out) == 63
    done = out[out["predicted_label"] != ""]
    assert len(done) == 60 and done["predicted_label"].tolist() == list(map(truth, done["path"]))
    for words in (
        "huge.png is over the limit",
        "cut.png cannot be read",
        "phone.HEIC is a HEIC",
        "1 other file (.txt)",
    ):
        assert words in said


def test_the_report_shows_a_wrong_label_and_the_class_that_has_none(fitted, browser):
    assert stat.S_IMODE((fitted / "model.report.html").stat().st_mode) == 0o600
    page = browser.new_page()
    page.goto((fitted / "model.report.html").as_uri())
    words = page.inner_text("body")
    assert "whether the unlabelled pictures helped" in words and GREEN in words and "texts" not in words
    assert page.locator("td img").evaluate_all("found => found.map(each => each.alt)") == ["wrong.png"]
    grouped = page.locator(".gallery figcaption").all_inner_texts()
    assert grouped and set(map(truth, grouped)) == {BLUE}
    assert page.locator("img").evaluate_all("found => found.every(each => each.naturalWidth == 40)")
    assert not page.locator("b").count()


def test_suggested_pictures_are_labelled_from_their_page_and_fitted(here, capsys):
    os.mkdir("sheets")
    assert main("suggest model pool -o sheets/todo.csv -n 6".split()) == 0
    sheet, page = read("sheets/todo.csv"), Path("sheets/todo.html").read_text()
    for number, path in enumerate(sheet["path"], 2):
        assert f'alt="{Path(path).name}"><figcaption>Row {number}<' in page and Path("sheets", path).exists()
    sheet.assign(label=sheet["path"].map(truth)).to_csv("sheets/todo.csv", index=False)
    assert main("fit labelled pool sheets/todo.csv -o second --encoder encoder".split()) == 0
    assert "19 are labelled, and 114 are not" in capsys.readouterr().out
    assert main("suggest second pool -o again.csv -n 200".split()) == 0
    assert not {Path(each).name for each in sheet["path"]} & {Path(each).name for each in read("again.csv")["path"]}


def test_an_audit_of_pictures_is_bound_to_their_content(here, capsys):
    assert main("audit model new -o audit.csv --precision 0.8".split()) == 0
    sheet = read("audit.csv")
    assert Path("audit.html").read_text().count("<img") == len(sheet) < 60
    sheet.assign(label=sheet["path"].map(truth)).to_csv("audit.csv", index=False)
    command = "predict model new -o out.csv --precision 0.8 --audit audit.csv".split()
    assert main(command) == 0 and read("out.csv")["accepted"].sum() > len(sheet)
    put(picture(BLUE, 0), f"new/{RED}/300.JPG")
    assert main(command) == 2 and "other texts or pictures" in capsys.readouterr().err


def test_a_table_of_paths_gives_the_model_that_its_folders_do(here):
    rows = [(path, path.parts[1]) for path in sorted(Path("labelled").rglob("*.png"))]
    rows += [(path, "") for path in sorted(Path("pool").iterdir())]
    table = pd.DataFrame([(f"..\\{path}", "a long note " * 9, name) for path, name in rows])
    os.mkdir("lists")
    table.to_csv("lists/all.csv", header=["file", "remark", "category"], index=False)
    assert main("fit lists/all.csv -o second --encoder encoder".split()) == 0
    for name in ("model", "second"):
        assert main(f"predict {name} new -o {name}.csv".split()) == 0
    assert read("model.csv").equals(read("second.csv"))


def test_evaluate_leaves_out_copies_of_the_labelled_pictures(here, capsys):
    shutil.copy(f"labelled/{RED}/0.png", f"new/{RED}/copy.png")
    assert main("evaluate model new".split()) == 0
    said = capsys.readouterr()
    assert "on 60 labelled pictures" in said.out and "trained on them: 1." in said.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit pool -o other", "The pictures have no labels"),
        ("fit encoder -o other", "has no pictures; 3 other files"),
        ("fit lost.csv -o other", "There is no file gone/1.jpg"),
        ("fit labelled words.csv -o other", "has no paths of pictures"),
        ("fit words.csv pool -o other", "holds pictures, but words.csv holds texts"),
        ("fit labelled -o other --encoder encoder --encoder-steps 5", "needs texts, and X holds pictures"),
        ("predict model words.csv -o out.csv", "has no paths of pictures"),
        ("evaluate model pool", "has no labels"),
        ("suggest model pool -o mine.csv", "mine.html exists"),
    ],
)
def test_bad_input_is_named(here, capsys, command, message):
    Path("lost.csv").write_text("path,label\ngone/1.jpg,a\ngone/2.jpg,b\n")
    Path("words.csv").write_text("text,label\nA fine film,a\nA dull film,b\n")
    Path("mine.html").write_text("my own page")
    assert main(command.split()) == 2 and message in capsys.readouterr().err


def test_the_estimator_takes_paths_and_images_and_travels(here, tiny_encoder):
    paths = [*sorted(Path("labelled").glob("*/*.png")), *sorted(Path("pool").iterdir())]
    labels = [path.parent.name if path.parts[0] == "labelled" else None for path in paths]
    images, names = [Image.open(path) for path in paths], pd.Series(map(str, paths))
    first, *others = (CESTClassifier("encoder", random_state=0).fit(X, labels) for X in (paths, images, names))
    first.save("saved", with_encoder=True)
    expected = first.predict_proba(images)
    for model in (*others, pickle.loads(pickle.dumps(first))):
        assert np.array_equal(model.predict_proba(names), expected)
    shutil.rmtree("encoder")
    assert np.array_equal(CESTClassifier.load("saved").predict_proba(paths), expected)
    for X, message in ((["A fine film"], "no file 'A fine film'"), (paths[0], "one picture"), ([paths[0], 3], "Row 1")):
        with pytest.raises(FewlabelError, match=message):
            first.predict(X)
    with pytest.raises(FewlabelError, match="cannot read pictures"):
        CESTClassifier(tiny_encoder).fit(paths, labels)


@pytest.mark.parametrize("kind", ["dinov2", "vit", "resnet"])
def test_a_vector_is_the_models_own(tmp_path, tiny_vision_model, kind):
    model, images = tiny_vision_model(tmp_path, kind), [picture(name, 0) for name in COLOURS]
    pixels = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")(images, return_tensors="pt")
    outputs = model.base_model(**pixels)
    expected = outputs.last_hidden_state[:, 0] if kind == "vit" else outputs.pooler_output.flatten(1)
    exact, quick = (
        PictureEncoder(EncoderSettings(str(tmp_path), each)).states(images) for each in ("torch", "onnx-int8")
    )
    assert torch.allclose(exact, expected, atol=1e-5) and torch.cosine_similarity(quick, expected).min() > 0.99


def test_a_picture_is_read_as_shown_and_encoded_once(fitted, tmp_path, monkeypatch):
    encoder, upright = PictureEncoder(EncoderSettings(str(fitted / "encoder"), "torch")), picture(RED, 999)
    (turned := Image.Exif())[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    Image.new("RGBA", (9, 9)).save(tmp_path / "clear.png")
    Image.new("RGB", (2, 200_000), "white").save(tmp_path / "strip.png")
    found = encoder.states([tmp_path / name for name in ("turned.png", "clear.png", "strip.png")])
    assert torch.allclose(found, encoder.states([upright, *[Image.new("L", (9, 9), 255)] * 2]))
    monkeypatch.setattr(encoder, "_encode", None)
    assert torch.equal(encoder.states([(tmp_path / "turned.png").rename(tmp_path / "moved.png")])[0], found[0])
