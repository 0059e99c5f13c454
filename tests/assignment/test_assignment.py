"""The assignment, through its two commands. Marking runs each notebook for a few steps only."""

import nbformat
import pandas as pd
import pytest

from fewlabel import cli
from fewlabel.study.places import SOLUTION

pytestmark = pytest.mark.xdist_group("assignment")
CODE = {"loss_and_gradient": 10, "loss_threshold": 5, "loss_weights": 5, "paired_interval": 10}
CODE |= {"neighbour_graph": 10, "random_walk": 10, "four_effects": 5, "comparison": 5}
WRITTEN = ["written_harm", "written_remedy", "written_limits"]
MISTAKES = {  # the part that it must lose: the right code, the wrong code, and words of the note
    "loss_threshold": ("losses).mean()", "losses).sum() / is_confident.sum().clamp(min=1)", "still counts in n"),
    "neighbour_graph": (".fill_diagonal_(torch.inf)", "", "its own neighbour"),
    "paired_interval": ("differences.std(ddof=1)", "np.sqrt(first.var(ddof=1) + second.var(ddof=1))", "spread of the"),
}
STUDENTS = {"ada": ["loss_threshold"], "ben": ["neighbour_graph", "paired_interval"]}  # each notebook takes seconds


def fewlabel(*words):
    return cli.main(["assignment", *map(str, words)])


def filled_in(blank, *changes):
    """The students' copy with our answers in it, and some changes to those."""
    notebook, ours = nbformat.read(blank, 4), {cell.id: cell.source for cell in nbformat.read(SOLUTION, 4).cells}
    for right, wrong, *_ in changes:
        (changed,) = (name for name, source in ours.items() if right in source)
        ours[changed] = ours[changed].replace(right, wrong)
    for cell in notebook.cells:
        if cell.metadata.get("nbgrader", {}).get("solution"):
            cell.source = ours[cell.id]
    return notebook


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("submitted")
    assert fewlabel("copy", blank := folder / "blank.ipynb") == 0
    warns = "import warnings; warnings.warn('harmless'); is_confident ="
    nbformat.write(filled_in(blank, ("is_confident =", warns)), folder / "right.ipynb")
    for name, mistakes in STUDENTS.items():
        notebook = filled_in(blank, *(MISTAKES[part] for part in mistakes))
        notebook.cells = [cell for cell in notebook.cells if cell.id != mistakes[0]]  # deleting a test does not help
        nbformat.write(notebook, folder / f"{name}.ipynb")
    (folder / "=damaged.ipynb").write_text("{")
    nbformat.write(nbformat.v4.new_notebook(), folder / "another notebook.ipynb")
    return folder


@pytest.fixture(scope="module")
def marks(submitted):
    assert fewlabel("mark", submitted, submitted / "marks.csv") == 0
    return pd.read_csv(submitted / "marks.csv", index_col="student").rename(columns=lambda name: name.split()[0])


def test_the_students_copy_has_no_solution_and_no_hidden_test(submitted):
    text = (submitted / "blank.ipynb").read_text()
    assert text.count("YOUR CODE HERE") == 7 and text.count("YOUR ANSWER HERE") == len(WRITTEN)
    assert not any(secret in text for secret in ("SOLUTION", "HIDDEN", "A full answer", "0.3851", "fill_diagonal_"))


def test_the_solution_gets_full_marks_and_its_written_answers_are_left_to_a_person(marks):
    assert marks.loc["right", list(CODE)].to_dict() == CODE and marks.loc["right", "code_total"] == 60
    assert marks.loc["right", [*WRITTEN, "notes"]].isna().all()


def test_the_blank_copy_gets_none(marks):
    assert (marks.loc["blank", [*CODE, "code_total", *WRITTEN]] == 0).all()


@pytest.mark.parametrize(("name", "lost"), STUDENTS.items())
def test_each_typical_mistake_loses_its_own_marks_and_no_others(marks, name, lost):
    assert marks.loc[name, list(CODE)].to_dict() == CODE | dict.fromkeys(lost, 0)
    assert marks.loc[name, "code_total"] == 60 - sum(CODE[part] for part in lost)
    assert all(MISTAKES[part][2] in marks.loc[name, "notes"] for part in lost)


@pytest.mark.parametrize("name", ["'=damaged", "another notebook"])
def test_a_file_that_is_not_the_assignment_is_named_and_left_unmarked(marks, name):
    assert marks.loc[name, list(CODE)].isna().all() and marks.loc[name, "notes"].startswith("Not marked")


def test_no_work_is_overwritten_and_an_empty_folder_is_refused(submitted, tmp_path, capsys):
    (mine := tmp_path / "mine.ipynb").write_text("my work")
    assert fewlabel("copy", mine) == fewlabel("mark", submitted, mine) == 2 and mine.read_text() == "my work"
    assert capsys.readouterr().err.count("exists already") == 2
    assert fewlabel("mark", tmp_path / "absent", tmp_path / "marks.csv") == 2


def test_the_page_gives_the_notebooks_marks():
    page = SOLUTION.with_name("assignment.md").read_text()
    graded = [cell.metadata.get("nbgrader", {}) for cell in nbformat.read(SOLUTION, 4).cells]
    points = {cell["grade_id"]: cell["points"] for cell in graded if cell.get("grade")}
    assert sum(points.values()) == 100 and all(f"| `{name}` | {most} |" in page for name, most in points.items())
