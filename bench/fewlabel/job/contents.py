"""What a job says about itself: its runs in stages, and the models that it carries."""

import pickle
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.settings import Flat
from fewlabel.sweep.by_value import pickled
from fewlabel.sweep.run import Run

RUNS = "runs.pickle"
PYTHON = "{}.{}".format(*sys.version_info)


@dataclass
class Stage:
    """Runs on one data set, which are finished before the next stage begins."""

    title: str
    runs: list[Run]
    only_if: Flat = field(default_factory=dict)  # the values that the job's trials must have chosen


@dataclass
class Model:
    folder: str  # in the job
    prefix: str  # what it puts before a text. Away from the Hub, its name no longer says so
    revision: str  # of the original
    is_halved: bool  # its weights were rounded to float16


@dataclass
class Job:
    profile: str  # which names the folder of its records
    stages: list[Stage]
    trials: list[Run] = field(default_factory=list)
    models: dict[str, Model] = field(default_factory=dict)  # by their names at home
    jobs: int | None = None

    @property
    def runs(self) -> list[Run]:
        return list({run.key: run for stage in self.stages for run in stage.runs}.values())

    def localised(self, run: Run) -> Run:
        """The run with the job's copies of its models. That changes its key, but not its result."""
        copies = {setting: self.models[name].folder for setting, name in run.models.items() if name in self.models}
        if "encoder" in copies and run.settings.get("prefix") == "auto":
            copies["prefix"] = self.models[run.settings["encoder"]].prefix
        return replace(run, settings=run.settings | copies)

    def save(self, folder: Path) -> None:
        """A reader's own code is stored as bytecode, so such a job names the Python that can load it."""
        has_own_code = any(run.functions or not run.code.train.__module__.startswith("fewlabel.") for run in self.runs)
        (folder / RUNS).write_bytes(pickle.dumps((PYTHON if has_own_code else None, pickled(self))))

    @staticmethod
    def load(folder: Path) -> "Job":
        python, content = pickle.loads((folder / RUNS).read_bytes())
        if python not in (None, PYTHON):
            raise FewlabelError(
                f"This job holds functions of your own, which were packed by Python {python}. Run it with that "
                f"version, or pack it again with Python {PYTHON}."
            )
        return pickle.loads(content)
