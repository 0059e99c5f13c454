import math

import pandas as pd
import pytest

from fewlabel.report.provenance import budget_and_machine, values
from fewlabel.report.sentences import compared, credit_pretraining, effect_of


def runs_with(gains, swept="{}"):
    """The baseline scores 80 on each seed, and CEST that much more."""
    seeds = range(len(gains))
    baseline = pd.DataFrame({"method": "supervised", "seed": seeds, "accuracy": 80.0, "swept": "{}"})
    cest = pd.DataFrame({"method": "cest", "seed": seeds, "accuracy": [80 + gain for gain in gains], "swept": swept})
    return pd.concat([baseline, cest]).assign(dataset="sst2")


@pytest.mark.parametrize(
    ("gains", "side", "verb", "size", "ending"),
    [
        ([1.9, 2, 2.1], "above", "raises", "2.0", "which is significant"),
        ([1, 2, 3], "above", "raises", "2.0", "which is not significant"),  # the interval is 2 ± 2.48
        ([-1.9, -2, -2.1], "below", "lowers", "2.0", "which is significant"),
        ([-1, 0.94], "below", "lowers", "0.03", "which is not significant"),
        ([5], "above", "raises", "5.0", "on a single seed"),
    ],
)
def test_a_sentence_follows_the_sign_and_the_interval(gains, side, verb, size, ending):
    runs = runs_with(gains)
    assert compared(runs, "cest", "supervised") == f"CEST scores {size} points {side} the baseline, {ending}."
    assert effect_of("the pool", runs, "cest", "supervised") == f"The pool {verb} accuracy by {size} points, {ending}."


def test_a_tie_has_no_direction():
    runs = runs_with([-1, 1])
    assert compared(runs, "cest", "supervised") == "CEST scores the same as the baseline on average."
    assert effect_of("the pool", runs, "cest", "supervised") == "The pool does not change accuracy on average."


def test_a_sweep_gives_the_range():
    runs = pd.concat([runs_with([3, 3], '{"tau": 2}'), runs_with([-1, -1], '{"tau": 10}')]).drop_duplicates()
    said = "ranges from -1.0 points at tau = 10 to +3.0 at tau = 2."
    assert compared(runs, "cest", "supervised") == f"The lead of CEST over the baseline {said}"
    assert effect_of("CEST", runs, "cest", "supervised") == f"The effect of CEST on accuracy {said}"


def test_a_method_that_is_missing_or_diverged_gets_no_figure():
    assert compared(runs_with([1, 2]), "cest", "ust") == "These runs do not compare CEST with UST."
    diverged = runs_with([math.nan, math.nan])
    assert effect_of("CEST", diverged, "cest", "supervised") == "These runs do not measure the effect of CEST."


def test_further_pretraining_gets_its_share_of_the_credit():
    runs = runs_with([4.9, 5, 5.1])
    assert credit_pretraining(runs) == ""
    teacher = runs_with([2.9, 3.1, 3]).query("method == 'cest'").assign(method="pretrained", pretraining_tokens=9)
    all_three = pd.concat([runs, teacher])
    said = credit_pretraining(all_three)
    assert "alone raises accuracy by 3.0 points" in said and "CEST to it raises accuracy by 2.0 points" in said
    without_figures = credit_pretraining(all_three.query("method != 'cest'"))
    assert "includes further pre-training" in without_figures and "points" not in without_figures


def test_a_caption_counts_the_seeds_of_each_set_up_of_a_method():
    short, long = runs_with([1, 2, 3]).assign(settings="short"), runs_with([1]).assign(settings="long")
    runs = pd.concat([short, long]).assign(status="finished", kind="plane", device="a CPU")
    assert budget_and_machine(runs) == "Seeds 0 to 2 (each result uses 1 or 3 of them), on a CPU."


def test_a_caption_gives_a_range_of_numbers_but_lists_every_name():
    assert values(pd.Series([30, 3, 10, 5])) == "3 to 30"
    assert values(pd.Series(["d", "a", "c", "b"])) == "a, b, c or d"
    assert values(pd.Series([4, "all", 1, 2])) == "1, 2, 4 or all"
