"""The weak and the strong view of a batch of images (n, channels, height, width), whose values run from 0 to 1.

Nothing is mirrored, since a mirrored digit is no digit.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

SHIFT = 0.125  # of the side, in both views
TURN, SHEAR, ZOOM, CONTRAST = math.radians(30), 0.3, 0.2, 0.5  # the most that the strong view changes each
CUT = 0.4  # the side of its grey square, as a share of the image's


def _between(limit: float, images: Tensor, count: int = 1) -> Tensor:
    """(count, n): numbers from -limit to limit for each image."""
    return limit * (2 * torch.rand(count, len(images), device=images.device) - 1)


def _moved(images: Tensor, turn: float, shear: float, zoom: float) -> Tensor:
    (angle,), (slant,), (scale,) = _between(turn, images), _between(shear, images), 1 + _between(zoom, images)
    across, down = _between(2 * SHIFT, images, 2)  # the grid runs from -1 to 1
    cos, sin = scale * angle.cos(), scale * angle.sin()
    matrices = torch.stack([cos, slant - sin, across, sin, cos, down], dim=1).view(-1, 2, 3)
    grid = affine_grid(matrices, list(images.shape), align_corners=False)
    return grid_sample(images, grid, mode="nearest", padding_mode="border", align_corners=False)


def weak_view(images: Tensor) -> Tensor:
    """A small shift."""
    return _moved(images, 0, 0, 0)


def strong_view(images: Tensor) -> Tensor:
    """A shift, turn, shear and zoom, another contrast, and a grey square. It stands in for RandAugment and Cutout."""
    (contrast,) = 1 + _between(CONTRAST, images)
    changed = (_moved(images, TURN, SHEAR, ZOOM) * contrast[:, None, None, None]).clamp(max=1)
    places = torch.linspace(-1, 1, images.shape[2], device=images.device)
    rows, columns = (places - _between(1, images, 2)[..., None]).abs() < CUT
    return changed.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)
