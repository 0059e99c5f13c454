"""Run records on disk: one JSON file a run, its arrays beside it, and a manifest of the data's fingerprints."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabel.data import sources
from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache import Arrays, lock, read_arrays, write_arrays
from fewlabel.runtime.files import cache_dir, digest, write_text
from fewlabel.sweep.run import Run

FORMAT = 1
Record = dict[str, Any]


class Store:
    """The records of one profile. They are written under `folder`, and those that it lacks are read from `also`."""

    def __init__(self, folder: Path, also: Path | None = None) -> None:
        self.folder, self.also = folder, also

    def path(self, run: Run) -> Path:
        return self.folder / "runs" / run.dataset / f"{run.kind}-seed{run.seed}-{run.key}.json"

    def _found(self, run: Run) -> Path:
        own = self.path(run)
        return own if own.exists() or self.also is None else Store(self.also).path(run)

    def write(self, run: Run, record: Record, arrays: Arrays) -> None:
        """The arrays go first, so a record that exists is whole."""
        if arrays:
            write_arrays(self.path(run).with_suffix(".npz"), arrays)
        record = {"format": FORMAT, "key": run.key, **record, "arrays": sorted(arrays)}
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in {**record, "checksum": digest(record)}.items())
        write_text(self.path(run), "{\n" + ",\n".join(lines) + "\n}\n")

    def read(self, run: Run) -> Record | None:
        """The run's record, or None if it has none. A damaged one counts as none, with a warning."""
        path = self._found(run)
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            checksum = record.pop("checksum")
            if checksum != digest(record) or record["key"] != run.key:
                raise ValueError("wrong checksum")
            if record["arrays"]:
                self.arrays(run)
        except (ValueError, KeyError, TypeError, AttributeError):
            warnings.warn(f"The record {path} is damaged; its run will be trained again.", stacklevel=2)
            return None
        if record["format"] > FORMAT:
            raise FewlabelError(f"{path} was written by a newer fewlabel. Upgrade, or use another results folder.")
        return record

    def arrays(self, run: Run) -> Arrays:
        return read_arrays(self._found(run).with_suffix(".npz"))

    def bind_to_records(self, runs: list[Run]) -> list[Run] | None:
        """The runs of one data set under the newest fingerprint that has a good record for each, if there is one."""
        stores = [self] if self.also is None else [self, Store(self.also)]
        for known in (each for store in stores for each in store._manifest().get(runs[0].dataset, [])):
            bound = [replace(run, fingerprint=known) for run in runs]
            if all(self.read(run) for run in bound):
                return bound
        return None

    def bind_to_data(self, runs: list[Run]) -> list[Run]:
        """The runs of one data set under the fingerprint of its data, which is noted in the manifest."""
        name = runs[0].dataset
        fingerprint = sources.fingerprint(name)
        with lock(cache_dir() / "locks" / digest(str(self.folder.resolve()))):
            manifest = self._manifest()
            if fingerprint not in manifest.get(name, []):
                manifest[name] = [fingerprint, *manifest.get(name, [])]
                write_text(self.folder / "manifest.json", json.dumps(manifest, indent=1, sort_keys=True) + "\n")
        return [replace(run, fingerprint=fingerprint) for run in runs]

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
        for file in sorted(self.folder.glob("runs/*/[!.]*.json")):
            try:
                record = json.loads(file.read_text(encoding="utf-8"))
                if record["fingerprint"] not in found.setdefault(record["dataset"], []):
                    found[record["dataset"]].append(record["fingerprint"])
            except (ValueError, KeyError, TypeError):
                continue  # `read` warns of it when it is asked for
        if found:
            write_text(path, json.dumps(found, indent=1, sort_keys=True) + "\n")
        return found
