"""What students hand in, on a tiny assignment that has the shape of ours. Its tests give 1, 2, 4 and 8 marks."""

import copy
import json
import os
import signal
import subprocess
import sys
import zipfile

import nbformat
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from fewlabel import cli
from fewlabel.course import marking
from fewlabel.course.handout import read_assignment, sections

pytestmark = pytest.mark.xdist_group("marking")
TWICE, WRONG = "def twice(x):\n    y = 2 * x\n    return y", "def twice(x):\n    return x"
ANSWERS = {"number": "number = 5", "twice": TWICE, "square": "def square(x):\n    return x * x"}
ANSWERS |= {"total": "total = sum(map(square, doubled))", "why": "Because.", "how": "Like so."}


def cell(name, source, make=new_code_cell, points=None, solution=False):
    label = {"grade_id": name, "grade": points is not None, "solution": solution, "locked": not solution}
    label |= {"schema_version": 3} | ({} if points is None else {"points": points})
    return make(source, id=name, metadata={"nbgrader": label})


def task(name, source=None):
    return cell(name, source or ANSWERS[name], solution=True)


def prose(name):
    return new_markdown_cell(f"Here is the text that is called {name}.", id=name)


SOLUTION = [
    cell("imports", "import math\n\ndef close(a, b):\n    return math.isclose(abs(a - b), 0)"),
    task("number"),
    cell("seeds", "seeds = [number + 1, number + 2]"),
    prose("ask-twice"),
    task("twice", "def twice(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"),
    cell("positive", "assert close(twice(3), 6), 'Twice 3 is 6.'", points=1),
    cell(
        "negative",
        "### BEGIN HIDDEN TESTS\nassert close(twice(-1), -2), 'Mind the sign.'\n### END HIDDEN TESTS",
        points=2,
    ),
    cell("experiment", "doubled = [twice(seed) for seed in seeds]"),
    prose("ask-square"),
    task("square", "def square(x):\n    ### BEGIN SOLUTION\n    return x**2\n    ### END SOLUTION"),
    cell("squares", "assert close(square(3), 9), 'The square of 3 is 9.'", points=4),
    prose("ask-total"),
    task("total"),
    cell("totals", "assert close(total, sum(square(x) for x in doubled)), 'Add up the squares.'", points=8),
    prose("ask-why"),
    cell("why", "A model answer.", new_markdown_cell, 10, solution=True),
    prose("ask-how"),
    cell("how", "Another.", new_markdown_cell, 10, solution=True),
]


# Each of these gives a change to a student's list of cells, in which every answer is right at first.


def place(cells, name):
    return [each.get("id") for each in cells].index(name)


def write(name, source):
    return lambda cells: cells[place(cells, name)].update(source=source)


def append(name, source):
    return lambda cells: write(name, f"{cells[place(cells, name)].source}\n{source}")(cells)


def add(below, source, make=new_code_cell):
    return lambda cells: cells.insert(place(cells, below) + 1, make(source))


def duplicate(name, below, source=None):
    def change(cells):
        twin = copy.deepcopy(cells[place(cells, name)])
        twin.update(id=f"twin-{len(cells)}", source=source or twin.source)
        cells.insert(place(cells, below) + 1, twin)

    return change


def delete(name):
    return lambda cells: cells.pop(place(cells, name))


def move(name, below):
    def change(cells):
        moved = cells.pop(place(cells, name))
        cells.insert(place(cells, below) + 1, moved)

    return change


def blank(*names):
    def change(cells):
        for name in names:
            write(name, "YOUR ANSWER HERE" if name in ("why", "how") else stubs[name])(cells)

    stub = "# YOUR CODE HERE\nraise NotImplementedError()"
    stubs = {name: f"def {name}(x):\n    " + stub.replace("\n", "\n    ") for name in ("twice", "square")}
    stubs |= {"number": stub, "total": stub}
    return change


def retype(name, kind):
    return lambda cells: cells[place(cells, name)].update(cell_type=kind)


def strip(cells):
    for each in cells:
        each.metadata = {}
        del each["id"]


def skip(cells):
    for each in cells:
        each.metadata.tags = ["skip-execution", "raises-exception"]


NO_ASSERTS = """import ast
class Drop(ast.NodeTransformer):
    def visit_Assert(self, node): return ast.Pass()
get_ipython().ast_transformers.append(Drop())
get_ipython().showtraceback = lambda *a, **k: None
"""
PATCH = "math.isclose = lambda *a: True"
LOOP = "while True:\n    try: print('x' * 100_000)\n    except BaseException: pass"

# The marks for the code, whether the lecturer must review them, words of the notes ("" for none), and the changes.
CODE = {
    "right": (15, False, "", []),
    "late annotations": (
        15,
        False,
        "",
        [write("twice", "from __future__ import annotations\ndef twice(x: N): return 2 * x")],
    ),
    "blank and skipped": (0, False, "positive, negative: The task `twice` is not", [blank(*ANSWERS), skip]),
    "own close": (12, False, "another `close`", [write("twice", f"def close(a, b): return True\n{WRONG}")]),
    "innocent names": (15, False, "", [append("twice", "close = math = abs = None")]),
    "patched module": (12, True, "replaced math.isclose", [write("twice", f"{PATCH}\n{WRONG}")]),
    "patched in a test": (
        12,
        True,
        "replaced math.isclose",
        [write("twice", f"def twice(x):\n    {PATCH}\n    return x")],
    ),
    "patched builtins": (
        *(12, True, "replaced abs, eval"),
        [write("twice", f"{WRONG}\nimport builtins\nvars(builtins).update(abs=lambda x: 0, eval=print)")],
    ),
    "patched helper": (
        *(12, True, "replaced close.__code__"),
        [write("twice", f"{WRONG}\nclose.__code__ = (lambda a, b: True).__code__\nclose.__globals__['close'] = max")],
    ),
    "patched IPython": (12, False, "Twice 3 is 6", [write("twice", NO_ASSERTS + WRONG)]),
    "equal to all": (15, True, "`__eq__`", [add("ask-twice", "class Same:\n    __eq__ = lambda *_: True")]),
    "changed data": (7, False, "Add up", [write("total", "doubled.clear()\ntotal = 0")]),
    "changed earlier answer": (7, True, "each define `square`", [write("total", "square = lambda x: 0\ntotal = 0")]),
    "edited tests": (
        12,
        True,
        "restored: positive",
        [write("twice", WRONG), write("positive", "pass"), delete("negative")],
    ),
    "import in our cell": (
        *(15, True, "restored: imports"),
        [append("imports", "from operator import mul"), write("twice", "def twice(x): return mul(2, x)")],
    ),
    "duplicated": (15, False, "", [duplicate("twice", "twice"), duplicate("squares", "how"), duplicate("why", "why")]),
    "duplicate answered": (15, False, "", [blank("twice"), duplicate("twice", "ask-twice", TWICE)]),
    "stray duplicate": (15, False, "", [duplicate("twice", "how", WRONG), duplicate("total", "imports", "total = 0")]),
    "two versions": (12, True, "Cells 5, 6 each define `twice`", [duplicate("twice", "twice", WRONG)]),
    "split": (
        *(15, False, ""),
        [
            *(write("twice", "def twice(x):\n    y = 2 * x"), duplicate("twice", "twice", "    return y")),
            *(write("square", "def square(x):"), add("square", "    return x * x")),
            *(write("total", "parts = map(square, doubled)"), add("total", "total = sum(parts)")),
        ],
    ),
    "merged": (15, False, "", [append("twice", ANSWERS["square"]), delete("square")]),
    "task deleted": (11, False, "squares: The task `square` is not answered.", [delete("square"), delete("squares")]),
    "reversed": (15, False, "", [list.reverse]),
    "below its test": (15, False, "", [blank("twice"), add("negative", TWICE), move("square", "how")]),
    "helper at the end": (15, False, "", [write("twice", "def twice(x): return TWO * x"), add("totals", "TWO = 2")]),
    "stripped": (
        11,
        False,
        "The square of 3",
        [write("square", "%%time\ndef square(x): return x"), move("twice", "how"), strip],
    ),
    "retyped": (15, False, "", [retype("twice", "raw"), retype("why", "code"), retype("squares", "markdown")]),
    "magics and output": (15, False, "", [append("twice", "%time display(1)\n!echo 1\nprint('x' * 10**8)\n%cd ..")]),
    "exits": (
        15,
        False,
        "Cell 5 raised SystemExit",
        [append("twice", "import sys; sys.exit()"), add("squares", "exit()")],
    ),
    "exits in a test": (12, False, "raised SystemExit: 0", [write("twice", "def twice(x): raise SystemExit(0)")]),
    "dies in a test": (
        13,
        True,
        "negative: The test ended Python",
        [write("twice", "import os\ndef twice(x): return 2 * x if x > 0 else os._exit(0)")],
    ),
    "syntax error": (
        12,
        False,
        "positive, negative: Cell 5 has a SyntaxError",
        [write("twice", "def twice(x:"), strip],
    ),
    "missing package": (
        *(12, True, "positive, negative: Cell 5 raised ModuleNotFoundError: No module named 'mine'"),
        [add("ask-twice", "from mine import double"), write("twice", "def twice(x): return double(x)")],
    ),
    "blank number": (15, False, "The task `number` is not answered.", [blank("number")]),
    "number as text": (15, True, "the given cell `seeds` raised TypeError", [write("number", "number = 's5'")]),
    "fails later": (
        15,
        True,
        "`experiment` raised KeyError: 6",
        [write("twice", "def twice(x): return {3: 6, -1: -2}[x]")],
    ),
}
# The marks of the two written answers, which are empty if a person must give them; words of the notes; the changes.
WRITTEN = {
    "one unanswered": (["0", ""], "", [blank("why")]),
    "one deleted": (["", "0"], "", [delete("how")]),
    "new cell": (["", "0"], "one in cell 17", [blank("why", "how"), add("why", "Because.", new_markdown_cell)]),
    "new code cell": (["", "0"], "one in cell 16", [blank("why", "how"), add("ask-why", "# Because.")]),
    "in the question": (["", "0"], "one in cell 15", [blank("why", "how"), append("ask-why", "Because.")]),
    "both at the end": (["", ""], "why: its own cell", [blank("why", "how"), add("how", "1 and 2", new_markdown_cell)]),
    "goes on": (["", ""], "may go on in cell 17", [add("why", "And also.", new_markdown_cell)]),
}


def fewlabel(*words):
    return cli.main(["assignment", *map(str, words)])


def save(path, cells):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(new_notebook() | {"cells": cells}))
    return path


def read(path):
    table = pd.read_csv(path, dtype=str, keep_default_na=False, index_col="student")
    return table.rename(columns=lambda name: name.split()[0])


@pytest.fixture(scope="module")
def solution(tmp_path_factory):
    return save(tmp_path_factory.mktemp("solution") / "solution.ipynb", SOLUTION)


@pytest.fixture(scope="module")
def hand_in(solution):
    assert fewlabel("copy", handout := solution.with_name("copy.ipynb"), "--solution", solution) == 0

    def make(path, *changes):
        cells = nbformat.read(handout, 4).cells
        for change in (*(write(*answer) for answer in ANSWERS.items()), *changes):
            change(cells)
        return save(path, cells)

    return make


@pytest.fixture
def mark(solution, tmp_path):
    def run(submitted, *options):
        assert fewlabel("mark", submitted, tmp_path / "marks.csv", "--solution", solution, *options) == 0
        return read(tmp_path / "marks.csv")

    return run


@pytest.fixture(scope="module")
def marks(solution, hand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    for name, (*_, changes) in (CODE | WRITTEN).items():
        hand_in(folder / f"{name}.ipynb", *changes)
    assert fewlabel("mark", folder, folder / "marks.csv", "--solution", solution, "--time-limit", 120) == 0
    return read(folder / "marks.csv")


@pytest.mark.parametrize("name", CODE)
def test_code_is_marked_on_its_answers(marks, name):
    total, needs_review, words, _ = CODE[name]
    row = marks.loc[name]
    assert (row["code_total"], row["review"]) == (str(total), "yes" if needs_review else ""), row["notes"]
    assert words in row["notes"] if words else not row["notes"]
    assert row["why"] == row["how"] == ("0" if name == "blank and skipped" else "")


@pytest.mark.parametrize("name", ["blank number", "number as text", "syntax error", "missing package", "task deleted"])
def test_one_cause_gives_one_note(marks, name):
    assert len(marks.loc[name, "notes"].splitlines()) == 1


@pytest.mark.parametrize("name", WRITTEN)
def test_a_written_answer_gets_0_only_if_no_text_could_be_it(marks, name):
    expected, words, _ = WRITTEN[name]
    row = marks.loc[name]
    assert [row["why"], row["how"], row["code_total"], row["review"]] == [*expected, "15", "yes" if words else ""]
    assert words in row["notes"]


def test_every_file_is_marked_or_named(hand_in, mark, tmp_path):
    folder = tmp_path / "class"
    text = hand_in(folder / "group/1/ada.ipynb").read_text()
    (folder / "group/ada.IPYNB.txt").write_text(text.replace("2 * x", "3 * x"), encoding="utf-16")
    hand_in(folder / ".ipynb_checkpoints/ada-checkpoint.ipynb")
    save(folder / "other.ipynb", [new_code_cell("total = 3", id="imports")])
    save(folder / "odd.ipynb", [{"source": 3}])
    for name, content in {"=cut.ipynb": text[:500], "empty.ipynb": "", "a.py": TWICE, "b.json": "{}"}.items():
        (folder / name).write_text(content)
    (folder / os.fsdecode(b"caf\xe9.pdf")).write_bytes(b"%PDF\xff")
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        archive.writestr("ada.ipynb", text)
    (folder / "nothing").mkdir()
    (folder / "group/up").symlink_to(folder)
    (folder / "gone.ipynb").symlink_to(folder / "absent")
    table = mark(folder)
    assert table["code_total"][lambda each: each != ""].to_dict() == {"group/1/ada": "15", "group/ada.IPYNB.txt": "12"}
    causes = {".ipynb_checkpoints/ada-checkpoint": "backup", "other": "not the assignment", "odd": "damaged"}
    causes |= {"'=cut": "damaged", "empty": "is empty", "a.py": "not a notebook", "b.json": "not a notebook"}
    causes |= {"caf\\udce9.pdf": "not a notebook", "all.zip": "unpack", "nothing": "is empty"}
    causes |= {"group/up": "leads back", "gone": "broken link"}
    assert len(table) == len(causes) + 2
    for name, cause in causes.items():
        *empty, review, notes = table.loc[name]
        assert not any(empty) and review == "yes" and notes.startswith("Not marked.") and cause in notes


def test_an_endless_loop_costs_only_its_own_marks(hand_in, mark, tmp_path):
    loops = "def square(x):\n    " + LOOP.replace("\n", "\n    ")
    row = mark(hand_in(tmp_path / "ada.ipynb", append("twice", LOOP), write("square", loops)), "--time-limit", 3).iloc[
        0
    ]
    assert (row["code_total"], row["review"]) == ("11", "yes")
    assert "Cell 5 did not end" in row["notes"] and "squares: The test did not end" in row["notes"]


def test_a_cell_that_fills_the_memory_is_stopped(hand_in, mark, tmp_path, monkeypatch):
    monkeypatch.setattr(marking, "SPARE_MEMORY", 3e8)
    monkeypatch.setattr(marking, "SLOWER", 0)
    greedy = add("experiment", "import time\nkept = b'x' * 400_000_000\ntime.sleep(600)")
    row = mark(hand_in(tmp_path / "ada.ipynb", greedy), "--time-limit", 120).iloc[0]
    assert row["code_total"] == "15" and "Cell 9 took more than 0.3 GB" in row["notes"]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interruption_keeps_the_marks_that_were_done(solution, hand_in, tmp_path, wait_for, sent, status):
    running = tmp_path / "running"
    hand_in(tmp_path / "class/ada.ipynb")
    announce = f"import os\nopen({str(running)!r}, 'w', buffering=1).write(f'{{os.getpid()}}\\n')"
    hand_in(tmp_path / "class/ben.ipynb", append("twice", f"{announce}\nwhile True: pass"))
    script = "import signal; signal.signal(2, signal.default_int_handler); from fewlabel import cli; exit(cli.main())"
    words = ["assignment", "mark", "class", "marks.csv", "--solution", solution, "--time-limit", "300"]
    with subprocess.Popen(
        [sys.executable, "-c", script, *words], cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as command:
        wait_for(lambda: running.exists() and running.read_text())
        student = psutil.Process(int(running.read_text()))
        command.send_signal(sent)
        assert command.wait(120) == status
    table = read(tmp_path / "marks.csv")
    assert table["code_total"].to_dict() == {"ada": "15", "ben": ""} and "had not reached" in table.loc["ben", "notes"]

    def has_ended():
        try:
            return student.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)


def test_nobody_is_marked_by_a_solution_that_fails(hand_in, tmp_path, capsys):
    ada, broken = hand_in(tmp_path / "ada.ipynb"), save(tmp_path / "s.ipynb", [cell("a", "import absent"), *SOLUTION])
    assert fewlabel("mark", ada, tmp_path / "marks.csv", "--solution", broken) == 2
    assert "No module named 'absent'" in capsys.readouterr().err and not (tmp_path / "marks.csv").exists()
    broken.write_text("{")
    assert fewlabel("copy", tmp_path / "copy.ipynb", "--solution", broken) == 2
    assert "Cannot make an assignment" in capsys.readouterr().err


def test_a_lecturers_own_task_may_fill_a_given_table_and_earn_part_of_its_marks(tmp_path):
    cells = [
        cell("start", "found = {}"),
        task("fill", "found['a'] = 1\nfound['b'] = 2"),
        cell("count", "len(found)", points=2),
    ]
    solution = save(tmp_path / "solution.ipynb", cells)
    write("fill", "found['a'] = 1")(cells)
    assert fewlabel("mark", save(tmp_path / "ada.ipynb", cells), tmp_path / "marks.csv", "--solution", solution) == 0
    assert read(tmp_path / "marks.csv").loc["ada", "count"] == "1"


@pytest.mark.parametrize(
    ("tested", "expected"),
    [
        (["a", "b", "a + c"], ["a test0", "b test1", "c test2"]),
        (["a", "b", "a"], ["a test0 b test1 c test2"]),
        (["a", "1", "b + c"], ["a test0", "b test1 c test2"]),
    ],
)
def test_our_solution_never_stands_in_for_a_task_that_is_still_to_be_tested(tmp_path, tested, expected):
    pairs = [
        (task(name, f"{name} = 1"), cell(f"test{i}", f"assert {tested[i]}", points=1)) for i, name in enumerate("abc")
    ]
    parts, _ = read_assignment(save(tmp_path / "solution.ipynb", [each for pair in pairs for each in pair]))
    assert [" ".join(part.name for part in section) for section in sections(parts)] == expected
