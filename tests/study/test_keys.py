"""A key covers all that can change a score, and stays the same for runs that are stored."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from fewlabel import CESTClassifier, FewlabelError
from fewlabel.study.profile import OURS
from fewlabel.study.study import Study


def first_keys():
    study = Study(seeds=1)
    released_teacher = {"width": 1, "lr": 0.03, "gamma": 0.95, "steps_per_epoch": 16, "ramp_end": 15, "eta": 0.95}
    released_teacher |= {"labelled_batch": 50, "unlabelled_batch": 50, "standardise": True, "scored_network": "teacher"}
    released_teacher |= {"epochs": 25, "first_epoch": 0, "own_start": False, "mean_over_classes": False}
    return [
        study.text_runs("cest", frozen=True)[0].key,
        study.text_runs("uda", frozen=True)[0].key,
        study.image_runs("mean_teacher", "with_weights_vae", a=1, beta=10, **released_teacher)[0].key,
        study.pool_runs(["safe"])[0].key,
        study.pool_runs(["label_spreading"])[0].key,
        study.plane_runs()[0].key,
        study.text_runs("cest", mlm_steps=0)[0].key,
        study.text_runs("cest")[0].key,
    ]


def test_pinned_keys():
    """They are release aa11878's, but for the last two and for the two pool runs, whose kind has a new version."""
    assert first_keys() == [
        "64df79a611f85794",
        "53f9b8ca29d9d68e",
        "0a23434b4a92a1c9",
        "d8fd71362bca7a79",
        "6fe25022451f7985",
        "9a204d097bbac22d",
        "d21878801bc9b2ed",
        "c4030e19557bf289",
    ]


def test_a_new_setting_changes_the_key_unless_it_is_neutral():
    (run,) = Study(seeds=1, datasets="mnist").image_runs("mean_teacher", "include_pure")
    without = replace(run, settings={name: value for name, value in run.settings.items() if name != "dropout"})
    assert without.key == run.key != replace(run, settings=run.settings | {"dropout": 0.5}).key


def test_the_estimators_parameters_are_keyed(monkeypatch):
    study = Study(seeds=1, datasets="sst2")
    (ours,), (peer,) = study.pool_runs(["safe"]), study.pool_runs(["label_spreading"])
    assert study.pool_runs(["safe"], tau=2)[0].key != ours.key
    assert study.pool_runs(["label_spreading"], neighbours=5)[0].key != peer.key
    (tuned,) = study.pool_runs(["tuned"])
    monkeypatch.setitem(CESTClassifier.__init__.__kwdefaults__, "lam", 0.1)
    (changed,) = study.pool_runs(["safe"])
    assert changed.key != ours.key and study.pool_runs(["tuned"])[0].key != tuned.key


@pytest.mark.parametrize(
    "ask",
    [
        lambda study: study.text_runs("cest", tua=2),
        lambda study: study.text_runs("cest", beta=2),
        lambda study: study.pool_runs(["safe"], imbalanse=2),
        lambda study: study.image_runs("pseudo_label", tau=2),
    ],
)
def test_a_misspelt_setting_is_an_error(ask):
    with pytest.raises(FewlabelError, match="Unknown setting"):
        ask(Study())


def test_a_profile_says_whose_sizes_its_other_notebooks_take(tmp_path):
    shorter = re.sub(r"\[notebooks.cest_figure5]\n.*\n", "", OURS["laptop"].read_text())
    (tmp_path / "mine.toml").write_text(shorter)
    with pytest.raises(FewlabelError, match=r"no table \[notebooks.cest_figure5].*other_notebooks"):
        Study(tmp_path / "mine.toml").profile.notebooks["cest_figure5"]
    (tmp_path / "mine.toml").write_text(f'other_notebooks = "laptop"\n{shorter}')
    assert Study(tmp_path / "mine.toml").profile.notebooks == Study().profile.notebooks


def test_a_profile_of_ones_own(tmp_path):
    copy = tmp_path / "mine.toml"
    copy.write_text(OURS["laptop"].read_text().replace("tables = 15", "tables = 2"), encoding="utf-8-sig")
    mine, ours = (Study(profile, datasets="sst2").text_runs("cest") for profile in (copy, "laptop"))
    assert [run.key for run in mine] == [run.key for run in ours[:2]] and Study(copy).name == "mine"
    for content, message in (("teacher_steps", "Unknown setting 'teacher_step'"), ("text_sets", "lacks 'text_sets'")):
        copy.write_text(OURS["laptop"].read_text().replace(content, content[:-1]))
        with pytest.raises(FewlabelError, match=message):
            Study(copy)


OWN_CODE = """
from dataclasses import dataclass
from torch import nn
from fewlabel.methods import FixMatch
from fewlabel.study.own import ImageMethod
from fewlabel.study.study import Study

def loss(batch):
    return batch.logits.mean() * ("b" in {"a", "b", "c", "d", "e"})

@dataclass
class Typed(FixMatch):
    width: int = 3

    def __post_init__(self):
        self.head = nn.Linear(2, self.width)

methods = ImageMethod("Set", like="vat", loss=loss), ImageMethod("Typed", Typed)
print([Study(seeds=1, datasets="mnist").image_runs(each, "include_pure")[0].key for each in methods])
"""


def test_a_readers_code_has_the_same_key_in_every_process():
    def keys(seed):
        variables = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.run([sys.executable, "-c", OWN_CODE], env=variables, capture_output=True, check=True).stdout

    assert keys("1") == keys("2")


@pytest.mark.parametrize("algorithm", ["pseudo_label", "mean_teacher"])
def test_a_baseline_may_be_shorter_than_the_profiles_ramp(algorithm):
    study = Study(seeds=1, datasets="mnist")
    assert study.image_runs(algorithm, "exclude", epochs=2)[0].spec.loop.epochs == 2
    with pytest.raises(FewlabelError, match="ramp must fit"):
        study.image_runs(algorithm, "include_pure", epochs=2)
