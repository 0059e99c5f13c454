"""A saved model: a folder with `model.json` and the safetensors file that it names, and perhaps its encoder.

The folder gets handed over. So the hashes of the labelled texts, by which a guess at one could be confirmed, lie beside
it, in a file that only its owner can read.
"""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import lock
from fewlabel.runtime.files import atomic, bytes_digest, check_writable, digest, file_digest, write_text
from fewlabel.userfiles.written import replacing

FORMAT = 7
WEIGHTS, HASHES = f"weights-{'[0-9a-f]' * 16}.safetensors", "hashes.json"


def beside(folder: Path, ending: str) -> Path:
    return folder.resolve().with_name(f"{folder.resolve().name}.{ending}")


def check_target(folder: Path, force: bool = True) -> None:
    """Refuse to save over anything but an empty folder or a model. Without `force`, that must be as it was saved."""
    if folder.exists() and not (folder.is_dir() and (any(folder.glob(WEIGHTS)) or not any(folder.iterdir()))):
        raise FewlabelError(f"{folder} exists and is not a fewlabel model. Choose another name for the model.")
    if not force and (folder / "model.json").exists():
        read(folder)
    check_writable(folder)


def _files_of(encoder: Path) -> list[Path]:
    """Without a repository's history, or the same weights for another framework."""
    files = [file for file in sorted(encoder.rglob("*")) if file.is_file()]
    files = [file for file in files if not file.relative_to(encoder).parts[0].startswith((".", "onnx", "openvino"))]
    return [file for file in files if file.suffix not in (".h5", ".msgpack", ".ot")]


def _name_of(encoder: Path) -> str:
    return f"encoder-{digest([file_digest(file) for file in _files_of(encoder)])}"


def encoder_in(folder: Path) -> Path | None:
    """The copy of its encoder that a model holds, if it does."""
    try:
        name = json.loads((folder / "model.json").read_text(encoding="utf-8-sig"))["own_encoder"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return next((each for each in folder.glob("encoder-*") if each.name == name), None)


def write(
    folder: Path,
    description: dict[str, Any],
    tensors: dict[str, Tensor],
    encoder: Path | None = None,
    hashes: frozenset[str] | None = None,
) -> None:
    """A new folder appears whole. In an old one, replacing `model.json` is the one step that switches models."""
    weights = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
    description = {"format": FORMAT, **description, "weights": bytes_digest(weights)}
    name = f"weights-{description['weights']}.safetensors"
    if encoder:
        description["own_encoder"] = _name_of(encoder)

    def fill(target: Path) -> None:
        if encoder and not (target / description["own_encoder"]).is_dir():
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as parent:
                for file in _files_of(encoder):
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
            if earlier and earlier != encoder_in(folder) and earlier.name == _name_of(earlier):  # nobody changed it
                shutil.rmtree(earlier)
            for old in set(folder.glob(WEIGHTS)) - {folder / name}:
                old.unlink()
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as parent:
                fill(Path(parent, "model"))
                Path(parent, "model").rename(folder)
        if hashes is not None:  # the model is whole without them, and says what it then cannot do
            with suppress(OSError), replacing(beside(folder, HASHES), force=True, private=True) as scratch:
                scratch.write_text(json.dumps({description["weights"]: sorted(hashes)}))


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
            with suppress(OSError, ValueError, KeyError, TypeError):  # they stayed behind, or are another model's
                hashes = json.loads(beside(folder, HASHES).read_bytes())
                description["facts"]["labelled"] = hashes[description["weights"]]
            return description, load(weights)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FewlabelError(
            f"The model in {folder} is damaged ({first_line(error)}). Restore it, or fit again with --force."
        ) from error
    raise FewlabelError(f"The model in {folder} was saved by a newer fewlabel. Upgrade to read it.")
