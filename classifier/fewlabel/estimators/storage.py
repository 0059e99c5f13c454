"""A saved model: a folder with `model.json` and the safetensors file that it names, and perhaps its encoder."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import lock
from fewlabel.runtime.files import atomic, bytes_digest, check_writable, digest, file_digest, write_text

FORMAT = 3


def check_target(folder: Path) -> None:
    """Refuse to save over anything but an empty folder or an earlier model."""
    if folder.exists() and not (
        folder.is_dir() and (any(folder.glob("weights-*.safetensors")) or not any(folder.iterdir()))
    ):
        raise FewlabelError(f"{folder} exists and is not a fewlabel model. Choose another name for the model.")
    check_writable(folder)


def _is_needed(file: Path) -> bool:
    """Not so a repository's history, or the same weights for another framework."""
    return not file.parts[0].startswith((".", "onnx", "openvino")) and file.suffix not in (".h5", ".msgpack", ".ot")


def encoder_in(folder: Path) -> Path | None:
    """The copy of its encoder that a model holds, if it does."""
    try:
        name = json.loads((folder / "model.json").read_text(encoding="utf-8-sig"))["own_encoder"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return next((each for each in folder.glob("encoder-*") if each.name == name), None)


def write(folder: Path, description: dict[str, Any], tensors: dict[str, Tensor], encoder: Path | None = None) -> None:
    """A new folder appears whole. In an old one, replacing `model.json` is the one step that switches models."""
    weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
    description = {"format": FORMAT, **description, "weights": bytes_digest(weights)}
    name = f"weights-{description['weights']}.safetensors"
    if encoder:
        files = [
            file for file in sorted(encoder.rglob("*")) if file.is_file() and _is_needed(file.relative_to(encoder))
        ]
        description["own_encoder"] = f"encoder-{digest([file_digest(file) for file in files])}"

    def fill(target: Path) -> None:
        if encoder and not (target / description["own_encoder"]).is_dir():
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as parent:
                for file in files:
                    copy = Path(parent, "encoder", file.relative_to(encoder))
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)
                target.mkdir(exist_ok=True)
                Path(parent, "encoder").rename(target / description["own_encoder"])
        with atomic(target / name) as scratch:
            scratch.write_bytes(weights)
            if (target / "model.json").exists():
                shutil.copymode(target / "model.json", scratch)
        write_text(target / "model.json", json.dumps(description | {"checksum": digest(description)}, indent=1) + "\n")

    with lock(digest(str(folder.resolve()))):  # or two saves would delete each other's weights
        check_target(folder)
        if folder.exists():
            earlier = encoder_in(folder)
            fill(folder)
            if earlier and earlier != encoder_in(folder):
                shutil.rmtree(earlier)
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
