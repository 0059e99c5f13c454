"""Another processor, or another matplotlib, draws slightly other pixels. Stored pictures need not change for that."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel.runtime.files import atomic, bytes_digest, digest, write_text

PACKAGE = Path(__file__).parents[1]
DRAWING_CODE = ("cest", "novel", "report", "study", "teaching")


def _pictures(folder: Path) -> dict[Path, bytes]:
    found = [*folder.glob("figures/[!.]*"), *folder.glob("pages/pictures/[!.]*")]
    return {path: path.read_bytes() for path in sorted(found)}


def _stamp(folder: Path, notebooks: list[Path]) -> str:
    code = [path for name in DRAWING_CODE for path in (PACKAGE / name).glob("*.py")]
    inputs = [*code, *notebooks, *folder.glob("runs/*/[!.]*.json")]
    hashes = {
        "inputs": digest(sorted(digest(path.read_text(encoding="utf-8")) for path in inputs)),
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
