"""The gradient loop, which every method for texts and for images uses."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from fewlabel.runtime import gpu

Terms = dict[str, Tensor]  # of one batch's loss. The term "loss" is descended on, and the others are only reported
Step = TypeVar("Step")


class Descent:
    """Gradient steps by some optimisers, after each of which the `schedules` advance.

    `clip`, if above 0, limits the norm of each optimiser's gradients. If the `device` works in fp16, the loss is scaled
    up, so that small gradients survive. An error about a loss that is not finite says to lower the `rates`.
    """

    def __init__(
        self,
        device: torch.device,
        optimizers: Sequence[Optimizer],
        schedules: Sequence[LRScheduler] = (),
        clip: float = 0,
        rates: str = "the learning rates",
    ) -> None:
        self.optimizers, self.schedules, self.clip, self.rates = optimizers, schedules, clip, rates
        self.scaler = torch.GradScaler(device.type, enabled=gpu.half_type(device) == torch.float16)
        self.steps = 0
        for optimizer in optimizers:
            optimizer.zero_grad()

    def run(
        self,
        steps: Iterable[Step],
        losses_of: Callable[[Step], Iterable[Terms]],
        after_step: Callable[[int], object] = lambda steps: None,
    ) -> Terms:
        """Descend on the losses of each step. Returns all the values of each term, in order and on the CPU.

        The values stay on their device until the last step, so that a GPU is not made to wait.
        """
        noted: dict[str, list[Tensor]] = defaultdict(list)
        for step in steps:
            for terms in self.step(losses_of(step)):
                for name, value in terms.items():
                    noted[name].append(value)
            after_step(self.steps)
        found = {name: torch.stack(values).cpu() for name, values in noted.items()}
        self.check(found.get("loss", torch.zeros(())))
        return found

    def step(self, parts: Iterable[Terms]) -> list[Terms]:
        """One update, by the sum of the parts' gradients. Each part's memory is freed before the next is computed."""
        reported = []
        for terms in parts:
            self.scaler.scale(terms["loss"]).backward()
            reported.append({name: value.detach() for name, value in terms.items()})
        for optimizer in self.optimizers:
            if self.clip:
                self.scaler.unscale_(optimizer)
                weights = [each for group in optimizer.param_groups for each in group["params"]]
                nn.utils.clip_grad_norm_(weights, self.clip)
            self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        for schedule in self.schedules:
            schedule.step()
        self.steps += 1
        return reported

    def check(self, losses: Tensor) -> None:
        if not losses.isfinite().all():
            raise FloatingPointError(f"The loss is no longer finite: lower {self.rates}.")

    def _parts(self) -> list[Any]:
        return [*self.optimizers, *self.schedules, self.scaler]

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts()], "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
        self.steps = state["steps"]
