"""Finding the notebooks, and asking each which runs it needs."""

import json
import linecache
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fewlabel.errors import FewlabelError, check_choice
from fewlabel.sweep.run import Run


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
        return any(tag in cell["metadata"].get("tags", []) for cell in self._cells)

    def _run_cells(self, tag: str, names: dict[str, Any]) -> dict[str, Any]:
        for place, cell in enumerate(self._cells):
            if tag in cell["metadata"].get("tags", []):
                source, name = "".join(cell["source"]), f"{self.path}, cell {place + 1}"
                linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name  # for `inspect`
                exec(compile(source, name, "exec"), names)
        return {name: value for name, value in names.items() if name != "__builtins__"}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return self._run_cells("parameters", {})

    def needs(self, parameters: dict[str, Any]) -> list[Run]:
        """The runs that it will ask for, so that one sweep can train those of all notebooks."""
        return self._run_cells("runs", self.defaults | parameters | {"__name__": "__main__"}).get("needs", [])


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
