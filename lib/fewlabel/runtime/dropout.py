"""Dropout that is quick on a CPU, where drawing the masks would take most of a frozen run's time."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """`nn.Dropout` with eight masks cut from each random number. On a CPU, `p` is rounded to 256ths."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu":
            return super().forward(input)
        dropped = min(round(self.p * 256), 255)
        words = torch.empty(-(-input.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        noise = words.view(torch.uint8)[: input.numel()].view(input.shape).to(input.dtype)
        return input * noise.sub_(dropped - 1).clamp_(0, 1).mul_(256 / (256 - dropped))
