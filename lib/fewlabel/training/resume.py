"""Lets a long run that was killed go on from its last saved iteration or epoch, to the same result."""

import io
import math
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

import torch

from fewlabel.runtime.cache import cache_folder
from fewlabel.runtime.devices import random_state, set_random_state
from fewlabel.runtime.files import atomic, bytes_digest, digest
from fewlabel.runtime.gpu import half_type

Step = TypeVar("Step")
SAVE_EVERY = 60  # seconds, so a short loop never saves
DEADLINE = "FEWLABEL_DEADLINE"  # if this variable is set, the process is killed at that `time.time()`
TIME_TO_SAVE = 10  # seconds
FORMAT = 5  # raise it when a loop saves other parts, so that older checkpoints are passed over


def checkpoint_of(key: str, device: torch.device) -> Path:
    """Each kind of device has its own, since one kind's optimiser and loss scale do not load on another."""
    return cache_folder("checkpoints") / f"{key}-{digest(FORMAT, device.type, str(half_type(device)))}.pt"


@dataclass
class Progress:
    """Where a run saves itself (None: nowhere), and what it has cost, with the processes that died on the way."""

    path: Path | None
    loops: int = 0  # that the run has begun. A checkpoint belongs to one of them
    _wall: float = field(default_factory=time.perf_counter)
    _cpu: float = field(default_factory=time.process_time)

    def times(self) -> dict[str, float]:
        return {"seconds": time.perf_counter() - self._wall, "cpu_seconds": time.process_time() - self._cpu}

    def save(self, done: int, parts: tuple[Any, ...], drawn_from: list[torch.Tensor]) -> None:
        if self.path is None:
            return
        states = [part if isinstance(part, list | torch.Tensor) else part.state_dict() for part in parts]
        buffer = io.BytesIO()
        place = {"loop": self.loops, "done": done, "drawn_from": drawn_from}
        torch.save(place | {"states": states, "random": random_state(), **self.times()}, buffer)
        with atomic(self.path) as scratch:
            scratch.write_bytes(bytes_digest(buffer.getvalue()).encode() + buffer.getvalue())

    def load(self) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        content = self.path.read_bytes()
        if content[:16] != bytes_digest(content[16:]).encode():
            warnings.warn(f"The checkpoint {self.path} is damaged; its run starts again.", stacklevel=1)
            return None
        try:
            saved = torch.load(io.BytesIO(content[16:]), map_location="cpu", weights_only=True)
        except UnpicklingError:  # a reader's method may keep any object
            warnings.warn(f"{self.path} holds more than tensors and numbers; its run starts again.", stacklevel=1)
            return None
        if saved.get("loop") != self.loops:
            return None
        self._wall, self._cpu = self._wall - saved["seconds"], self._cpu - saved["cpu_seconds"]
        return saved


@dataclass
class Attributes:
    """The numbers, tensors and modules that an object keeps, as a part for `resumable`."""

    owner: object
    device: torch.device
    leave_out: tuple[str, ...]

    def state_dict(self) -> dict[str, Any]:
        kept = {name: each for name, each in vars(self.owner).items() if name not in self.leave_out}
        states = {name: each.state_dict() if hasattr(each, "state_dict") else each for name, each in kept.items()}
        return {name: state for name, state in states.items() if not callable(state)}

    def load_state_dict(self, states: dict[str, Any]) -> None:
        for name, state in states.items():
            part: Any = vars(self.owner).get(name)
            if hasattr(part, "load_state_dict"):
                part.load_state_dict(state)
            elif isinstance(part, torch.nn.Parameter):
                part.data.copy_(state)
            else:
                setattr(self.owner, name, state.to(self.device) if isinstance(state, torch.Tensor) else state)


_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def saving_to(path: Path | None) -> Iterator[Progress]:
    """Inside this block, `resumable` saves to `path` and resumes from it."""
    progress = Progress(path)
    token = _current.set(progress)
    try:
        yield progress
    finally:
        _current.reset(token)


def resumable(steps: Iterable[Step], *parts: Any) -> Iterator[Step]:
    """`steps`, less those that an earlier process finished. Outside `saving_to` it is just `steps`.

    `parts` are all that the loop carries from step to step: lists, tensors, and objects with a `state_dict`.
    Finished steps are drawn again, each from the random state that it had then, and thrown away.
    """
    progress = _current.get() or Progress(None)
    progress.loops += 1
    saved, last_saved, began = progress.load(), time.monotonic(), time.monotonic()
    done, drawn_from = (saved["done"], saved["drawn_from"]) if saved else (0, [])
    for place, step in enumerate(_redrawn(steps, drawn_from)):
        if place < done:
            continue
        if saved and place == done:
            _restore(saved, parts)
        elif place and (time.monotonic() - last_saved >= SAVE_EVERY or _may_be_the_last(time.monotonic() - began)):
            progress.save(place, parts, drawn_from)
            last_saved = time.monotonic()
        began = time.monotonic()
        yield step


def _may_be_the_last(seconds: float) -> bool:
    """Whether the deadline would cut off another step of so many `seconds`, or the saving after it."""
    return time.time() + 2 * seconds + TIME_TO_SAVE > float(os.environ.get(DEADLINE, math.inf))


def _redrawn(steps: Iterable[Step], drawn_from: list[torch.Tensor]) -> Iterator[Step]:
    """Draws each step from its random state in `drawn_from` if it has one, and otherwise notes its state there."""
    stream = iter(steps)
    for place in count():
        if place < len(drawn_from):
            torch.set_rng_state(drawn_from[place])
        else:
            drawn_from.append(torch.get_rng_state())
        try:
            yield next(stream)
        except StopIteration:
            return


def _restore(saved: dict[str, Any], parts: tuple[Any, ...]) -> None:
    for part, state in zip(parts, saved["states"], strict=True):
        if isinstance(part, list | torch.Tensor):
            part[:] = state
        else:
            part.load_state_dict(state)
    set_random_state(saved["random"])
