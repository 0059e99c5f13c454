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


def _stamp(folder: Path, notebooks: list[Path], pictures: dict[Path, bytes]) -> dict[str, str]:
    code = [path for name in DRAWING_CODE for path in (PACKAGE / name).glob("*.py")]
    inputs = [*code, *notebooks, *folder.glob("runs/*/[!.]*.json")]
    return {
        "inputs": digest(sorted(digest(path.read_text(encoding="utf-8")) for path in inputs)),
        "pictures": digest({path.name: bytes_digest(content) for path, content in pictures.items()}),
    }


def is_current(folder: Path, notebooks: list[Path]) -> bool:
    """Whether the pictures in `folder` were drawn from these very notebooks, code and records."""
    note = folder / "drawn.json"
    return note.exists() and note.read_text(encoding="utf-8") == json.dumps(
        _stamp(folder, notebooks, _pictures(folder))
    )


@contextmanager
def kept_if_current(folder: Path, notebooks: list[Path], all_drawn: bool) -> Iterator[None]:
    """After the block, put the pictures back if they were current.

    If they were not, and the block has `all_drawn` anew, note what from, in `drawn.json`.
    """
    before, current = _pictures(folder), is_current(folder, notebooks)
    yield
    if current:
        for path, content in before.items():
            with atomic(path) as scratch:
                scratch.write_bytes(content)
    elif all_drawn:
        write_text(folder / "drawn.json", json.dumps(_stamp(folder, notebooks, _pictures(folder))))
