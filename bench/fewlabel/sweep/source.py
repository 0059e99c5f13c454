"""Whether an algorithm's code is still that which made the stored records.

`sources.json`, beside those records, has a hash of each file that can change a score. A run of edited code has a key of
its own, so no stored score can stand for it.
"""

import ast
import json
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

import fewlabel
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import digest
from fewlabel.study.places import COMMITTED

HASHES = COMMITTED / "sources.json"
# By all kinds of run.
SHARED = ("data/splits.py", "runtime/batching.py", "runtime/cpu.py", "runtime/gpu.py", "training/descent.py")
FOLDERS = ("cest", "uda", "novel", "later", "training", "encoders", "runs", "refine", "estimators")
WATCHED = (*(f"{folder}/*.py" for folder in FOLDERS), *SHARED, "interface/flat.py", "runtime/sequences.py")


def read_sources(packages: Iterable[str | Path]) -> dict[str, bytes]:
    """The watched files of the folders that make up the package, by their paths in it."""
    found = ((file, folder) for folder in packages for pattern in WATCHED for file in Path(folder).glob(pattern))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file, folder in sorted(found)}


def _meaning(node: Any) -> Any:
    """A syntax tree without its docstrings, and without the empty fields in which versions of Python differ."""
    if isinstance(node, list):
        return [_meaning(each) for each in node if not _says_nothing(each)]
    if not isinstance(node, ast.AST):
        return repr(node)
    parts = {name: _meaning(each) for name, each in ast.iter_fields(node) if each is not None}
    return [type(node).__name__, {name: each for name, each in parts.items() if each != []}]


def _says_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def source_hash(source: bytes) -> str:
    """Comments, docstrings, layout and line endings do not count."""
    try:
        return digest(_meaning(ast.parse(source)))
    except (SyntaxError, ValueError):
        return digest(source.hex())


def hashes_of(sources: dict[str, bytes]) -> dict[str, str]:
    return {name: source_hash(source) for name, source in sorted(sources.items())}


_loaded = read_sources(fewlabel.__path__)  # as this process imports them


@cache
def edits() -> dict[str, str]:
    """Each file that differs from the one behind the stored records, with its hash. A deleted one has none."""
    try:
        stored = json.loads(HASHES.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise FewlabelError(
            f"{HASHES} is missing or damaged. Restore it with git, or install fewlabel again."
        ) from error
    now = hashes_of(_loaded)
    return {name: now.get(name, "") for name in sorted(stored | now) if stored.get(name) != now.get(name)}


def edits_among(patterns: Iterable[str]) -> dict[str, str]:
    """A pattern that starts with "!" takes files away again."""

    def matches(name: str, sign: str) -> bool:
        return any(fnmatch(sign + name, pattern) for pattern in patterns)

    return {name: each for name, each in edits().items() if matches(name, "") and not matches(name, "!")}


def check_loaded() -> None:
    """A kernel and its workers keep the code that they imported, so after an edit they would train by the old code."""
    now = read_sources(fewlabel.__path__)
    for name in sorted(name for name in now | _loaded if now.get(name) != _loaded.get(name)):
        if source_hash(now.get(name, b"")) != source_hash(_loaded.get(name, b"")):
            raise FewlabelError(f"fewlabel/{name} has changed since Python loaded it. Restart the kernel, or Python.")
