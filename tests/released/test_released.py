"""What release aa11878 stored, and the names that it offered, with today's code. `make.py` made the models."""

import importlib
import json
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from fewlabel.moves import MOVES
from fewlabel.study.study import Study

HERE = Path(__file__).parent
MADE = runpy.run_path(str(HERE / "make.py"))


@pytest.mark.parametrize("name", MADE["models"]())
def test_saved_and_pickled_models_predict_the_same_and_refit(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MADE["make_encoder"]("encoder")
    (model, x), expected = MADE["models"]()[name], np.load(HERE / "expected.npz")[name]
    own_network = {"network": model.network} if hasattr(model, "network") else {}
    for opened in (type(model).load(HERE / name, **own_network), pickle.loads((HERE / f"{name}.pickle").read_bytes())):
        assert np.allclose(opened.predict_proba(x), expected, atol=1e-4)
        assert clone(opened).get_params().keys() == model.get_params().keys()
    refitted = model.fit(x, MADE["LABELS"]).predict_proba(x)
    if own_network:
        assert np.allclose(refitted, expected, atol=0.02)
    else:  # CESTClassifier's recipe has changed, so a refit gives another model. It must not lose by its pool
        alone = clone(model).set_params(iterations=0).fit(x, MADE["LABELS"])
        assert model.score(x, MADE["TRUTH"]) >= max(alone.score(x, MADE["TRUTH"]), 0.85)


def test_a_record_opens_whole(checkout):
    study = Study("paper", checkout / "results", 1, "mnist")
    runs = study.store.bind_to_records(study.image_runs("pseudo_label", "include_pure"))
    record = study.store.read(runs[0])
    assert (record["key"], round(record["scores"]["accuracy"], 2), len(record["history"])) == (
        "d9e2df88b6e7d6ff",
        90.02,
        50,
    )


def test_every_name_that_its_notebooks_import():
    for module, names in json.loads((HERE / "imports.json").read_text()).items():
        exec(f"from {module} import {', '.join(names)}", {})


@pytest.mark.parametrize("old", MOVES)
def test_an_old_module_has_the_new_ones_objects(old):
    module, new = (importlib.import_module(f"fewlabel.{name}") for name in (old, MOVES[old].split()[-1]))
    names = getattr(new, "__all__", [name for name in vars(new) if not name.startswith("_")])
    assert names and all(getattr(module, name) is getattr(new, name) for name in names)


def test_the_old_module_runs_as_a_script():
    command = [sys.executable, "-m", "fewlabel.experiments.run_all", "--help"]
    assert "--dry-run" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
