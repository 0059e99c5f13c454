"""Every notebook at the smoke profile, from nothing, and what they wrote."""

import html
import inspect
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fewlabel.cest.loop import self_train
from fewlabel.gallery.run_all import main
from fewlabel.novel.mean_teacher import MeanTeacher
from fewlabel.teaching.code_exercises import CODE_EXERCISES
from fewlabel.teaching.exercises import EXERCISES

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("**/[!.]*.ipynb"))
NOTEBOOKS = [path for path in NOTEBOOKS if path.parent.name not in (".ipynb_checkpoints", "assignment")]
pytestmark = pytest.mark.xdist_group("smoke")  # one process runs the notebooks, while another takes the other tests
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def smoke(checkout, tmp_path_factory):
    results = tmp_path_factory.mktemp("results")
    command = [checkout / "run_all.sh", "--profile", "smoke", "--results", results]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "WARNING" not in done.stderr and "ERROR" not in done.stderr  # of Sphinx
    assert re.search(r"Runs: \d+ trained, 0 reused\.", done.stdout)
    return results / "smoke"


def table(smoke, name):
    return pd.read_csv(smoke / "tables" / f"{name}.csv")


@each_notebook
def test_it_is_stored_without_outputs_and_its_solution_holds(path):
    cells = json.loads(path.read_text())["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    prose = "".join(line for cell in cells if cell["cell_type"] == "markdown" for line in cell["source"])
    solutions = re.findall(r"<summary>Solution</summary>\s*```python\n(.*?)```", prose, re.S)
    code = "".join(line for cell in cells if cell["cell_type"] == "code" for line in cell["source"])
    checked = re.findall(r'check\("(\w+)", \.\.\.\)', code)
    assert len(checked) == len(solutions) and set(checked) <= EXERCISES.keys()
    assert prose.count("## To discuss") == prose.count("<summary>Model answers")
    for solution in solutions:
        exec(solution, {})
    for link, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", prose):
        assert (path.parent / link).exists()
        if anchor and link.endswith(".ipynb"):  # JupyterLab keeps a heading's case
            assert f"# {anchor.replace('-', ' ')}" in (path.parent / link).read_text()


def test_every_exercise_stands_in_one_notebook():
    asked = [name for path in NOTEBOOKS for name in re.findall(r'check\(\\"(\w+)', path.read_text())]
    assert sorted(asked) == sorted([*EXERCISES, *CODE_EXERCISES])


@each_notebook
def test_an_answer_may_use_the_usual_names(path):
    code = "\n".join("".join(cell["source"]) for cell in json.loads(path.read_text())["cells"])
    if any(f'check("{name}"' in code for name in CODE_EXERCISES):
        imported = " ".join(re.findall(r"^(?:from torch\S* )?import (.*)", code, re.MULTILINE))
        assert {"math", "torch", "cross_entropy", "log_softmax"} <= set(re.findall(r"\w+", imported))


@each_notebook
def test_smoke_page(smoke, checkout, path):
    page = (smoke / "pages" / f"{path.stem}.html").read_text()
    page = re.search("<article.*</article>", page, re.DOTALL)[0]
    pictures = re.findall('<img class="result" src="(.*?)"', page)
    assert pictures and all((smoke / "pages" / each).exists() for each in pictures)
    assert "Profile: smoke" in page or path.parent.name == "basics"  # those pages have toys only
    assert not re.search("<strong>(Right|Nearly|Not quite)", page)  # no exercise is answered in advance
    assert (
        not re.search(r"\bnan\b|\$\$", re.sub("<pre>.*?</pre>", "", page, flags=re.DOTALL))
        and str(checkout) not in page
    )
    assert ("a slider also changes" in page) == ("play(" in path.read_text())
    assert f"pages/{path.stem}.html" in (smoke / "index.html").read_text()


@pytest.mark.parametrize(
    "name", ["cest_figure3", "cest_figure4", "cest_figure5", *(f"novel_figure{n}" for n in range(1, 6))]
)
def test_smoke_figure(smoke, name):
    assert (smoke / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open(smoke / "figures" / f"{name}.png").convert("L")).std() > 10


@pytest.mark.parametrize(
    ("name", "directions"), [("basics_why_it_helps", [1, 1, 1, 1, 1]), ("basics_how_it_fails", [1, -1, -1])]
)
def test_smoke_the_basics_show_their_effects_on_most_seeds_and_draw_the_median(smoke, name, directions):
    for (heading, rows), direction in zip(table(smoke, name).groupby("effect", sort=False), directions, strict=True):
        effects = direction * rows["change"]
        assert (effects > 0).mean() > 0.75 and effects.median() > 3, heading
        assert effects[rows["shown"]].item() == effects.median(), heading


def test_smoke_table2_agrees_with_the_records(smoke):
    records = [json.loads(path.read_text()) for path in smoke.glob("runs/rotten_tomatoes/*.json")]
    wanted = {"labels_per_class": 30, "scored_on": "test", "label_noise": 0, "scored": 2000, "robust_loss": True}
    wanted |= {"sampling": "bald", "own_sampler": None, "mlm_steps": 2}
    alike = [each for each in records if all(each["settings"].get(name) == value for name, value in wanted.items())]
    scores = [each["scores"]["accuracy"] for each in alike if each["seed"] < 2 and each["kind"] == "text"]
    row = table(smoke, "cest_table2").query("dataset == 'rotten_tomatoes' and method == 'cest'").iloc[0]
    assert [row["mean"], row["std"], row["runs"]] == pytest.approx(
        [np.mean(scores), np.std(scores, ddof=1), 2], abs=1e-3
    )
    assert table(smoke, "cest_table2").query("dataset == 'imdb_mini' and method == 'cest'")["published"].item() == 90.2


@pytest.mark.parametrize(
    ("name", "rows", "floor"),
    [
        *(("cest_table2", 20, 70), ("cest_table3", 12, 74), ("cest_table4", 10, 71), ("cest_table5", 2, 75)),
        *(("cest_figure4", 7, 74), ("cest_figure5", 12, 66), ("cest_top_layers", 4, 73), ("cest_defaults", 7, 77)),
        *(("novel_table3_pseudo_label", 6, 81), ("novel_table4_mean_teacher", 5, 85), ("novel_confounds", 8, 81)),
        *(("beyond_peers", 16, 69), ("beyond_novel_texts", 9, 69), ("beyond_hard_pools", 36, 42)),
        *(("beyond_grid", 10, 60), ("beyond_trust", 2, 72), ("beyond_labelling", 5, 66)),
        *(("beyond_names", 3, 67), ("novel_table4_teacher", 10, 84)),
        *(("novel_figure5", 4, 86), ("novel_tuning", 10, 80), ("novel_weights", 2, 66), ("novel_noisy_teacher", 3, 85)),
        *(("cest_ladder", 12, 65), ("cest_ladder_teachers", 2, 70), ("cest_pretraining", 2, 70)),
        *(("since_class_mismatch", 23, 60), ("beyond_worst_draws", 2, 50)),
        *(("open_capacity", 6, 80), ("open_detectors", 7, 80), ("open_harm_map", 12, -10)),
        *(("beyond_modern_encoder", 34, 66), ("your_own_method_text", 3, 72), ("your_own_method_images", 3, 81)),
    ],
)
def test_smoke_table_is_whole_and_near_its_usual_scores(smoke, name, rows, floor):
    """Each floor is about 5 points under the table's lowest score. A loop that learns wrong labels falls far below."""
    found = table(smoke, name)
    assert len(found) == rows and (found["profile"] == "smoke").all() and (found["runs"] > 0).all()
    assert found["mean"].between(floor, 100).all()


def test_smoke_claims_agree_with_their_table(smoke):
    claim = table(smoke, "claims").set_index("claim").loc["CEST beats 10 labels per class alone"]
    assert claim["effect"] == pytest.approx(
        table(smoke, "cest_table4").query("method == 'cest'")["difference"].mean(), abs=1e-3
    )
    assert claim["scope"] == "frozen encoder" and claim["published_effect"] == pytest.approx(90.65 - 75.40)


def test_smoke_the_steps_of_the_gain_add_up_to_table_2s(smoke):
    steps = table(smoke, "cest_gain").query("dataset == 'Average'")
    whole = table(smoke, "cest_table2").query("method == 'cest'")["difference"].mean()
    assert len(steps) == 4 and [steps["added"].sum(), steps["gain"].iloc[-1]] == pytest.approx([whole] * 2, abs=1e-3)
    assert "figures/cest_gain.png" in (smoke / "index.html").read_text()
    assert table(smoke, "cest_ladder")["pretraining_tokens"].gt(0).tolist() == [False] * 9 + [True] * 3


@pytest.mark.parametrize("page", ["00_start_here", "cest_table2", "cest_table4", "cest_table5", "cest_figure5"])
def test_smoke_a_gain_is_not_credited_to_cest_alone(smoke, page):
    assert "gain over the baseline includes further pre-training" in (smoke / f"pages/{page}.html").read_text()


def test_smoke_a_slide_names_the_runs_of_the_figure_that_it_shows(smoke):
    slides = (smoke / "slides/novel_classes.html").read_text().split("<section")
    (weights,) = (slide for slide in slides if "figures/slides/novel_weights.png" in slide)
    assert "Seed 0, on" in weights


def test_smoke_notebooks_share_their_runs(smoke):
    second, third = (table(smoke, f"cest_table{n}").set_index(["method", "dataset"])["mean"] for n in (2, 3))
    assert second["self_training"].equals(third["no_sampling"]) and second["cest"].equals(third["cest"])


def test_smoke_graph_separates_the_classes_more(smoke):
    separation = table(smoke, "cest_figure3").groupby("method")["mean"].mean()
    assert separation["Full graph"] > separation["No graph"] > 0


@pytest.mark.parametrize(("figure", "k"), [(1, 3), (2, 3), (3, 4), (4, 4)])
def test_smoke_ranks(smoke, figure, k):
    found = table(smoke, f"novel_figure{figure}")
    assert found["mean_rank"].sum() == pytest.approx(k * (k + 1) / 2)
    assert found["critical_difference"].round(2).tolist() == [{3: 1.48, 4: 2.10}[k]] * k


def test_smoke_benchmarks_have_their_rows_and_agree_with_the_plain_way(smoke):
    found = table(smoke, "benchmarks")
    assert found["work"].tolist() == [
        "encode",
        "cached_layers",
        "bert_step",
        "bert_scoring",
        "image_sweep",
        "nearest_labelled",
        "pool_10x",
    ]
    assert found["ratio"].tolist() == pytest.approx((found["other_seconds"] / found["seconds"]).tolist(), rel=0.1)
    records = (json.loads(path.read_text()) for path in smoke.glob("runs/*/benchmark-*.json"))
    scores = {record["method"]: record["scores"] for record in records}
    assert scores["encode"]["accuracy"] == scores["encode"]["their_accuracy"]  # both are float32 at this profile
    assert scores["cached_layers"]["largest_difference"] < 1e-5 < scores["cached_layers"]["largest_change"] / 100


def test_smoke_a_gpu_step_is_timed_for_each_side(smoke):
    found = table(smoke, "benchmarks_gpu")
    assert (
        found["work"].tolist() == ["text_step"] * 2 + ["scoring"] * 2 + ["fixmatch_image_step"] * 4 + ["image_step"] * 4
    )
    assert (found["milliseconds"].fillna(found["teraflops"]) > 0).all() and found["teraflops"].count() == 2


def test_smoke_method_notebooks_show_the_librarys_source(smoke):
    for page, function in (("cest_method", self_train), ("novel_method", MeanTeacher)):
        text = html.unescape(re.sub("<[^>]*>", "", (smoke / "pages" / f"{page}.html").read_text()))
        assert inspect.getsource(function) in text


def test_smoke_a_readers_method_is_ranked_and_trained_again_when_its_source_changes(smoke, checkout, tmp_path, capsys):
    assert "Surest of each class" in set(table(smoke, "your_own_method_text")["method"])
    assert (smoke / "figures/your_own_method_text.png").exists()
    notebook = (checkout / "notebooks/beyond/your_own_method.ipynb").read_text()
    for source, count in ((notebook, 0), (notebook.replace("distances.median()", "distances.mean()"), 5)):
        (tmp_path / "mine.ipynb").write_text(source)
        assert main(["--profile", "smoke", "--results", str(smoke.parent), "--dry-run"], tmp_path) == 0
        assert f"\n{count} runs would be trained" in capsys.readouterr().out
