"""Finding the notebooks, and asking each which runs it needs."""

import json
import linecache
import re
import sys
from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

from fewlabel.errors import FewlabelError, check_choice
from fewlabel.sweep.run import Run

MAGIC = re.compile(r"^([ \t]*)[%!](?![= ]).*$", re.MULTILINE)


def _has(cell: dict[str, Any], tag: str) -> bool:
    return tag in cell["metadata"].get("tags", [])


def _compiled(source: str, name: str) -> CodeType:
    try:
        return compile(source, name, "exec")
    except SyntaxError:
        return compile(MAGIC.sub(r"\1pass", source), name, "exec")


@dataclass(frozen=True)
class Notebook:
    """Its cell tagged `parameters` holds its defaults, and its cell tagged `runs` sets `needs`, a list of runs."""

    path: Path
    suffix: str = ""  # of its page, if it is drawn once for each value of a sweep

    @property
    def name(self) -> str:
        return self.path.stem + self.suffix

    @cached_property
    def _cells(self) -> list[dict[str, Any]]:
        try:
            return json.loads(self.path.read_text(encoding="utf-8"))["cells"]
        except (ValueError, KeyError, TypeError) as error:
            raise FewlabelError(f"{self.path} is damaged. Restore it with git, or copy it again.") from error

    def has_tag(self, tag: str) -> bool:
        return any(_has(cell, tag) for cell in self._cells)

    def _run_cells(self, tag: str, names: dict[str, Any]) -> dict[str, Any]:
        """As a kernel would, in the notebook's folder. Magics and shell commands wait until the page is drawn."""
        folder = str(self.path.parent.resolve())
        sources = {place: "".join(cell["source"]) for place, cell in enumerate(self._cells, 1) if _has(cell, tag)}
        if folder not in sys.path:
            sys.path.append(folder)
        with chdir(folder):
            for place, source in sources.items():
                name = f"{self.path}, cell {place}"
                linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # for `inspect`
                try:
                    exec(_compiled(source, name), names)
                except SystemExit as error:
                    raise RuntimeError(f"cell {place} called exit({error.code!r})") from error
        return {name: value for name, value in names.items() if name != "__builtins__"}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return self._run_cells("parameters", {})

    def needs(self, parameters: dict[str, Any]) -> list[Run]:
        """The runs that it will ask for, so that one sweep can train those of all notebooks."""
        return self._run_cells("runs", self.defaults | parameters | {"__name__": "__main__", "display": print}).get(
            "needs", []
        )


def find(folder: Path, only: list[str]) -> list[Notebook]:
    """All notebooks, or those that `only` names by their folder, their name, or whole words of their name.

    The assignment is left out, since its page would show the solutions.
    """
    paths = sorted(folder.rglob("*.ipynb"))
    found = [Notebook(path) for path in paths if path.parent.name not in (".ipynb_checkpoints", "assignment")]
    if not found:
        raise FewlabelError(f"There are no notebooks in {folder}. To copy ours there, use `fewlabel notebooks`.")

    def matches(word: str) -> list[Notebook]:
        word = Path(word).stem
        exact = [each for each in found if word in (each.name, each.path.parent.name)]
        if not (chosen := exact or [each for each in found if f"_{word}_" in f"_{each.name}_"]):
            check_choice("notebook", word, [each.name for each in found])
        return chosen

    wanted = {each for word in only for each in matches(word)}
    return [each for each in found if each in wanted or not only]
