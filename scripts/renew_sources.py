"""After a refactoring, lets the stored records stand for the new code: python scripts/renew_sources.py

It trains some tiny runs by the code of the last renewal and by today's. Only if they agree does it renew
results/laptop/sources.json. A run whose kind has a new `version` may differ, since its records are outdated anyway.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fewlabel.errors import FewlabelError, exit_status
from fewlabel.runtime.files import write_text
from fewlabel.sweep.source import HASHES, hashes_of, read_sources

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("lib", "bench", "classifier")


def hashes_in(checkout: Path) -> dict[str, str]:
    return hashes_of(read_sources(checkout / part / "fewlabel" for part in PARTS))


def git(*arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", str(ROOT), *arguments], capture_output=True)
    if done.returncode:
        raise FewlabelError(f"The old code must come from git, which says: {done.stderr.decode().strip()}")
    return done.stdout


def old_checkout(folder: Path, stored: dict[str, str]) -> Path:
    """The code of the commit that last renewed the hashes."""
    commit = git("log", "-1", "--format=%H", "--", str(HASHES)).decode().strip()
    archive = git("archive", commit or "HEAD", *PARTS, "run_all.sh", str(HASHES))
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    files = {name: file for name in stored for part in PARTS if (file := folder / part / "fewlabel" / name).exists()}
    if hashes_of({name: file.read_bytes() for name, file in files.items()}) != stored:
        raise FewlabelError(f"No commit has the code that {HASHES.name} describes. Restore that file with git.")
    return folder


def results_of(checkout: Path, folder: Path) -> dict[str, object]:
    """With an empty cache, so that nothing is recalled from the other code."""
    variables = {"PYTHONPATH": os.pathsep.join(str(checkout / part) for part in PARTS), "FEWLABEL_DEVICE": "cpu"}
    variables["FEWLABEL_CACHE"] = str(folder)
    folder.mkdir()
    command = [sys.executable, str(ROOT / "scripts/tiny_runs.py"), str(folder / "found.json")]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise FewlabelError(f"The tiny runs fail with the code in {checkout}:\n{done.stderr[-1500:]}")
    return json.loads((folder / "found.json").read_text(encoding="utf-8"), parse_float=six_digits, parse_constant=str)


def six_digits(number: str) -> str:
    """As many as a record keeps."""
    return f"{float(number):.6g}"


def check_agreement(old: dict[str, object], new: dict[str, object]) -> int:
    """Returns how many runs were compared."""
    if differing := sorted(name for name in old.keys() & new.keys() if old[name] != new[name]):
        raise FewlabelError(
            f"These runs give other results now: {'; '.join(differing)}. The hashes stay as they are. If you meant "
            "that, raise the `version` of their kind, run this again, and train their records again."
        )
    return len(old.keys() & new.keys())


def main() -> None:
    stored, now = json.loads(HASHES.read_text(encoding="utf-8")), hashes_in(ROOT)
    if not (changed := sorted(name for name in stored | now if stored.get(name) != now.get(name))):
        return print("The code is that of the stored records.")
    print(f"Changed: {', '.join(changed)}. Training tiny runs by the old code and by the new.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        old = results_of(old_checkout(Path(scratch, "code"), stored), Path(scratch, "old"))
        new = results_of(ROOT, Path(scratch, "new"))
    agreed = check_agreement(old, new)
    write_text(HASHES, json.dumps(now, indent=1) + "\n")
    print(f"{agreed} runs agree, and {len(new) - agreed} have new keys. Commit {HASHES.name} together with the code.")


if __name__ == "__main__":
    sys.exit(exit_status(main))
