"""Layers that a stack of seeds swaps in, which compute convolutions as matrix products.

`vmap` would turn many small convolutions into one grouped convolution, for which a GPU has no quick kernel. Inside
these layers the axis of the images comes last, which lets the GPU copy and compare long runs of neighbouring values.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


@cache
def patch_places(height: int, width: int, size: tuple[int, ...], step: tuple[int, ...], device: torch.device) -> Tensor:
    """The pixels of each patch, by their numbers: (patch height, patch width, rows of patches, columns of patches)."""
    pixels = torch.arange(height * width, device=device).view(height, width)
    return pixels.unfold(0, size[0], step[0]).unfold(1, size[1], step[1]).permute(2, 3, 0, 1).contiguous()


class ProductConvolution(nn.Module):
    """Stands for a `Conv2d`, whose weights it shares, and if it is `pooled`, for the 2 x 2 max-pooling after it too.

    To pool, each kernel is laid in the four corners of a patch one pixel larger, and the largest output is kept.
    """

    def __init__(self, layer: nn.Conv2d, pooled: bool) -> None:
        super().__init__()
        self.weight, self.bias, self.pooled = layer.weight, layer.bias, pooled
        self.size = tuple(side + pooled for side in layer.kernel_size)
        self.step, self.padding = (2, 2) if pooled else layer.stride, [int(side) for side in layer.padding]

    def forward(self, images: Tensor) -> Tensor:
        maps, (down, across) = images.movedim(0, -1), self.padding
        maps = pad(maps, (0, 0, across, across, down, down)) if down or across else maps
        channels, height, width, count = maps.shape
        places = patch_places(height, width, self.size, self.step, maps.device)
        patches = maps.contiguous().flatten(1, 2).gather(1, places.view(-1, 1).expand(channels, -1, count))

        corners = [(left, 1 - left, top, 1 - top) for top in (0, 1) for left in (0, 1)]
        kernels = torch.cat([pad(self.weight, corner) for corner in corners]) if self.pooled else self.weight
        outputs = kernels.flatten(1) @ patches.view(kernels[0].numel(), -1)
        outputs = outputs.view(-1, len(self.weight), *places.shape[2:], count)
        if not self.pooled:
            outputs = outputs.squeeze(0)
        else:  # max also notes the winners, which only a gradient needs
            outputs = outputs.max(dim=0).values if torch.is_grad_enabled() else outputs.amax(dim=0)
        return (outputs if self.bias is None else outputs + self.bias[:, None, None, None]).movedim(-1, 0)


class ProductLinear(nn.Linear):
    """A `Linear` that keeps the axis of the images last, and so needs no copy of its input or of its gradient."""

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim != 2 or self.bias is None:
            return super().forward(input)
        return (self.weight @ input.T + self.bias[:, None]).T


def _is_plain(layer: nn.Module) -> bool:
    if type(layer) is not nn.Conv2d or isinstance(layer.padding, str):
        return False
    return (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")


def _halves(layer: nn.Module | None) -> bool:
    return type(layer) is nn.MaxPool2d and repr(layer) == repr(nn.MaxPool2d(2))


def swap_layers(network: nn.Module) -> None:
    """Replace each plain `Conv2d` and `Linear` in place. Their weights keep their names."""
    for part in list(network.modules()):
        if type(part) is nn.Linear:
            part.__class__ = ProductLinear
        layers = list(part._modules.items())  # named_children would leave out a layer that is used twice
        for (name, layer), (next_name, next_layer) in zip(layers, [*layers[1:], ("", None)], strict=False):
            if isinstance(layer, nn.Conv2d) and _is_plain(layer):
                pooled = type(part) is nn.Sequential and layer.stride == (1, 1) and _halves(next_layer)
                setattr(part, name, ProductConvolution(layer, pooled))
                if pooled:
                    setattr(part, next_name, nn.Identity())
