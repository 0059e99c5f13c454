"""Randomly altered copies of a batch of images (n, channels, height, width), of any size and scale.

No view is mirrored, since a mirrored digit is no digit.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, pad

from fewlabel.errors import FewlabelError

View = Callable[[Tensor], Tensor]

SHIFT = 0.125  # of the side, in both views
TURN, SHEAR, ZOOM, CONTRAST = math.radians(30), 0.3, 0.2, 0.5  # the most that the strong view changes each
CUT = 0.4  # the side of its grey patch, as a share of the image's


def _between(limit: float, images: Tensor, count: int = 1) -> Tensor:
    """(count, n): numbers from -limit to limit for each image."""
    return limit * (2 * torch.rand(count, len(images), device=images.device, dtype=images.dtype) - 1)


def _moved(images: Tensor, turn: float, shear: float, zoom: float) -> Tensor:
    if images.ndim != 4:
        raise FewlabelError(
            "The built-in views take images of the shape (n, channels, height, width); got "
            f"{images.dtype} {tuple(images.shape)}. For other inputs, pass views of your own as weak and strong."
        )
    (angle,), (slant,), (scale,) = _between(turn, images), _between(shear, images), 1 + _between(zoom, images)
    across, down = _between(2 * SHIFT, images, 2)  # the grid runs from -1 to 1 along both sides
    identity = torch.eye(2, 3, device=images.device, dtype=images.dtype)[None]
    still = affine_grid(identity, [1, *images.shape[1:]], align_corners=False)
    if not (turn or shear or zoom):  # adding the shift takes a fraction of the time
        return _sampled(images, still + torch.stack([across, down], dim=1)[:, None, None])
    cos, sin, tall = scale * angle.cos(), scale * angle.sin(), images.shape[2] / images.shape[3]
    matrices = torch.stack([cos, (slant - sin) * tall, across, sin / tall, cos, down], dim=1).view(-1, 2, 3)
    points = pad(still, (0, 1), value=1).flatten(1, 2).repeat(len(images), 1, 1)  # each is (x, y, 1)
    return _sampled(images, points.bmm(matrices.mT).unflatten(1, images.shape[2:]))


def _sampled(images: Tensor, grid: Tensor) -> Tensor:
    return grid_sample(images, grid, mode="nearest", padding_mode="border", align_corners=False)


def unchanged(images: Tensor) -> Tensor:
    return images


def weak_view(images: Tensor) -> Tensor:
    """A small shift."""
    return _moved(images, 0, 0, 0) if images.is_floating_point() else weak_view(images.float()).to(images.dtype)


def weak_or_unchanged(images: Tensor) -> Tensor:
    """The weak view of about half of the images. A network that sees only shifted ones is worse on the others."""
    shifted = weak_view(images)
    return shifted.where(torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5, images)


def strong_view(images: Tensor) -> Tensor:
    """A shift, turn, shear and zoom, another contrast, and a grey patch. It stands in for RandAugment and Cutout.

    Black and white are the lowest and the highest value in the batch.
    """
    if not images.is_floating_point():
        return strong_view(images.float()).round().to(images.dtype)
    black, white = images.amin(), images.amax()
    (contrast,) = 1 + _between(CONTRAST, images.float())
    moved = _moved(images, TURN, SHEAR, ZOOM)
    changed = (black + (moved - black) * contrast[:, None, None, None]).minimum(white)
    rows, columns = (
        (torch.linspace(-1, 1, side, device=images.device) - centre[:, None]).abs() < CUT
        for side, centre in zip(images.shape[2:], _between(1, images, 2), strict=True)
    )
    return changed.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], (black + white) / 2)
