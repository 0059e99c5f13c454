"""Choosing a device, and making a run repeatable on it."""

import os
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from fewlabel.errors import FewlabelError, first_line

ONE_GENERATOR = threading.RLock()  # torch has one random generator for all threads, so they take turns with it


def _usable_gpu() -> bool:
    """Whether there is an NVIDIA card, and one that is not older than all that this torch has kernels for."""
    if not torch.cuda.is_available():
        return False
    built_for = [int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor >= min(built_for, default=0)


def pick_device() -> torch.device:
    """`FEWLABEL_DEVICE` if it is set; otherwise CUDA, Apple MPS or the CPU, whichever comes first."""
    if name := os.environ.get("FEWLABEL_DEVICE"):
        try:
            return torch.empty(1, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise FewlabelError(
                f"FEWLABEL_DEVICE={name} cannot be used ({first_line(error)}). Unset it, or set it to cpu."
            ) from error
    if _usable_gpu():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def device_and_why() -> str:
    """A sentence that names the device, and says why it is not a GPU if it is not."""
    device = pick_device()
    if os.environ.get("FEWLABEL_DEVICE"):
        return f"Device: {device}, as FEWLABEL_DEVICE says."
    if device.type != "cpu":
        return f"Device: {describe(device)}."
    if torch.cuda.is_available():
        return f"Device: the CPU, since torch {torch.__version__} is too new for the {torch.cuda.get_device_name()}."
    if not torch.backends.cuda.is_built():
        return "Device: the CPU, since this torch was built without CUDA."
    return "Device: the CPU, since torch finds no GPU."


def describe(device: torch.device) -> str:
    """The processor's name, for a run record. Cloud machines share vague names, so a CPU's vector unit is added."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    name = names[0] if names else platform.machine()
    if device.type != "cpu":
        return f"{name} ({device.type.upper()})"
    return f"{name}, {torch.backends.cpu.get_cpu_capability()} (CPU)"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    gpus = [torch.cuda.current_device()] if _usable_gpu() else []
    with ONE_GENERATOR, torch.random.fork_rng(devices=gpus):
        torch.manual_seed(seed)
        yield


def _generators() -> dict[str, Any]:
    """The modules that hold this machine's random generators."""
    generators: dict[str, Any] = {"cpu": torch}
    if torch.cuda.is_initialized():
        generators["cuda"] = torch.cuda
    if torch.backends.mps.is_available():
        generators["mps"] = torch.mps
    return generators


def random_state() -> dict[str, torch.Tensor]:
    """Of the CPU, and of any GPU that is in use."""
    return {name: module.get_rng_state() for name, module in _generators().items()}


def set_random_state(state: dict[str, torch.Tensor]) -> None:
    for name, module in _generators().items():
        if name in state:
            module.set_rng_state(state[name])
