"""What a report says of swept values, of runs away from the papers' settings, and of a reader's names."""

import pandas as pd
import pytest
import torch
from markdown_it import MarkdownIt
from matplotlib.text import Text

from fewlabel import FewlabelError
from fewlabel.gallery.notebooks import find
from fewlabel.report import output, scorecard
from fewlabel.report.output import Report, finding
from fewlabel.report.ranks import diagrams
from fewlabel.report.sweeps import swept_values, told_apart
from fewlabel.study.own import ImageMethod, Weighting, text_set
from fewlabel.study.study import Study

pytestmark = pytest.mark.usefixtures("one_job")


@pytest.fixture
def drawn(monkeypatch):
    """Each figure that is saved."""
    figures, real = [], output._save
    monkeypatch.setattr(
        output, "_save", lambda figure, *rest, **more: figures.append(figure) or real(figure, *rest, **more)
    )
    return figures


def report_of(study, **options):
    study.overrides.clear()  # a report refuses those that no run reads
    return Report(study, **options)


def saved(study, name):
    path = study.store.folder / "tables" / name
    return pd.read_csv(path) if name.endswith(".csv") else path.read_text()


def test_a_swept_value_is_a_column_and_joins_the_name_only_in_a_label(text_study):
    text_study.seeds = [0, 1]
    runs = text_study.collect(text_study.text_runs(["supervised", "cest"], tau=[2, 10], labels_per_class=30))
    assert runs["method"].tolist() == ["supervised"] * 2 + ["cest"] * 4 and runs["tau"][2:].tolist() == [2, 2, 10, 10]
    report = report_of(text_study)
    report.comparison("mine", runs, "supervised")
    table = saved(text_study, "mine.csv")
    assert table["method"].tolist() == ["supervised", "cest", "cest"] and table["tau"][1:].tolist() == [2, 10]
    assert table["difference"][1:].tolist() == pytest.approx((table["mean"][1:] - table["mean"][0]).tolist(), abs=1e-3)
    assert "| CEST, tau = 2 " in saved(text_study, "mine.md") and "CEST − Labelled-only baseline, tau = 10" in saved(
        text_study, "mine.md"
    )
    assert finding(runs, "cest", "supervised").count(" at tau = ") == 2
    assert scorecard.judged("cest_table2", runs)["claim"].tolist() == ["CEST beats 30 labels per class alone, tau = 10"]
    report.comparison("mine", runs, "cest, tau = 10")
    assert saved(text_study, "mine.csv")["baseline"].dropna().tolist() == ["cest, tau = 10"] * 2
    for call, message in (
        (lambda: report.sweep("k", runs, "k"), "several values of k"),
        (lambda: report.sweep("tau", runs, "tau", score="acuracy"), "Did you mean 'accuracy'"),
        (lambda: report.comparison("mine", runs, "supervized"), "Did you mean 'supervised'"),
    ):
        with pytest.raises(FewlabelError, match=message):
            call()


def test_rates_keep_their_digits_and_a_value_that_diverged_stays_in_the_plot(image_study, drawn):
    image_study.seeds = [0, 1]
    runs = image_study.collect(image_study.image_runs("pseudo_label", "exclude", optimizer="sgd", lr=[2e-5, 0.1, 1e20]))
    report_of(image_study).sweep("lr", runs, "lr")
    table, (axis,) = saved(image_study, "lr.csv"), drawn[0].axes
    assert table["lr"].tolist() == [2e-5, 0.1, 1e20] and table["diverged"].tolist() == [0, 0, 2]
    assert (table["low"] <= table["mean"])[:2].all() and (table["mean"] <= table["high"])[:2].all()
    assert axis.get_xscale() == "log" and axis.get_xlim()[1] >= 1e20
    assert [(text.get_text(), text.get_position()[0]) for text in axis.texts] == [("2 diverged", 1e20)]


def test_an_own_parameter_is_plotted_at_its_own_values(image_study, drawn):
    idle = ImageMethod("Idle", lambda model, data, settings, steps: (model, []), settings={"steps": [1, 10, 100]})
    runs = image_study.collect(image_study.image_runs(idle, "include_pure"))
    report_of(image_study).sweep("steps", runs, "steps")
    assert saved(image_study, "steps.csv")["steps"].tolist() == [1, 10, 100] and runs["steps"].tolist() == [6] * 3
    assert drawn[0].axes[0].lines[0].get_xdata().tolist() == [1, 10, 100]
    assert "choose" not in Report(image_study).provenance(runs)  # nothing has tuned this method


def test_rows_of_one_name_are_told_apart_by_what_differs(image_study):
    both = [run for name in ("pseudo_label", "mean_teacher") for run in image_study.image_runs(name, "include_pure")]
    rates = [run for a in (1, 2) for run in image_study.image_runs("pseudo_label", "exclude,include_pure", a=a)]
    report = report_of(image_study)
    report.comparison("mine", image_study.collect(both), "exclude")
    assert saved(image_study, "mine.csv")["algorithm"].tolist() == ["pseudo_label", "mean_teacher"]
    assert "include_pure, Mean Teacher" in saved(image_study, "mine.md")
    assert "The baseline, exclude, is not among these runs" in saved(image_study, "mine.md")
    report.comparison("mine", image_study.collect(rates), "exclude")
    assert saved(image_study, "mine.csv")["a"].fillna(0).tolist() == [0, 1, 2]


def test_a_setting_that_is_none_in_one_run_and_absent_from_another_does_not_stall_the_naming():
    settings = ['{"graph": "none", "iterations": 5}', '{"iterations": 0}']
    runs = pd.DataFrame({"key": ["a", "b"], "settings": settings}).assign(
        dataset="sst2", method="x", seed=0, swept="{}"
    )
    assert [each["iterations"] for each in swept_values(told_apart(runs))] == [5, 0]


def test_no_claim_is_judged_and_no_figure_quoted_away_from_the_papers_setting(image_study, tmp_path, monkeypatch):
    clean = image_study.image_runs("pseudo_label", "include_dirty", labels=50, mixed_pool=True, novel_share=0)
    report_of(image_study).comparison("novel_table3_pseudo_label", image_study.collect(clean), "exclude", paper=True)
    assert "(paper" not in saved(image_study, "novel_table3_pseudo_label.md")
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path / "none"))
    stored = Study("laptop", tmp_path / "stored", 3)
    runs = stored.collect(stored.text_runs(["supervised", "cest"], labels_per_class=10))
    assert scorecard.judged("cest_table2", runs).empty and len(scorecard.judged("cest_table4", runs)) == 1


NAMES = ["Mine, tuned", "<img src=x onerror=alert(1)>", "=1+1", "From $1 to $2 a *day*", "_[a](b) & \\frac"]


def test_a_name_stays_text_and_whole(image_study, drawn):
    image_study.seeds = list(range(5))
    mine = [
        Weighting(name, lambda pool, _, w: torch.full((len(pool),), w), {"w": 9.0 * n}) for n, name in enumerate(NAMES)
    ]
    runs = image_study.collect(image_study.image_runs("pseudo_label", mine, steps_per_epoch=1))
    report = report_of(image_study, column_width=3.3)
    report.comparison("names", runs, NAMES[0])
    shown = MarkdownIt("commonmark").enable("table").parse(saved(image_study, "names.md"))
    cells = [token.children for token in shown if token.children]
    assert set(NAMES) <= {cell[0].content for cell in cells if len(cell) == 1 and cell[0].type == "text"}
    assert saved(image_study, "names.csv")["scenario"].tolist() == [*NAMES[:2], "'=1+1", *NAMES[3:]]

    report.figure("names", diagrams(runs)[0], runs, "Ranks")
    figure = drawn[-1]
    figure.canvas.draw()
    labels = [text for text in figure.axes[0].findobj(Text) if text.get_text() and text.get_visible()]
    assert any("From \\$1" in text.get_text() for text in labels)
    for text in figure.axes[0].texts:  # at column width, none is cut off
        assert text.get_window_extent().x0 >= 0 and text.get_window_extent().x1 <= figure.bbox.width


def test_two_sets_with_one_title_both_have_a_column(text_study, reviews):
    sets = [text_set("Tickets", reviews(60, seed)) for seed in (0, 1)]
    runs = text_study.collect(text_study.text_runs("supervised", sets=sets))
    report_of(text_study).comparison("two", runs, "supervised")
    assert all(f"Tickets ({name})" in saved(text_study, "two.md") for name in sets)


@pytest.mark.parametrize("kind", ["pickle", "parquet", "csv", "json", "excel"])
def test_the_frame_can_be_saved_as_any_frame_can(checkout, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))
    study = Study("laptop", tmp_path, 1)
    (ladder,) = find(checkout / "notebooks", ["cest_ladder"])  # its trainable_layers are numbers and "all"
    asked = ladder.needs({"results": str(tmp_path)})
    runs = study.collect(asked + study.text_runs("cest", sets="imdb") + study.image_runs("pseudo_label", on="mnist"))
    path = tmp_path / f"runs.{'xlsx' if kind == 'excel' else kind}"
    getattr(runs, f"to_{kind}")(path)
    assert getattr(pd, f"read_{kind}")(path)["accuracy"].tolist() == pytest.approx(runs["accuracy"].tolist())
