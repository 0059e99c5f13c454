"""`./run_all.sh` with bad input, and with notebooks that fail."""

import os
import re
import subprocess

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image

from fewlabel import FewlabelError, cli
from fewlabel.gallery.kernels import Kernels
from fewlabel.gallery.run_all import main
from fewlabel.study.profile import OURS
from fewlabel.study.study import Study


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--profile laptp", "Unknown profile 'laptp'. Did you mean 'laptop'?"),
        ("--only cest_table9", "Unknown notebook 'cest_table9'"),
        ("--jobs 0", "--jobs must be a whole number of at least 1; got 0"),
        ("-p seed 3", "Unknown parameter 'seed'. Did you mean 'seeds'?"),
        ("-p seeds 0", "seeds must be a whole number from 1 to 100; got 0"),
        ("-p tau 0.5", "tau must be a number of at least 1; got 0.5"),
        ("-p tau nan", "tau must be a number"),
        ("-p k 1.5", "k must be a whole number"),
        ("-p graph ful", "Unknown graph 'ful'"),
        ("-p trainable_layers some", "trainable_layers, unless 'all', must be"),
        ("-p datasets mnist", "Unknown data set 'mnist'"),
        ("-p beta 2", "No run of the chosen notebooks reads beta"),
        ("-p datasets imdb -p tau 3", "The data set imdb is missing"),
        (
            "-p datasets sst2 -p labels_per_class 99 -p encoder TINY -p backend torch",
            "'negative' has 60 examples, but 99",
        ),
        ("-p datasets sst2 -p encoder /no/such/model", "Cannot load the encoder '/no/such/model'"),
    ],
)
def test_bad_input_gets_a_short_message(data, tmp_path, capsys, tiny_encoder, one_job, arguments, message):
    arguments = arguments.replace("TINY", tiny_encoder)
    assert main(["--only", "cest_table4", "--results", str(tmp_path / "out"), *arguments.split()]) != 0
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error


def test_an_unreachable_hub_is_named(checkout, data, tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    command = [checkout / "run_all.sh", "--only", "cest_table4", "--results", tmp_path, "-p", "datasets", "sst2"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 1
    assert "Cannot load the encoder 'google-bert/bert-base-uncased'" in done.stderr and "Traceback" not in done.stderr


def test_a_failed_notebook_is_named_and_the_others_run(tmp_path, capsys):
    codes = {
        "a_broken": "1 / 0",
        "b_fine": "import pandas; pandas.options.display.max_rows = left = 1; print('rate is', rate * 2)",
        "c_clean": "import pandas; assert 'left' not in dir() and pandas.options.display.max_rows > 1",
    }
    for name, code in (codes | {"a_killed": "import os; os._exit(1)"}).items():
        parameters = new_code_cell("profile = results = overrides = rate = None", metadata={"tags": ["parameters"]})
        notebook = new_notebook(cells=[parameters, new_code_cell(code)], metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, tmp_path / f"{name}.ipynb")
    assert main(["--results", str(tmp_path / "out"), "-p", "rate", "1e-7", "--jobs", "1"], tmp_path) == 1
    said = capsys.readouterr().err
    assert "Failed: a_broken\n  ZeroDivisionError" in said and "Failed: a_killed\n  Its kernel stopped" in said
    assert said.count("Failed:") == 2
    assert "rate is 2e-07" in (tmp_path / "out/laptop/pages/b_fine.ipynb").read_text()


def test_a_kernel_that_starts_slowly_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(4)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    notebook = new_notebook(cells=[new_code_cell("print(6 * 7)")], metadata={"language_info": {"name": "python"}})
    nbformat.write(notebook, tmp_path / "in.ipynb")
    with Kernels() as kernels:
        kernels.run(tmp_path / "in.ipynb", tmp_path / "out.ipynb", {})
    assert nbformat.read(tmp_path / "out.ipynb", 4).cells[0].outputs[0].text == "42\n"


def test_a_dry_run_trains_nothing(data, tmp_path, capsys):
    arguments = ["--dry-run", "--only", "novel_figure1", "-p", "datasets", "mnist", "-p", "seeds", "2", "--results"]
    assert main([*arguments, str(tmp_path / "out")]) == 0
    assert "6 runs would be trained, and 0 reused" in capsys.readouterr().out
    assert not list(tmp_path.glob("out/laptop/runs/*"))


def test_fewlabel_run_trains_a_changed_parameter_to_the_end(data, tmp_path, tiny_encoder, capsys):
    changes = f"-p datasets sst2 -p seeds 2 -p labels_per_class 4 -p methods supervised,cest -p encoder {tiny_encoder}"
    arguments = f"run --only cest_table2 --jobs 1 --results {tmp_path} {changes} -p backend torch -p iterations 1"
    arguments += " -p mlm_steps 2 -p tau 2,5 -p column_width 3.3"
    assert cli.main(arguments.split()) == 0
    assert "Runs: 6 trained, 0 reused" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "laptop/tables/cest_table2.csv")
    assert table["training_labels"].tolist() == [8, 8, 8] and table["published"].isna().all()
    assert table["method"].tolist() == ["supervised", "cest", "cest"] and table["tau"][1:].tolist() == [2, 5]
    assert Image.open(tmp_path / "laptop/figures/column/cest_table2_tau.png").width == 3.3 * 120
    shown = (tmp_path / "laptop/tables/cest_table2.md").read_text()
    assert "(paper" not in shown and "not the paper's settings" in shown and "1 of its layers fine-tuned" in shown
    page = (tmp_path / "laptop/pages/cest_table2.html").read_text()
    assert "(paper" not in page and "at tau = 2" in page and "No claim is judged" in page


def test_a_page_with_an_axis_of_its_own_is_drawn_once_for_each_swept_value(data, tmp_path, one_job):
    profile = OURS["laptop"].read_text().replace("widths = [0.125, 0.25, 0.5, 1]", "widths = [0.1, 0.2]")
    (tmp_path / "mine.toml").write_text(profile)
    small = "-p seeds 2 -p labels 10 -p validation_images 50 -p epochs 15 -p steps_per_epoch 1 -p lr 0.05,0.1"
    assert (
        main(f"--profile {tmp_path}/mine.toml --only open_capacity --jobs 1 --results {tmp_path} {small}".split()) == 0
    )
    tables = [pd.read_csv(tmp_path / f"mine/tables/open_capacity_lr_{lr}.csv") for lr in (0.05, 0.1)]
    assert not tables[0]["mean"].equals(tables[1]["mean"]) and "lr=0.1" in tables[1]["profile"][0]
    assert "figures/open_capacity_lr_0.05.png" in (tmp_path / "mine/pages/open_capacity_lr_0.05.html").read_text()
    with pytest.raises(FewlabelError, match="one value of lr at a time"):
        Study(overrides={"lr": [0.05, 0.1]}, sweeps=False).image_runs("pseudo_label")


def test_a_swept_parameter_of_such_a_page_is_drawn_once_for_each_value_too(data, tmp_path, capsys):
    assert main(f"--dry-run --only novel_noisy_teacher --results {tmp_path} -p dropout 0.1,0.2 -p seeds 1".split()) == 0
    assert re.findall(r"teacher_dropout_(\S+) +3 to train", capsys.readouterr().out) == ["0.1", "0.2"]


def test_a_swept_value_that_no_run_reads_is_refused(tmp_path, capsys):
    assert main(["--only", "novel_weights", "-p", "beta", "1,2", "--dry-run", "--results", str(tmp_path)]) == 2
    assert "No run of novel_weights reads beta=2" in capsys.readouterr().err


def test_a_dry_run_counts_what_a_merge_would_bring(image_study, tmp_path, capsys, one_job):
    image_study.collect(image_study.image_runs("pseudo_label", "exclude,include_pure"))
    changes = [
        word
        for name, value in image_study.overrides.items()
        if name != "vae_steps"
        for word in ("-p", name, str(value))
    ]
    arguments = f"--dry-run --only novel_figure1 -p datasets mnist -p seeds 1 --results {tmp_path}/out --merge"
    assert main([*arguments.split(), str(image_study.store.folder), *changes]) == 0
    assert "1 runs would be trained, and 2 reused" in capsys.readouterr().out and not list(tmp_path.glob("out/*/runs"))


def test_a_notebook_with_no_runs_takes_any_setting(tmp_path):
    assert main(["--only", "your_own_data", "-p", "encoder", "x", "--dry-run", "--results", str(tmp_path)]) == 0


def test_what_is_usual_in_a_notebook_ends_no_other(tmp_path, capsys, monkeypatch):
    own_run = "Run(Kind('mine', 1, lambda run, device: sys.exit(3)), 'synthetic', '', 0, {})"
    cells = {  # the cells tagged `parameters` and `runs`, and an ordinary one
        "a_exits_in_parameters": ("sys.exit()", "", ""),
        "b_exits_in_runs": ("", "sys.exit(0)", ""),
        "c_exits_in_training": ("", f"from fewlabel.sweep.run import Kind, Run\nneeds = [{own_run}]", ""),
        "d_exits_later": ("", "", "sys.exit(1)"),
        "e_quits": ("", "", "exit()"),
        "f_is_fine": (
            "%precision 3",
            "!echo hi\nimport beside, os\ndisplay(open('beside.py'))\nos.chdir('..')",
            "6 * 7",
        ),
    }
    (folder := tmp_path / "notebooks").mkdir()
    (folder / "beside.py").touch()
    for name, (first, second, third) in cells.items():
        tagged = {"parameters": f"import sys\nprofile = results = overrides = None\n{first}", "runs": second}
        made = [new_code_cell(code, metadata={"tags": [tag]}) for tag, code in tagged.items()] + [new_code_cell(third)]
        nbformat.write(
            new_notebook(cells=made, metadata={"language_info": {"name": "python"}}), folder / f"{name}.ipynb"
        )
    monkeypatch.chdir(tmp_path)
    assert main(["--results", "out", "--jobs", "1"], folder) == 1
    failed = "".join(re.findall("Failed: (.*)", said := capsys.readouterr().err))
    assert all(name in failed for name in list(cells)[:4]) and not re.search("e_quits|f_is_fine", failed), said
    assert '"42"' in (tmp_path / "out/laptop/pages/f_is_fine.ipynb").read_text()
