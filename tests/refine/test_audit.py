"""The audit's test and its plan, against exact sums and seeded simulations. No model is fitted."""

from itertools import combinations, permutations

import numpy as np
import pytest

from fewlabel.refine.audit import Audit, surest
from fewlabel.refine.audit_plan import first_sample, plan, rehearsal
from fewlabel.refine.betting import log_capital, too_many
from fewlabel.runs.classifier_audit import persistent


def sure_of(rows):
    return np.linspace(1, 0.96, rows)


def every(step, rows):
    return np.arange(rows) % step == 0


def test_small_sums():
    assert surest(np.array([0.99, 0.97, 0.9, 0.6]), 0.95) == 3  # the means are 0.99, 0.98, 0.953 and 0.865
    assert [too_many(size, 0.95) for size in (19, 20, 100)] == [1, 2, 6]
    assert [first_sample(precision) for precision in (0.9, 0.95, 0.99)] == [50, 100, 500]


def test_the_capital_after_a_right_a_wrong_and_a_right_draw():
    """The hypothesis gives them chances of an error of 6/100, 6/99 and 5/98. Our ratios are 2/8, 2/8.05 and 3/8.1."""
    factors = [(1 - 0.25 * 0.06) / 0.94, 2 / 8.05, (1 - 3 / 8.1 * 5 / 98) / (93 / 98)]
    assert np.exp(log_capital(np.array([0, 1, 0.0]), 100, 6, 0.95)) == pytest.approx(np.cumprod(factors))


def test_the_bets_are_fair_if_the_hypothesis_is_just_true_and_lose_if_it_is_worse():
    def mean_capital(errors):
        orders = [np.isin(np.arange(12), places) * 1.0 for places in combinations(range(12), errors)]
        return np.mean([np.exp(log_capital(wrong[:8], 12, 4, 0.7)) for wrong in orders], axis=0)

    assert mean_capital(4) == pytest.approx(1) and (mean_capital(5) < 1).all()


def test_over_every_shuffle_and_every_stop_few_audits_accept_too_little(monkeypatch):
    """A risk of 0.1 is too strict for six rows to pass, so it is raised."""
    monkeypatch.setattr("fewlabel.refine.audit.RISK", 0.4)
    truth, short = np.array([1, 0, 1, 0, 1, 1.0]), []
    for turns in permutations(range(6)):
        monkeypatch.setattr(
            "numpy.random.RandomState",
            lambda _, turns=turns: type("Fixed", (), {"permutation": lambda _: np.array(turns)}),
        )
        audit = Audit(sure_of(6), 0.55, 0)
        masks = [audit.accepted(np.where(audit.turns < drawn, truth, np.nan)) for drawn in range(1, 5)]
        short.append(any(truth[mask].sum() > 0.45 * mask.sum() for mask in masks))
    assert 0 < np.mean(short) <= 0.4


ROWS = 4000
JUST_SHORT = {
    "every group": np.diff(np.ceil(0.206 * np.arange(ROWS + 1))) > 0,
    "only the larger groups": every(4, ROWS) & (np.arange(ROWS) > 0.1 * ROWS),
    "only the safest rows": every(4, ROWS) & (np.arange(ROWS) < 0.6 * ROWS),
}


@pytest.mark.parametrize("which", JUST_SHORT)
def test_someone_who_extends_an_audit_again_and_again_is_misled_one_time_in_ten_at_most(which, monkeypatch):
    """The audit is looked at after each of 10 sheets, and may accept any group. Some groups fall short of 0.8."""
    monkeypatch.setattr("fewlabel.refine.audit.GROUPS", 22)  # the smaller ones have no risk, and would only take time
    truth, short = JUST_SHORT[which], []
    for seed in range(200):
        audit = Audit(sure_of(ROWS), 0.8, seed)
        masks = [audit.accepted(np.where(audit.turns < drawn, truth, np.nan)) for drawn in range(40, 440, 40)]
        short.append(any(truth[mask].sum() > 0.2 * mask.sum() for mask in masks))
    assert 0 < np.mean(short) <= 0.1


def test_at_a_true_98_percent_a_failed_audit_is_extended_until_it_passes():
    truth, failed_at_first = every(50, 3000), 0
    for seed in range(20):
        audit = Audit(sure_of(3000), 0.95, seed)
        first, *_, last = *(sheets := list(rehearsal(audit, truth))), sheets[-1]
        failed_at_first += not audit.accepted(first).any()
        assert audit.accepted(last).mean() > 0.8 and np.count_nonzero(~np.isnan(last)) < 1000
        assert np.array_equal(last[~np.isnan(first)], first[~np.isnan(first)]) and not len(audit.strays(last))
    assert failed_at_first  # or no extension was tried


def test_a_good_model_gets_four_fifths_of_the_best_threshold_within_200_labels():
    """It is calibrated and 93% accurate."""
    shares = []
    for seed in range(20):
        random = np.random.RandomState(seed)
        safety = 1 - 0.5 * np.linspace(0, 1, 1000) ** 6
        truth, audit = random.rand(1000) > safety, Audit(safety, 0.95, seed)
        *_, wrong = rehearsal(audit, truth, 200)
        assert np.count_nonzero(~np.isnan(wrong)) <= 200
        shares.append(audit.accepted(wrong).sum() / surest(~truth, 0.95))
    assert np.mean(shares) > 0.8


def test_a_hopeless_audit_asks_for_no_more_and_insisting_gains_nothing():
    audit, truth = Audit(sure_of(3000), 0.95, 0), every(4, 3000)
    (wrong,) = rehearsal(audit, truth)
    assert not audit.accepted(wrong).any() and len(plan(audit, wrong, 30).rows) == 30
    assert not any(persistent(audit, truth, sheets=3).values())


def test_a_model_that_is_sure_of_too_much_still_gets_its_safest_rows_accepted():
    audit, truth = Audit(sure_of(3000), 0.95, 0), every(2, 3000) & (np.arange(3000) > 1100)
    *_, wrong = rehearsal(audit, truth)
    assert 700 < audit.accepted(wrong).sum() <= surest(~truth, 0.95)


def test_labels_on_rows_of_ones_own_choosing_confirm_nothing():
    audit, truth = Audit(sure_of(1000), 0.95, 0), every(10, 1000)
    only_the_right_ones = np.where((audit.turns < 400) & ~truth, 0, np.nan)
    assert audit.accepted(only_the_right_ones).sum() < 30 and len(audit.strays(only_the_right_ones)) > 200


@pytest.mark.parametrize("precision", [0.95, 1])
def test_a_tiny_batch_is_labelled_whole_and_its_right_rows_are_accepted(precision):
    audit = Audit(np.array([0.99, 0.9, 0, 0.8, 0.7]), precision, 0)
    (wrong,) = rehearsal(audit, np.array([True, False, False, False, True]))
    assert np.isnan(wrong).tolist() == [False, False, True, False, False]
    assert audit.accepted(wrong).tolist() == [False, True, False, True, False]
