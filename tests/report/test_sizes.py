"""Which runs are a table's answer, and that every path to a figure gives that answer."""

import re

import pandas as pd
import pytest

from fewlabel.gallery.pages import outputs_of, read_pages
from fewlabel.gallery.readme import with_findings
from fewlabel.report import tables
from fewlabel.report.sizes import AUTHORS_SIZE, WHOLE_MODEL, by_size, largest
from fewlabel.report.stats import paired
from fewlabel.study.planned import ALGORITHMS, PSEUDO_LABEL
from fewlabel.study.study import Study


@pytest.fixture(autouse=True)
def no_data(tmp_path, monkeypatch):
    """So that nothing can be trained."""
    monkeypatch.setenv("FEWLABEL_DATA", str(tmp_path))


def texts(sets, accuracy, layers, **more):
    rows = [{"dataset": name, "seed": seed} for name in sets for seed in range(2)]
    shared = {"method": "cest", "status": "finished", "recipe": "equations", "pool_size": 9, "pretraining_tokens": 9}
    return pd.DataFrame(rows).assign(**shared | more, accuracy=accuracy, trainable_layers=layers)


def test_each_set_takes_its_largest_size_and_the_average_one_that_all_have():
    short, released = texts(["imdb", "sst2"], 70, 1), texts(["imdb"], 90, "all", recipe="released", pool_size=0)
    sizes = largest(short, texts(["sst2"], 80, "all"), released)
    assert tables.scores_table(sizes.answer, None, sizes.average).loc["CEST"].to_dict() == {
        f"IMDB ({AUTHORS_SIZE})": "90.00 ± 0.00",
        f"SST-2 ({WHOLE_MODEL})": "80.00 ± 0.00",
        "Average (last layer trained)": "70.00 ± 0.00",
    }
    sizes = largest(short, texts(["sst2", "imdb", "ag_news"], 80, "all", run_profile="night"), released)
    assert sizes.average["accuracy"].tolist() == [80] * 4
    assert [set(each["accuracy"]) for each in sizes.shorter] == [{80}, {70}]
    assert largest(released, texts(["imdb"], 80, "all")).answer["accuracy"].tolist() == [90, 90]


def test_a_reader_who_chose_seeds_is_shown_those_runs(checkout):
    for seeds, size, count in ((None, AUTHORS_SIZE, 25), (3, "short runs", 3)):
        study = Study("laptop", checkout / "results", seeds, "mnist")
        shown = by_size(study, PSEUDO_LABEL, study.collect(study.image_runs("pseudo_label", "exclude"))).answer
        assert shown["run_size"].tolist() == [size] * count


@pytest.mark.parametrize(
    ("table", "deck", "claim", "others"),
    [
        (PSEUDO_LABEL, "novel_classes", "Novel classes hurt Pseudo-Label", ["novel_figure1", "novel_figure3"]),
        ("novel_table4_mean_teacher", "novel_classes", "Novel classes hurt Mean Teacher", ["novel_figure2"]),
        ("cest_table2", "cest", "CEST beats 30 labels per class alone", []),
    ],
)
def test_every_path_to_a_published_figure_gives_the_same_number(checkout, table, deck, claim, others):
    study, folder = Study("laptop", checkout / "results"), checkout / "results/laptop"
    if table in ALGORITHMS:
        pair, where = ["include_pure", "include_dirty"], "mnist"
        runs = by_size(study, table, study.collect(study.image_runs(ALGORITHMS[table], pair, on=where))).answer
    else:
        pair, where = ["cest", "supervised"], "average"
        runs = by_size(study, table, study.collect(study.text_runs(pair))).average
    effect, in_files = paired(runs, *pair), []
    for name in (table, *others):
        rows = pd.read_csv(folder / f"tables/{name}.csv").rename(columns={"scenario": "method"})
        if where != "average" or rows["size"].nunique() == 1:
            means = rows[rows["dataset"].isin(runs["dataset"])].groupby("method")["mean"].mean()
            in_files.append(means[pair[0]] - means[pair[1]])
    judged = pd.read_csv(folder / "tables/claims.csv").set_index(["claim", "dataset"]).loc[claim, where]
    assert [*in_files, judged["effect"]] == pytest.approx([effect.mean] * (len(in_files) + 1), abs=1e-3)
    assert judged["size"] == runs["run_size"].iloc[0] and str(effect) in (folder / f"tables/{table}.md").read_text()

    pages, number = read_pages(folder), f"{effect.mean:.1f} points"
    for name in [table] if table in ALGORITHMS else [table, "cest_gain"]:
        (title,) = (each.metadata["headline"] for each in outputs_of(pages[name]) if "headline" in each.metadata)
        assert number in title and number in (folder / f"pages/{name}.html").read_text()
        slides = (folder / f"slides/{deck}.html").read_text().split("<section>")
        assert [number in slide for slide in slides if f"pages/{name}.html" in slide] == [True]
    assert re.search(rf"\[{number}[^]]*\]\(results/laptop/tables/{table}", (checkout / "README.md").read_text())
    assert re.search(rf'href="pages/{table}.html">(<[^>]*>)*{number}', (folder / "index.html").read_text())
    if table == PSEUDO_LABEL:
        assert f"{-effect.mean:+.2f} [{-effect.high:+.2f}" in (folder / "pages/00_start_here.html").read_text()


def test_the_readme_has_the_scorecards_findings(checkout):
    assert with_findings(checkout) == (checkout / "README.md").read_text()
