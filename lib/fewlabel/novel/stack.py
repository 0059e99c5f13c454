"""Several networks of one architecture, computed side by side. Every tensor gains a first axis, for the network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call


class Stack(nn.Module):
    """Maps images (networks, n, channels, height, width) to logits (networks, n, classes). No weight is shared."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = list(networks)  # a plain list, so that their own weights are not counted
        by_layer = zip(*(network.parameters() for network in networks), strict=True)
        self.weights = nn.ParameterList(torch.stack(each).detach().contiguous() for each in by_layer)

    def forward(self, images: Tensor) -> Tensor:
        names = [name for name, _ in self.networks[0].named_parameters()]
        return torch.vmap(lambda weights, own: functional_call(self.networks[0], weights, own))(
            dict(zip(names, self.weights, strict=True)), images
        )

    @torch.no_grad()
    def hand_back(self) -> None:
        """Copy the weights to the networks that the stack was made from."""
        for place, network in enumerate(self.networks):
            for own, stacked in zip(network.parameters(), self.weights, strict=True):
                own.copy_(stacked[place])
