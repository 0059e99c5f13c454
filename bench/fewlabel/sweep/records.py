"""Run records on disk: one JSON file a run, its arrays beside it, and a manifest of the data's fingerprints."""

import json
import os
import shutil
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabel.data import sources
from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import Arrays, lock, read_arrays, write_arrays
from fewlabel.runtime.files import atomic, digest, write_text
from fewlabel.sweep.run import Run

FORMAT = 1
RECORDS = "runs/*/[!.]*.json"  # in a profile's folder
AGAIN = "trained-again.txt"  # there too: the keys whose records replace older ones in a merge
Record = dict[str, Any]


def _read(path: Path, quietly: bool = False) -> Record | None:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        if record.pop("checksum") != digest(record) or not path.stem.endswith(record["key"]):
            raise ValueError("wrong checksum")
        if record["arrays"]:
            read_arrays(path.with_suffix(".npz"))
    except (ValueError, KeyError, TypeError, AttributeError):
        if not quietly:
            warnings.warn(f"The record {path} is damaged; its run will be trained again.", stacklevel=3)
        return None
    if record["format"] > FORMAT:
        raise FewlabelError(f"{path} was written by a newer fewlabel. Upgrade, or use another results folder.")
    return record


@contextmanager
def records_in(results: Path, profile: str) -> Iterator[list[Path]]:
    """The folders of records in a profile's folder, in the one above it, in a job, or in a job's ZIP file.

    Those of `smoke` serve that profile alone, and all others serve every other profile.
    """
    with tempfile.TemporaryDirectory() as unpacked:
        if (archive := results / "results.zip" if results.is_dir() else results).is_file():
            try:
                with zipfile.ZipFile(archive) as packed:
                    packed.extractall(unpacked)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise FewlabelError(f"{archive} is damaged, or is no ZIP file. Copy it from the job again.") from error
        below = [*Path(unpacked).glob("*"), *results.glob("results/*"), *results.glob("*")]
        found = [folder for folder in (results, *sorted(below)) if any(folder.glob(RECORDS))]
        if not found:
            raise FewlabelError(f"There are no run records in {results}. Give a results folder, or a job.")
        is_unnamed = {results} if results.name != "smoke" else set()  # a copy may have any name
        if not (
            usable := [each for each in found if each in is_unnamed or (each.name == "smoke") == (profile == "smoke")]
        ):
            raise FewlabelError(f"The records in {results} are those of --profile {found[0].name}. Pass that too.")
        yield usable


class Store:
    """The records of one profile. They are written under `folder`, and those that it lacks are read from `also`."""

    def __init__(self, folder: Path, *also: Path) -> None:
        self.folder, self.also = folder, also

    def _stores(self) -> list["Store"]:
        folders = {os.path.abspath(each): each for each in (self.folder, *self.also) if each.is_dir()}
        return [Store(each) for each in folders.values()]

    def path(self, run: Run) -> Path:
        return self.folder / "runs" / run.dataset / f"{run.kind}-seed{run.seed}-{run.key}.json"

    def _found(self, run: Run) -> Path:
        return next((path for store in self._stores() if (path := store.path(run)).exists()), self.path(run))

    def write(self, run: Run, record: Record, arrays: Arrays) -> None:
        """The arrays go first, so a record that exists is whole."""
        if arrays:
            write_arrays(self.path(run).with_suffix(".npz"), arrays, compressed=True)
        record = {"format": FORMAT, "key": run.key, **record, "arrays": sorted(arrays)}
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in {**record, "checksum": digest(record)}.items())
        write_text(self.path(run), "{\n" + ",\n".join(lines) + "\n}\n")

    def read(self, run: Run) -> Record | None:
        """The run's record, or None if it has none. A damaged one counts as none, with a warning."""
        path = self._found(run)
        return _read(path) if path.exists() else None

    def arrays(self, dataset: str, key: str) -> Arrays:
        """Of the record with this key."""
        return read_arrays(
            next(path for each in self._stores() for path in each.folder.glob(f"runs/{dataset}/*-{key}.npz"))
        )

    def everything(self, dataset: str, kind: str) -> list[Record]:
        """All good records of a kind on a data set."""
        paths = (path for store in self._stores() for path in store.folder.glob(f"runs/{dataset}/{kind}-seed*.json"))
        return [record for path in paths if (record := _read(path, quietly=True))]

    def _fingerprints(self, dataset: str) -> list[str]:
        return [known for store in self._stores() for known in store._manifest().get(dataset, [])]

    def has_for_other_data(self, run: Run) -> bool:
        """Whether this run has a record from another copy of its data set."""
        others = set(self._fingerprints(run.dataset)) - {run.fingerprint}
        return any(self._found(replace(run, fingerprint=known)).exists() for known in others)

    def bind_to_records(self, runs: list[Run]) -> list[Run] | None:
        """The runs of one data set under the newest fingerprint that has a good record for each, if there is one."""
        for known in self._fingerprints(runs[0].dataset):
            bound = [replace(run, fingerprint=known) for run in runs]
            if all(self.read(run) for run in bound):
                return bound
        return None

    def stored(self, runs: list[Run]) -> list[tuple[Run, Record]]:
        """Those of the runs that have a record, with it. Each data set's are from the copy of it that has most."""
        found: list[tuple[Run, Record]] = []
        for dataset in dict.fromkeys(run.dataset for run in runs):
            by_copy: list[list[tuple[Run, Record]]] = [[]]
            for known in dict.fromkeys(self._fingerprints(dataset)):
                bound = (replace(run, fingerprint=known) for run in runs if run.dataset == dataset)
                by_copy.append([(run, record) for run in bound if (record := self.read(run))])
            found.extend(sorted(by_copy, key=len, reverse=True)[0])
        return found

    def bind_to_data(self, runs: list[Run]) -> list[Run]:
        """The runs of one data set under the fingerprint of its data, which is noted in the manifest."""
        fingerprint = sources.fingerprint(runs[0].dataset, runs[0].whole)
        self._note(runs[0].dataset, fingerprint)
        return [replace(run, fingerprint=fingerprint) for run in runs]

    def merge(self, results: Path) -> int:
        """Copy the good records that this store lacks, from all that `records_in` finds. Returns how many."""
        copied = 0
        with records_in(results, self.folder.name) as folders:
            for folder in folders:
                again = (folder / AGAIN).read_text(encoding="utf-8").split() if (folder / AGAIN).exists() else []
                for path in sorted(folder.glob(RECORDS)):
                    target = self.folder / path.relative_to(folder)
                    own = _read(target, quietly=True) if target.exists() else None
                    if (not own or own["key"] in again) and (record := _read(path)) and record != own:
                        self._copy(record, path, target)
                        copied += 1
        return copied

    def _copy(self, record: Record, path: Path, target: Path) -> None:
        self._note(record["dataset"], record["fingerprint"], newest=False)
        for suffix in (".npz", ".json") if record["arrays"] else (".json",):
            with atomic(target.with_suffix(suffix)) as scratch:
                shutil.copyfile(path.with_suffix(suffix), scratch)

    def _note(self, dataset: str, fingerprint: str, newest: bool = True) -> None:
        with lock(digest(str(self.folder.resolve()))):
            manifest = self._manifest()
            if fingerprint not in (known := manifest.setdefault(dataset, [])):
                known.insert(0 if newest else len(known), fingerprint)
                write_text(self.folder / "manifest.json", json.dumps(manifest, indent=1, sort_keys=True) + "\n")

    def _manifest(self) -> dict[str, list[str]]:
        """Each data set's fingerprints, newest first. A lost or damaged manifest is read off the records."""
        path = self.folder / "manifest.json"
        try:
            return {name: list(known) for name, known in json.loads(path.read_text(encoding="utf-8")).items()}
        except FileNotFoundError:
            pass
        except (ValueError, AttributeError, TypeError):
            warnings.warn(f"{path} is damaged; making it again from the records.", stacklevel=2)
        found: dict[str, list[str]] = {}
        for file in sorted(self.folder.glob(RECORDS)):
            record = _read(file, quietly=True)
            if record and record["fingerprint"] not in found.setdefault(record["dataset"], []):
                found[record["dataset"]].append(record["fingerprint"])
        if found:
            write_text(path, json.dumps(found, indent=1, sort_keys=True) + "\n")
        return found
