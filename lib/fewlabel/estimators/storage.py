"""A saved model: a folder with `model.json` and the safetensors file that it names."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import lock
from fewlabel.runtime.files import atomic, bytes_digest, cache_dir, check_writable, digest, write_text

FORMAT = 1


def check_target(folder: Path) -> None:
    """Refuse to save over anything but an empty folder or an earlier model."""
    if folder.exists() and not (
        folder.is_dir() and (any(folder.glob("weights-*.safetensors")) or not any(folder.iterdir()))
    ):
        raise FewlabelError(f"{folder} exists and is not a fewlabel model. Choose another name for the model.")
    check_writable(folder)


def write(folder: Path, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """A new folder appears whole. In an old one, replacing `model.json` is the one step that switches models."""
    weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
    description = {"format": FORMAT, **description, "weights": bytes_digest(weights)}
    name = f"weights-{description['weights']}.safetensors"

    def fill(target: Path) -> None:
        with atomic(target / name) as scratch:
            scratch.write_bytes(weights)
            if (target / "model.json").exists():
                shutil.copymode(target / "model.json", scratch)
        write_text(target / "model.json", json.dumps(description | {"checksum": digest(description)}, indent=1) + "\n")

    with lock(cache_dir() / "locks" / digest(str(folder.resolve()))):  # or two saves would delete each other's weights
        check_target(folder)
        if folder.exists():
            fill(folder)
            for old in set(folder.glob("weights-*.safetensors")) - {folder / name}:
                old.unlink()
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as parent:
                fill(Path(parent, "model"))
                Path(parent, "model").rename(folder)


def read(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not (folder / "model.json").is_file():
        raise FewlabelError(f"{folder} is not a fewlabel model: it has no model.json. Give the folder that fit wrote.")
    try:
        description = json.loads((folder / "model.json").read_text(encoding="utf-8-sig"))
        if description["format"] <= FORMAT:
            if description.pop("checksum") != digest(description):
                raise ValueError("model.json was changed")
            weights = (folder / f"weights-{Path(description['weights']).name}.safetensors").read_bytes()
            if bytes_digest(weights) != description["weights"]:
                raise ValueError("its weights were changed")
            return description, load(weights)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FewlabelError(
            f"The model in {folder} is damaged ({first_line(error)}). Restore it, or fit again."
        ) from error
    raise FewlabelError(f"The model in {folder} was saved by a newer fewlabel. Upgrade to read it.")
