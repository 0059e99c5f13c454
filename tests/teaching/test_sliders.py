"""Sliders in a real JupyterLab, on this machine."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

TOY = """
from fewlabel.report.style import panels
from fewlabel.teaching.show import play

def line(slope):
    figure, (axis,) = panels()
    axis.plot([0, slope])
    axis.set_ylim(0, 5)
    print(slope, file=open("drawn.txt", "a"), flush=True)
    return figure

play(line, slope=(1, 0, 5))
"""
PATIENCE = 180  # seconds


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook with one toy."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(new_notebook(cells=[new_code_cell(TOY)], metadata=kernel), tmp_path / "toy.ipynb")
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--expose-app-in-browser", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path / "jupyter"))
    server = psutil.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(tmp_path.glob("jupyter/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        found = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
        yield f"{found['url']}lab/tree/toy.ipynb?token={found['token']}"
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait(PATIENCE)


def test_a_slider_redraws_its_plot_before_and_after_a_reload_and_the_picture_outlives_the_kernel(
    browser, lab, tmp_path
):
    tab = browser.new_page()
    tab.set_default_timeout(1000 * PATIENCE)
    still = tab.locator(".jp-RenderedImage img")

    def move_the_slider():
        before = tab.locator("img.widget-image").get_attribute("src")
        tab.locator(".noUi-handle").press("ArrowRight")
        tab.wait_for_function("old => document.querySelector('img.widget-image').src != old", arg=before)
        still.wait_for(state="hidden")
        assert tab.locator("img.widget-image").is_visible()

    tab.goto(lab)
    tab.get_by_text("| Idle").wait_for()
    tab.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    move_the_slider()
    tab.evaluate("jupyterapp.commands.execute('docmanager:save')")
    tab.reload()
    move_the_slider()
    assert (tmp_path / "drawn.txt").read_text().split() == ["1", "2", "3"]
    tab.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    tab.reload()
    (error := tab.get_by_text("Error displaying widget")).wait_for(state="attached")
    assert still.is_visible() and not error.is_visible()
