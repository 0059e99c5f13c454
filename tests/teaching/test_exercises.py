import math

import pytest
import torch

from fewlabel.teaching.exercises import EXERCISES, feedback


@pytest.mark.parametrize(
    ("name", "answer", "said"),
    [
        *(("bald", right, "**Right") for right in (0.693, 0.69, math.log(2), torch.tensor(2.0).log())),
        ("bald", 1, "in bits"),
        ("bald", 0.5, "Too low"),
        ("bald", "ln 2", "one number"),
        ("bald", ..., "in place of the dots"),
        ("plain_average", 98, "Too low"),
        ("three_seeds", False, "**Right"),
        ("three_seeds", "No.", "**Right"),
        ("three_seeds", "yes", "Not quite"),
        ("boundary", "FixMatch", "one of"),
        ("clipping", torch.tensor([0.1]), "**Right"),
    ],
)
def test_an_answer_is_told_what_is_wrong_with_it(name, answer, said):
    assert said in feedback(name, answer)


@pytest.mark.parametrize("name", EXERCISES)
def test_no_slip_passes_for_the_answer(name):
    assert "**Right" in feedback(name, EXERCISES[name]["answer"])
    for value, cause in EXERCISES[name].get("slips", []):
        assert cause in feedback(name, value)
