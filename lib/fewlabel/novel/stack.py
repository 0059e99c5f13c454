"""Several copies of network A, computed side by side. Every tensor gains a first axis, for the network.

A GPU has no quick kernel for many small convolutions, so each layer is written as a batch of matrix products. Inside,
the axis of the images comes last, which lets the GPU copy and compare long runs of neighbouring values.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

PATCH = 6  # the side of the square that the four outputs of a 5 x 5 convolution under one 2 x 2 pooling read


def patches_of(maps: Tensor) -> Tensor:
    """From maps (networks, channels, side, side, images), every second patch in each direction.

    The result is (networks, channels, PATCH, PATCH, rows of patches, columns of patches, images).
    """
    networks, channels, side, _, images = maps.shape
    pixels = torch.arange(side * side, device=maps.device).view(side, side)
    places = pixels.unfold(0, PATCH, 2).unfold(1, PATCH, 2).permute(2, 3, 0, 1)
    found = maps.flatten(2, 3).gather(2, places.reshape(-1, 1).expand(networks, channels, -1, images))
    return found.unflatten(2, places.shape)


def pooled_convolution(maps: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
    """A 5 x 5 convolution and the 2 x 2 max-pooling after it.

    Each kernel is laid in each of a patch's four corners, and the largest of the four outputs is kept.
    """
    corners = torch.stack([pad(kernels, (left, 1 - left, top, 1 - top)) for top in (0, 1) for left in (0, 1)], dim=1)
    patches = patches_of(maps)
    outputs = corners.flatten(3).flatten(1, 2) @ patches.flatten(4).flatten(1, 3)
    outputs = outputs.view(*corners.shape[:3], *patches.shape[4:])
    pooled = outputs.max(dim=1).values if outputs.requires_grad else outputs.amax(dim=1)  # max notes the winners too
    return pooled + bias[:, :, None, None, None]


class Stack(nn.Module):
    """Maps images (networks, n, 1, 28, 28) to logits (networks, n, classes). No weight is shared."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = list(networks)  # a plain list, so that their own weights are not counted
        by_layer = zip(*(network.parameters() for network in networks), strict=True)
        self.weights = nn.ParameterList(torch.stack(each).detach().contiguous() for each in by_layer)

    def forward(self, images: Tensor) -> Tensor:
        first, first_bias, second, second_bias, dense, dense_bias, last, last_bias = self.weights
        maps = images.movedim(1, -1).contiguous()
        maps = pooled_convolution(maps, first, first_bias).relu()
        maps = pooled_convolution(maps, second, second_bias).relu()
        hidden = (dense @ maps.flatten(1, 3) + dense_bias[:, :, None]).relu()
        return (last @ hidden + last_bias[:, :, None]).mT

    @torch.no_grad()
    def hand_back(self) -> None:
        """Copy the weights to the networks that the stack was made from."""
        for place, network in enumerate(self.networks):
            for own, stacked in zip(network.parameters(), self.weights, strict=True):
                own.copy_(stacked[place])
