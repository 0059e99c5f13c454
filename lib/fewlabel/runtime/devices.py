"""Choosing a device, and making a run repeatable on it."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import torch

from fewlabel.errors import FewlabelError, first_line


def pick_device() -> torch.device:
    """`FEWLABEL_DEVICE` if it is set; otherwise CUDA, Apple MPS or the CPU, whichever comes first."""
    if name := os.environ.get("FEWLABEL_DEVICE"):
        try:
            return torch.empty(1, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise FewlabelError(
                f"FEWLABEL_DEVICE={name} cannot be used ({first_line(error)}). Unset it, or set it to cpu."
            ) from error
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def cores() -> int:
    return joblib.cpu_count(only_physical_cores=True)


def describe(device: torch.device) -> str:
    """The processor's name, for a run record."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()} ({device.type.upper()})"


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit torch's threads. With one, sums keep their order, so a score does not depend on the core count."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_available() else []):
        torch.manual_seed(seed)
        yield
