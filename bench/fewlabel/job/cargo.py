"""Copying what a job needs into its folder: data sets, models, fewlabel itself, and packages."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors import safe_open
from safetensors.torch import save_file

import fewlabel
from fewlabel.data import images, sources, text
from fewlabel.data.catalogue import GENERATED, SOURCES, own_folder
from fewlabel.data.samples import SAMPLE
from fewlabel.encoders.settings import folder_revision
from fewlabel.encoders.stated import stated
from fewlabel.errors import FewlabelError, first_line
from fewlabel.job.contents import Model
from fewlabel.runtime.files import digest
from fewlabel.sweep.source import HASHES

# Training needs these, and a machine that was set up for PyTorch and transformers often lacks them.
USUAL_WHEELS = ("pydantic", "platformdirs", "cloudpickle", "psutil")
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64", "manylinux2010_x86_64")
MODEL_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
OTHER_FORMATS = ("onnx", "openvino", "coreml")


def copy_data(name: str, whole: bool, job: Path) -> None:
    """The set as the runs read it, and not the files that it came in, which may hold much more."""
    for each in SOURCES[name].parts or (name,):
        source = SOURCES[each]
        folder = job / "data" / (source.folder or each)
        if source.own:
            shutil.copytree(own_folder(each), job / "cache/own" / each, dirs_exist_ok=True)
        elif sources.is_text(each):
            text.write(sources.load(each, whole), folder / SAMPLE if sources.is_our_sample(each, whole) else folder)
        elif each != GENERATED:
            images.write(sources.load(each), folder)


def _model_folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    try:
        others = [f"{each}/*" for each in OTHER_FORMATS]
        folder = Path(snapshot_download(name, allow_patterns=list(MODEL_FILES), ignore_patterns=others))
        if not any(folder.glob("*.safetensors")):
            snapshot_download(name, allow_patterns="*pytorch_model*.bin", ignore_patterns=others)
        return folder
    except (OSError, ValueError) as error:
        raise FewlabelError(
            f"Cannot get the model {name!r} ({first_line(error)}). Check its name, and your connection to the Hub."
        ) from error


def _halve(weights: Path, target: Path) -> None:
    """In float16. A tensor with a value beyond that range stays as it is."""
    with safe_open(weights, "pt") as stored:
        tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (it is no dict)
        for name, tensor in tensors.items():
            if tensor.dtype == torch.float32 and tensor.half().isfinite().all():
                tensors[name] = tensor.half()
        save_file(tensors, target, stored.metadata())


def copy_model(name: str, job: Path) -> Model:
    source, folder = _model_folder(name), Path("models", digest(name))
    is_halved = any(source.glob("*.safetensors"))
    for file in (file for pattern in (*MODEL_FILES, *["*.bin"] * (not is_halved)) for file in source.rglob(pattern)):
        if file.relative_to(source).parts[0] not in OTHER_FORMATS:
            (target := job / folder / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            (_halve if file.suffix == ".safetensors" else shutil.copyfile)(file, target)
    return Model(folder.as_posix(), stated(name, "bert").prefix, folder_revision(name) or source.name, is_halved)


def copy_code(job: Path) -> None:
    """The three folders of a checkout become one."""
    for folder in fewlabel.__path__:
        unneeded = shutil.ignore_patterns("__pycache__", "theme")
        shutil.copytree(folder, job / "code/fewlabel", ignore=unneeded, dirs_exist_ok=True)
    (hashes := job / "code/fewlabel_files/results/laptop" / HASHES.name).parent.mkdir(parents=True)  # as in a wheel
    shutil.copyfile(HASHES, hashes)
    shutil.copyfile(Path(__file__).with_name("start.py"), job / "work.py")
    shutil.copyfile(Path(__file__).with_name("slurm.sh"), job / "slurm.sh")


def download_wheels(packages: Iterable[str], job: Path) -> None:
    """With all that they need, for each Python that fewlabel supports, on Linux and x86-64."""
    for python in PYTHONS:
        command = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:", f"--dest={job / 'wheels'}"]
        command += [f"--python-version={python}", *(f"--platform={each}" for each in PLATFORMS), *packages]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise FewlabelError(
                f"Cannot download the wheels for Python {python} ({done.stderr.strip().splitlines()[-1]}). "
                "If the other machine has all the packages, pass --wheels none."
            )
