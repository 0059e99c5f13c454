import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from fewlabel.errors import FewlabelError
from fewlabel.report import claims, ranks, scorecard, tables
from fewlabel.report.claims import HELD, NOT_HELD, OPEN, claimed_gain, claimed_tie
from fewlabel.report.stats import Difference, interval, paired, summarise


def frame(scores, dataset="mnist"):
    return pd.DataFrame(
        {"dataset": dataset, "method": method, "seed": seed, "accuracy": value}
        | {"status": "diverged" if math.isnan(value) else "finished"}
        for method, values in scores.items()
        for seed, value in enumerate(values)
    )


def test_the_interval():
    found = interval(pd.Series([1, 2, 3]))  # t(0.975, 2) = 4.302653, and the standard error is 1 / sqrt(3)
    assert found == approx((2, -0.484138, 4.484138, 3), abs=1e-6)
    assert found.verdict == "no clear difference"
    assert interval(pd.Series([-2, -2.1, -1.9])).verdict == "a loss"
    assert interval(pd.Series([5.0])).verdict == "too few seeds to tell"


def test_pairs_follow_the_seed_and_average_over_sets():
    runs = pd.concat(
        [frame({"a": [11, 52, 93], "b": [10, 50, 90]}), frame({"a": [3, 2, 4], "b": [0, 0, 0]}, "cifar10")]
    )
    expected = stats.ttest_1samp([2, 2, 3.5], 0).confidence_interval()
    assert paired(runs.sample(frac=1, random_state=0), "a", "b") == approx((2.5, *expected, 3))


def test_a_diverged_run_is_shown_and_ranked_last():
    runs = frame({"a": [99, 99, 99, 99, math.nan], "b": [2, 3, 4, 5, 6], "c": [1, 2, 3, 4, 5]})
    assert summarise(runs).loc[0, ["mean", "runs", "diverged"]].tolist() == [99, 4, 1]
    assert tables.spread(runs, "a") == "99.00 ± 0.00, 1 diverged"
    assert ranks.rank(runs).rankdf["meanrank"].to_dict() == approx({"a": 1.4, "b": 1.8, "c": 2.8})
    assert "1 diverged" in ranks.diagrams(runs)[0].axes[0].get_title()


@pytest.mark.parametrize(("k", "q", "seeds"), [(3, 2.343, 10), (4, 2.569, 5), (4, 2.569, 50)])
def test_the_critical_difference_is_demsars(k, q, seeds):
    scores = np.random.RandomState(0).normal(size=(k, seeds)) + 3 * np.arange(k)[:, None]  # normal, to tempt ANOVA
    result = ranks.rank(frame({f"m{i}": row for i, row in enumerate(scores)}))
    assert result.cd == approx(q * math.sqrt(k * (k + 1) / (6 * seeds)), rel=1e-3)
    assert result.pvalue == approx(stats.friedmanchisquare(*scores).pvalue)
    assert ranks.separated(result, "m0", f"m{k - 1}")


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"a": range(6), "b": range(1, 7)}, "three methods"),
        ({"a": [1, 2], "b": [2, 3], "c": [3, 4]}, "Too few seeds"),
        (dict.fromkeys("abc", range(6)), "tie on every seed"),
    ],
)
def test_no_diagram_without_a_test(scores, message):
    with pytest.raises(FewlabelError, match=message):
        ranks.rank(frame(scores))
    (axis,) = ranks.diagrams(frame(scores))[0].axes
    assert not axis.lines and message in axis.texts[0].get_text()


def test_published_figures_stand_beside_ours():
    runs = pd.concat([frame({"cest": [90, 92]}, "amazon_electronics"), frame({"cest": [80, 80]}, "sst2")])
    table = tables.scores_table(runs, "cest_table2", average=True)
    assert table.loc["CEST"].tolist() == [
        "91.00 ± 1.41 (paper 92.26)",
        "80.00 ± 0.00 (paper 89.71)",
        "85.50 ± 0.71 (paper 90.98)",
    ]


def test_the_quoted_tables_have_the_papers_averages():
    for name, average in (("cest_table2", 91.57), ("cest_table3", 91.57), ("cest_table4", 91.16)):
        assert tables.published(name).query("method == 'cest'")["accuracy"].mean() == approx(average, abs=0.005)


@pytest.mark.parametrize(
    ("low", "high", "gain", "tie"),
    [(0.1, 0.4, HELD, HELD), (-0.2, 0.4, NOT_HELD, HELD), (-0.2, 3, OPEN, OPEN), (-4, -2, NOT_HELD, NOT_HELD)],
)
def test_verdicts_on_a_published_gain_of_2(low, high, gain, tie):
    effect = Difference((low + high) / 2, low, high, 5)
    assert (claimed_gain(effect, 2.0), claimed_tie(effect)) == (gain, tie)
    assert claimed_gain(effect._replace(pairs=1), 2.0) == claimed_tie(effect._replace(pairs=1)) == OPEN


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1.5, 2.5, (HELD, "as large as published")),
        (0.1, 0.4, (HELD, "smaller than published")),
        (-0.2, 0.4, (NOT_HELD, "no effect")),
        (-2.2, 0.1, (NOT_HELD, "no gain, and perhaps a loss")),
        (-0.2, 1.5, (NOT_HELD, "smaller than published, if there at all")),
        (-2, -1, (NOT_HELD, "the reverse")),
    ],
)
def test_no_verdict_stands_without_its_control(low, high, expected):
    effect = Difference((low + high) / 2, low, high, 5)
    assert claims.verdict(effect, 2.0, claims.Control(True, "")) == expected
    for tie in (False, True):
        assert claims.verdict(effect, 2.0, claims.Control(False, ""), tie)[0] == claims.NOT_TESTED


def test_the_controls():
    clear, unclear = Difference(2, 1, 3, 9), Difference(0.5, -1, 2, 9)
    assert [claims.room(clear, published).passed for published in (0.5, 2, 2.1)] == [True, True, False]
    assert claims.room(clear._replace(mean=4), 9).passed and not claims.room(unclear, 0.1).passed
    assert claims.unsteadiness(clear).passed and not claims.unsteadiness(unclear).passed
    hurts, small = Difference(-2, -3, -1, 9), Difference(0.7, 0.5, 0.9, 9)
    for control in (claims.pure_pool_helps, lambda gain: claims.pool_gains(gain, "It")):
        assert [control(gain).passed for gain in (clear, unclear, hurts)] == [True, False, False]
    assert claims.harm_to_repair(small, tie=False).passed and not claims.harm_to_repair(small, tie=True).passed
    assert claims.pool_stays_on(0.3).passed and not claims.pool_stays_on(0.02).passed


@pytest.mark.parametrize(
    ("gain", "clipped", "expected"),
    [(5, 0.2, NOT_HELD), (5, 0.0, claims.NOT_TESTED), (5, None, claims.NOT_TESTED), (0, 0.2, claims.NOT_TESTED)],
)
def test_phce_is_judged_only_if_it_acted_and_self_training_gains(gain, clipped, expected):
    noise = np.array([0.1, -0.1, 0.2, 0, -0.2])
    scores = {"full": [95] * 5, "supervised": 80 - noise, "no_sampling": 80 + gain + noise}
    runs = frame(scores | {"cest": 85 + noise, "no_robust_loss": [85] * 5}, "sst2").assign(trainable_layers=1)
    runs["history"] = [[{"clipped_share": clipped}]] * len(runs)
    assert scorecard.judged("cest_table3", runs)["verdict"].tolist() == [expected]


@pytest.mark.parametrize(
    ("alone", "dirty", "expected"),
    [(80, 82, [HELD] * 3), (80, 84.3, [HELD, HELD, claims.NOT_TESTED]), (86, 82, [claims.NOT_TESTED] * 3)],
)
def test_a_harm_needs_a_pure_pool_that_helps_and_a_tie_a_large_harm(alone, dirty, expected):
    noise = np.array([0.1, -0.1, 0.2, 0, -0.2])
    scores = {"exclude": alone + noise, "include_pure": [85] * 5, "include_dirty": dirty + noise}
    runs = frame(scores | {"with_weights_vae": 85 - noise}).assign(steps_per_epoch=1, mean_weight=0.3)
    assert scorecard.judged("novel_table3_pseudo_label", runs)["verdict"].tolist() == expected


def test_methods_are_ranked_on_the_seeds_that_they_share_under_their_tables_names():
    runs = frame({"cest": [99] * 5, "ust": range(30), "supervised": range(1, 31)})
    assert ranks.rank(runs).rankdf["meanrank"].to_dict() == {"cest": 1, "supervised": 2, "ust": 3}
    (axis,) = ranks.diagrams(runs)[0].axes
    assert "5 seeds that all methods share" in axis.get_title()
    assert {"CEST", "UST", "Few labels alone"} <= {text.get_text() for text in axis.texts}


def test_the_seeds_that_would_settle_a_claim():
    # The mean is 2 and the deviation 2. With 6 seeds the interval reaches 2.571 * 2 / sqrt(6) = 2.10, and with 7, 1.85.
    assert claims.seeds_to_settle(interval(pd.Series([0, 2, 4])), published=3) == 7
    assert claims.seeds_to_settle(interval(pd.Series([-1, 0, 1])), published=None) is None


def test_one_run_with_all_labels_is_compared_with_every_seed():
    assert paired(frame({"full": [90], "a": [80, 82, 84]}), "full", "a") == approx(interval(pd.Series([10, 8, 6])))


def test_markdown_and_latex_keep_their_cells():
    table = pd.DataFrame({"β | τ": ["1.10", "a|b"]}, index=["[A claim](page.ipynb)", "… nor_x 5%"])
    assert " ".join(tables.markdown(table).split()).endswith(r"| 1.10 | | … nor_x 5% | a\|b |")
    assert r"β \| τ" in tables.markdown(table)
    latex = tables.latex(table, "**Mean** ± spread", "t")
    assert latex.isascii() and r"\caption{Mean \ensuremath{\pm} spread}" in latex
    assert "A claim & 1.10" in latex and r"nor\_\allowbreak{}x 5\%" in latex


def test_latex_splits_a_wide_table_and_never_shrinks_it():
    latex = tables.latex(pd.DataFrame([[f"cell{n}" for n in range(7)]]), "Wide", "t")
    assert latex.count(r"\begin{table}") == 3 and "resizebox" not in latex and latex.count(r"\label") == 1
    assert all(latex.count(f"cell{n}") == 1 for n in range(7))
