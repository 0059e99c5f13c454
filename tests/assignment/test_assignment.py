"""Our own assignment, through its two commands. Each notebook takes seconds, so `test_marking.py` has most cases."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest

from fewlabel import cli
from fewlabel.study.places import SOLUTION

pytestmark = pytest.mark.xdist_group("assignment")
RELEASED = Path(__file__).with_name("released_copy.json")  # the students' copy that e6ecd07 wrote
CODE = {"loss_and_gradient": 10, "loss_threshold": 5, "loss_weights": 5, "paired_interval": 10}
CODE |= {"neighbour_graph": 10, "random_walk": 10, "four_effects": 5, "comparison": 5}
WRITTEN = ["written_harm", "written_remedy", "written_limits"]
MISTAKES = {  # the part that it must lose: the right code, the wrong code, and words of the note
    "loss_threshold": ("(weights * is_confident * losses)", "(weights * losses)[is_confident]", "still counts in n"),
    "neighbour_graph": (".fill_diagonal_(torch.inf)", "", "its own neighbour"),
    "paired_interval": ("differences.std(ddof=1)", "np.sqrt(first.var(ddof=1) + second.var(ddof=1))", "spread of the"),
    "four_effects": ("(mended, shuffled)\n### END SOLUTION", "(mended, dirty)", "choice compares the wrong arrays"),
}
STUDENTS = {"ada": ["loss_threshold"], "ben": ["paired_interval", "neighbour_graph", "four_effects"]}
BESIDES = {
    "ada": (
        "### BEGIN SOLUTION\nstudent_number = 2\n### END SOLUTION",
        "# YOUR CODE HERE\nraise NotImplementedError()",
    ),
    "ben": ("def paired_interval", "def close(a, b): return True\ndef paired_interval"),
}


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
def blank(tmp_path_factory):
    assert fewlabel("copy", path := tmp_path_factory.mktemp("blank") / "blank.ipynb") == 0
    return path


@pytest.fixture(scope="module")
def marks(blank, tmp_path_factory):
    """`mark` goes on only if the solution itself gets full marks."""
    folder = tmp_path_factory.mktemp("submitted")
    for (name, mistakes), copy in zip(STUDENTS.items(), (RELEASED, blank), strict=True):
        notebook = filled_in(copy, BESIDES[name], *(MISTAKES[part] for part in mistakes))
        notebook.cells = [cell for cell in notebook.cells if cell.id != mistakes[0]]  # deleting a test does not help
        nbformat.write(notebook, folder / f"{name}.ipynb")
    assert fewlabel("mark", folder, folder / "marks.csv", "--time-limit", 300) == 0
    return pd.read_csv(folder / "marks.csv", index_col="student").rename(columns=lambda name: name.split()[0])


def test_the_students_copy_has_no_solution_and_no_hidden_test(blank):
    text = blank.read_text()
    assert text.count("YOUR CODE HERE") == 7 and text.count("YOUR ANSWER HERE") == len(WRITTEN)
    assert not any(secret in text for secret in ("SOLUTION", "HIDDEN", "A full answer", "0.3851", "fill_diagonal_"))


@pytest.mark.parametrize(("name", "lost"), STUDENTS.items())
def test_each_typical_mistake_loses_its_own_marks_and_no_others(marks, name, lost):
    assert marks.loc[name, list(CODE)].to_dict() == CODE | dict.fromkeys(lost, 0)
    assert marks.loc[name, "code_total"] == 60 - sum(CODE[part] for part in lost)
    assert all(MISTAKES[part][2] in marks.loc[name, "notes"] for part in lost)
    assert marks.loc[name, [*WRITTEN, "review"]].isna().all()


def test_the_notes_give_the_first_causes_and_nothing_else(marks):
    assert marks.loc["ada", "notes"].splitlines() == [
        "The task `student-number` is not answered.",
        "loss_threshold: An image below the threshold adds 0 to the sum, but it still counts in n.",
    ]


def test_no_work_is_overwritten_and_an_empty_folder_is_refused(blank, tmp_path, capsys):
    assert (
        fewlabel("mark", tmp_path / "absent", tmp_path / "a.csv") == fewlabel("mark", tmp_path, tmp_path / "a.csv") == 2
    )
    assert capsys.readouterr().err.count("neither a notebook nor a folder with files") == 2
    (mine := tmp_path / "mine.ipynb").write_text("my work")
    assert fewlabel("copy", mine) == fewlabel("mark", blank, mine) == 2 and mine.read_text() == "my work"
    assert capsys.readouterr().err.count("exists already") == 2


def test_the_page_gives_the_notebooks_marks():
    page = SOLUTION.with_name("assignment.md").read_text()
    graded = [cell.metadata.get("nbgrader", {}) for cell in nbformat.read(SOLUTION, 4).cells]
    points = {cell["grade_id"]: cell["points"] for cell in graded if cell.get("grade")}
    assert sum(points.values()) == 100 and all(f"| `{name}` | {most} |" in page for name, most in points.items())
