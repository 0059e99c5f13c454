"""A reader who has only pip: a wheel that is really built, and no checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
from hatchling.builders.wheel import WheelBuilder
from PIL import Image

from fewlabel import cli


def test_the_wheel_holds_the_notebooks_the_manual_and_the_records_and_fits_pictures(
    checkout, tmp_path, tiny_vision_model
):
    (wheel,) = WheelBuilder(str(checkout)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(installed := tmp_path / "installed")
    assert (installed / "fewlabel/gallery/theme/reveal/reveal.js").exists()
    script = "from fewlabel.study.places import *; from fewlabel.course.commands import main; main(['notebooks', 'a'])"
    command = [sys.executable, "-c", f"{script}; print(NOTEBOOKS, COMMITTED, sep='\\n')"]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    notebooks, committed = map(Path, done.stdout.splitlines()[-2:])
    assert notebooks.is_relative_to(installed) and (notebooks / "claims.ipynb").exists()
    assert committed.is_relative_to(installed) and (committed / "manifest.json").exists()
    assert len(list(committed.glob("runs/*/*"))) == len(list(checkout.glob("results/laptop/runs/*/[!.]*"))) > 0
    for pattern in ("docs/*", "notebooks/cest/*.ipynb", "C*.md"):
        assert {file.name for file in tmp_path.glob(f"a/{pattern}")} == {file.name for file in checkout.glob(pattern)}

    tiny_vision_model(tmp_path / "encoder")
    for shade, folder in enumerate(["labelled/dark"] * 3 + ["pool"] * 6 + ["labelled/light"] * 3):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), (20 * shade, 100, 100)).save(tmp_path / f"{folder}/{shade}.png")
    commands = ["fit labelled pool -o model --encoder encoder", "predict model labelled -o out.csv"]
    script = f"from fewlabel.cli import main; assert [main(each.split()) for each in {commands}] == [0, 0]"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert pd.read_csv(tmp_path / "out.csv")["predicted_label"].tolist() == ["dark"] * 3 + ["light"] * 3


def test_a_second_copy_restores_what_is_missing_and_keeps_a_students_work(checkout, tmp_path, capsys):
    assert cli.main(["notebooks", str(tmp_path)]) == 0
    edited, deleted = tmp_path / "notebooks/00_start_here.ipynb", tmp_path / "notebooks/claims.ipynb"
    edited.write_text("my work")
    deleted.unlink()
    assert cli.main(["notebooks", str(tmp_path)]) == 0
    assert "Copied 1 file " in capsys.readouterr().out and edited.read_text() == "my work"
    assert deleted.read_bytes() == (checkout / "notebooks/claims.ipynb").read_bytes()
    assert not list(tmp_path.rglob("solution.ipynb"))
    assert cli.main(["notebooks", str(edited)]) == 2 and edited.read_text() == "my work"
