"""Another processor, or another matplotlib, draws slightly other pixels. Stored pictures need not change for that."""

import ast
import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewlabel import cest, report
from fewlabel.runtime.files import atomic, bytes_digest, digest, write_text

PACKAGES = [Path(module.__file__ or "").parents[1] for module in (cest, report)]  # the papers, and the bench
DRAWING = "cest novel uda runtime runs report study teaching sweep".split()  # those of their folders that a page runs


def _pictures(folder: Path) -> dict[Path, bytes]:
    found = [*folder.glob("figures/[!.]*"), *folder.glob("pages/pictures/[!.]*")]
    return {path: path.read_bytes() for path in sorted(found)}


def _what_acts(path: Path) -> str:
    """A file's content, without comments, layout or a notebook's prose."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")
    if path.suffix == ".toml":
        return repr(tomllib.loads(text))
    if path.suffix in (".py", ".ipynb"):
        with suppress(SyntaxError):  # a reader's cell may use IPython's magics
            return ast.unparse(ast.parse(text))
    return text


def _stamp(folder: Path, notebooks: list[Path]) -> str:
    files = (path for package in PACKAGES for name in DRAWING for path in (package / name).rglob("*"))
    code = {path for path in files if path.suffix in (".py", ".toml", ".csv")}
    inputs = [*code, *notebooks, *folder.glob("runs/*/[!.]*.json")]
    hashes = {
        "inputs": digest(sorted(digest(_what_acts(path)) for path in inputs)),
        "pictures": digest({path.name: bytes_digest(content) for path, content in _pictures(folder).items()}),
    }
    return json.dumps(hashes) + "\n"


def note_as_current(folder: Path, notebooks: list[Path]) -> None:
    """Note that all pictures in `folder` have been drawn from today's notebooks, code and records."""
    write_text(folder / "drawn.json", _stamp(folder, notebooks))


def is_current(folder: Path, notebooks: list[Path]) -> bool:
    note = folder / "drawn.json"
    return note.exists() and note.read_text(encoding="utf-8") == _stamp(folder, notebooks)


@contextmanager
def kept_if_current(folder: Path, notebooks: list[Path]) -> Iterator[None]:
    """After the block, put the pictures back if they were current before it."""
    kept = _pictures(folder) if is_current(folder, notebooks) else {}
    try:
        yield
    finally:
        for path, content in kept.items():
            with atomic(path) as scratch:
                scratch.write_bytes(content)
