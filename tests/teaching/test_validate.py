"""JupyterLab's Validate button, which nbgrader adds to every notebook."""

from pathlib import Path

import nbformat
import pytest
from nbgrader.nbgraderformat import MetadataValidator
from nbgrader.utils import is_grade, is_solution
from nbgrader.validator import Validator
from traitlets.config import Config

FOLDER = Path(__file__).parents[2] / "notebooks"
TEACHING = sorted(path for path in FOLDER.glob("[!.]*/*.ipynb") if "exercises import check" in path.read_text())


def exercises(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code" and 'check("' in cell.source]


@pytest.mark.parametrize("path", TEACHING, ids=lambda path: path.stem)
def test_every_exercise_is_one_of_the_tests_that_it_runs(path):
    notebook = nbformat.read(path, 4)
    MetadataValidator().validate_nb(notebook)
    assert [cell for cell in notebook.cells if is_grade(cell) and not is_solution(cell)] == exercises(notebook)


def test_it_lists_the_wrong_and_the_blank_exercises_and_not_the_right_ones(tmp_path):
    notebook = nbformat.read(FOLDER / "novel_classes/novel_method.ipynb", 4)
    cells = {cell.metadata.nbgrader.grade_id: cell for cell in exercises(notebook)}
    right, wrong, blank = cells["linear_ramp"], cells["gaussian_ramp"], cells["large_beta"]
    right.source = right.source.replace("return ...", "return a * min(max(epoch - start, 0) / (end - start), 1)")
    wrong.source = wrong.source.replace("return ...", "return 7")
    notebook.cells = [nbformat.v4.new_code_cell("from fewlabel.teaching.exercises import check"), right, wrong, blank]
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    failed = Validator(config=Config(Execute={"timeout": 600})).validate(str(tmp_path / "mine.ipynb"))["failed"]
    assert [each["source"] for each in failed] == [wrong.source, blank.source]
    assert "Not quite." in failed[0]["raw_error"] and "in place of the dots" in failed[1]["raw_error"]
