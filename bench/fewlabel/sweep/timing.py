"""How long a step takes on this machine's device, by timing a few."""

import time
from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

import numpy as np
import torch

from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.training.resume import saving_to

ENOUGH = 0.05  # seconds of timing for one size
SLOW = 1.0  # seconds, after which no larger size is tried


class Probe(Hashable, Protocol):
    """Sets up a model on a device. It returns a function that takes some steps of a given size, and says how many."""

    def __call__(self, device: torch.device) -> Callable[[int], int]: ...


class Work(NamedTuple):
    """One part of a run's work: so many steps of one size."""

    title: str  #: such as "training" or "encoding"
    probe: Probe  #: times such steps. Parts with equal probes share one timing
    steps: float
    size: float  #: in the probe's own unit, such as tokens
    shared: str = ""  #: if several runs need this work done only once, a name for it
    one_core: bool = False  #: whether the other cores wait for it


Curve = dict[int, float]  # a step's seconds at some sizes
_curves: dict[tuple[Probe, torch.device], tuple[int, Curve]] = {}  # each with the largest size that it is good for


def _seconds(step: Callable[[int], int], size: int, device: torch.device) -> tuple[float, float]:
    """The seconds of a step, and of the whole timing."""
    start, steps = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < ENOUGH or not steps:
        steps += step(size)
        torch.get_device_module(device).synchronize()
    return spent / steps, spent


def _curve(step: Callable[[int], int], largest: int, device: torch.device) -> Curve:
    """Time ever larger steps, until they are slow or as large as needed."""
    curve: Curve = {}
    for size in sorted({max(largest // share, 1) for share in (64, 16, 4, 1)}):
        if not curve or device.type != "cpu":  # a first call is slow, on a GPU for each shape
            step(size)
            torch.get_device_module(device).synchronize()
        curve[size], spent = _seconds(step, size, device)
        if spent > SLOW and len(curve) > 1:
            break
    return curve


def measure(probe: Probe, largest: int, device: torch.device) -> Curve:
    """On one core, as a worker has it, and only once in a process."""
    if _curves.get((probe, device), (0,))[0] < largest:
        with seeded(0), threads(1), saving_to(None):
            _curves[probe, device] = largest, _curve(probe(device), largest, device)
        torch.cuda.empty_cache()  # for the workers
    return _curves[probe, device][1]


def read_off(curve: Curve, size: float) -> float:
    """A step's seconds at any size. Beyond the largest that was timed, the last straight line goes on."""
    sizes, seconds = [0, *curve], [min(curve.values()), *curve.values()]
    slope = max(seconds[-1] - seconds[-2], 0) / (sizes[-1] - sizes[-2])
    return float(np.interp(size, sizes, seconds)) + slope * max(size - sizes[-1], 0)
