"""What keeps a CPU quick, and its results the same whatever its number of cores."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import joblib
import torch
from torch import Tensor, nn


def cores() -> int:
    return joblib.cpu_count(only_physical_cores=True)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit torch's threads. With one, sums keep their order, so a score does not depend on the core count."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def has_bfloat16() -> bool:
    """Whether this CPU multiplies in bfloat16. One that does not would imitate it, slowly."""
    return torch.cpu._is_avx512_bf16_supported()


def cpu_precision() -> AbstractContextManager:
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16())


class Dropout(nn.Dropout):
    """`nn.Dropout` with eight masks cut from each random number. On a CPU, `p` is rounded to 256ths.

    With torch's own, drawing the masks would take most of a frozen run's time.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu":
            return super().forward(input)
        dropped = min(round(self.p * 256), 255)
        words = torch.empty(-(-input.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        noise = words.view(torch.uint8)[: input.numel()].view(input.shape).to(input.dtype)
        return input * noise.sub_(dropped - 1).clamp_(0, 1).mul_(256 / (256 - dropped))
