import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from fewlabel.errors import FewlabelError
from fewlabel.report import claims, ranks, scorecard, tables
from fewlabel.report.claims import HELD, NOT_HELD, OPEN, claimed_gain, claimed_tie
from fewlabel.report.layouts import fit_to_column
from fewlabel.report.sizes import largest
from fewlabel.report.stats import Difference, interval, paired, summarise
from fewlabel.study.recipes import authors_settings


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
    assert found.verdict == "not significant"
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
        "91.00 ± 1.41 (paper: 92.26)",
        "80.00 ± 0.00 (paper: 89.71)",
        "85.50 ± 0.71 (paper: 90.98)",
    ]


def test_the_quoted_tables_have_the_papers_averages():
    for name, average in (("cest_table2", 91.57), ("cest_table3", 91.57), ("cest_table4", 91.16)):
        assert tables.published(name).query("method == 'cest'")["accuracy"].mean() == approx(average, abs=0.005)


PASSED, FAILED = claims.Control(True, ""), claims.Control(False, "")


@pytest.mark.parametrize(
    ("low", "high", "published", "with_control", "without"),
    [
        (0.1, 0.4, 2, HELD, HELD),
        (-0.2, 1.9, 2, NOT_HELD, OPEN),
        (-0.2, 2.1, 2, OPEN, OPEN),
        (-4, -2, 2, NOT_HELD, OPEN),
        (-0.2, 0.4, None, OPEN, OPEN),
        (-0.4, -0.2, None, NOT_HELD, OPEN),
    ],
)
def test_a_gain_holds_by_its_interval_and_fails_only_with_a_control(low, high, published, with_control, without):
    effect = Difference((low + high) / 2, low, high, 5)
    assert [claimed_gain(effect, published, control)[0] for control in (PASSED, FAILED)] == [with_control, without]
    assert claimed_gain(effect._replace(pairs=1), published, PASSED)[0] == OPEN


@pytest.mark.parametrize(
    ("low", "high", "with_control", "without"),
    [(-1.72, -0.98, NOT_HELD, NOT_HELD), (-1.2, -0.5, OPEN, OPEN), (-0.8, -0.1, HELD, OPEN), (-0.3, 0.3, HELD, OPEN)],
)
def test_a_tie_fails_if_the_interval_rules_out_zero_and_the_published_difference(low, high, with_control, without):
    effect = Difference((low + high) / 2, low, high, 5)
    assert [claimed_tie(effect, -0.73, control)[0] for control in (PASSED, FAILED)] == [with_control, without]


NOISE = np.array([0.1, -0.1, 0.2, 0, -0.2])


@pytest.mark.parametrize(
    ("ust", "clipped", "expected"), [(87, 0.2, NOT_HELD), (87, 0.0, OPEN), (87, None, OPEN), (84, 0.2, OPEN)]
)
def test_phce_fails_only_if_it_acted_and_ust_beats_its_own_teacher(ust, clipped, expected):
    scores = {"supervised": [80] * 5, "pretrained": 84 - NOISE, "ust": ust + NOISE}
    runs = frame(scores | {"cest": 85 + NOISE, "no_robust_loss": [85] * 5}, "sst2")
    runs = runs.assign(trainable_layers=1, pretraining_tokens=1000, history=[[{"clipped_share": clipped}]] * len(runs))
    assert scorecard.judged("cest_table3", runs)["verdict"].tolist() == [expected]


def mean_teachers(dirty, dataset="fashion_mnist", **changes):
    runs = frame({"exclude": 86 + NOISE, "include_pure": [85] * 5, "include_dirty": dirty + NOISE}, dataset)
    settings = [authors_settings("mean_teacher", scenario, dataset) | changes for scenario in runs["method"]]
    return runs.join(pd.DataFrame(settings)).assign(algorithm="mean_teacher", scenario=runs["method"])


def test_runs_at_the_authors_size_need_no_control_and_replace_the_short_ones():
    def verdict(runs, *longer):
        return scorecard.verdicts("novel_table4_mean_teacher", largest(runs, *longer))["verdict"].item()

    assert verdict(mean_teachers(82, steps_per_epoch=32)) == HELD  # though a pure pool does not help
    assert verdict(mean_teachers(85, steps_per_epoch=32)) == verdict(mean_teachers(85, lr=0.5)) == OPEN
    assert verdict(mean_teachers(82, steps_per_epoch=32), mean_teachers(85)) == NOT_HELD
    many, few = mean_teachers(85), mean_teachers(70).query("seed < 3")
    short = mean_teachers(82, steps_per_epoch=32)
    assert verdict(short, few) == HELD and verdict(short, many, few) == verdict(short, few, many) == NOT_HELD
    assert verdict(mean_teachers(82, "cifar10", steps_per_epoch=32)) == claims.NEEDS_A_GPU
    assert verdict(mean_teachers(82, "cifar10")) == HELD


@pytest.mark.parametrize(("known", "said"), [(0.4, "Known images keep 40.0%"), (None, "The whole pool keeps 23.0%")])
def test_a_control_says_whose_weight_it_measured(known, said):
    scores = {"exclude": 80 + NOISE, "include_pure": [85] * 5, "include_dirty": 82 + NOISE}
    runs = frame(scores | {"with_weights_vae": 85 - NOISE}).assign(algorithm="pseudo_label", steps_per_epoch=1)
    runs = runs.assign(scenario=runs["method"], mean_weight=0.23, known_weight=known)
    found = scorecard.judged("novel_table3_pseudo_label", runs)
    assert found["verdict"].tolist() == [HELD] * 3 and said in scorecard.controls_in_words(found)


def test_methods_are_ranked_on_the_seeds_that_they_share_under_their_tables_names():
    runs = frame({"cest": [99] * 5, "ust": range(30), "supervised": range(1, 31)})
    assert ranks.rank(runs).rankdf["meanrank"].to_dict() == {"cest": 1, "supervised": 2, "ust": 3}
    (axis,) = ranks.diagrams(runs)[0].axes
    assert "5 seeds that all methods share" in axis.get_title()
    assert [text.get_text() for text in axis.get_yticklabels()] == ["CEST", "Labelled-only baseline", "UST"]
    bars = [line.get_xdata() for line in axis.lines if line.get_linewidth() == 3]  # CD is 1.48
    assert np.round(bars).tolist() == [[1, 2], [2, 3]]


def test_a_diagram_at_a_columns_width_keeps_its_names():
    figure, _ = ranks.diagrams(frame({f"A long name for the method number {n}": n + NOISE for n in range(5)}))
    fit_to_column(figure, 3.3)
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.x1 <= 3.3 and drawn.y0 >= 0


def test_one_run_with_all_labels_is_compared_with_every_seed():
    assert paired(frame({"full": [90], "a": [80, 82, 84]}), "full", "a") == approx(interval(pd.Series([10, 8, 6])))


def test_markdown_and_latex_keep_their_cells():
    table = pd.DataFrame({"β | τ": ["1.10", "a|b"]}, index=["[A claim](page.ipynb)", "… nor_x 5%"])
    assert " ".join(tables.markdown(table, is_markdown=True).split()).endswith(r"| 1.10 | | … nor_x 5% | a\|b |")
    assert r"β \| τ" in tables.markdown(table)
    latex = tables.latex(table.rename(index=tables.without_markup), "**Mean** ± spread", "t")
    assert latex.isascii() and r"\caption{Mean \ensuremath{\pm} spread}" in latex
    assert "A claim & 1.10" in latex and r"nor\_\allowbreak{}x 5\%" in latex


def test_no_row_of_latex_starts_with_a_star():
    assert "\n{*}ours &" in tables.latex(pd.DataFrame({"score": [1, 2]}, ["theirs", "*ours"]))


def test_latex_splits_a_wide_table_and_never_shrinks_it():
    latex = tables.latex(pd.DataFrame([[f"cell{n}" for n in range(7)]]), "Wide", "t")
    assert latex.count(r"\begin{table}") == 3 and "resizebox" not in latex and latex.count(r"\label") == 1
    assert all(latex.count(f"cell{n}") == 1 for n in range(7))
