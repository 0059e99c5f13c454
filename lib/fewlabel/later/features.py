"""Spaces for the detectors to measure in, beyond the paper's pixels and VAE codes. Images have values from 0 to 1."""

import math

import torch
import transformers
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, normalize, pad

from fewlabel.errors import FewlabelError, first_line

DIRECTIONS = 12


def edge_histograms(images: Tensor) -> Tensor:
    """How much edge runs in each direction, in overlapping cells of 7 x 7 pixels. Nothing is learnt."""
    grey = pad(images.mean(1, keepdim=True), (1, 1, 1, 1), "replicate")
    across, down = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    angles = torch.arange(DIRECTIONS, device=images.device)[:, None, None] * 2 * math.pi / DIRECTIONS
    along = across * angles.cos() + down * angles.sin()
    strength = (along.relu() / torch.hypot(across, down).clamp(min=1e-6)).square().square().square() * along.relu()
    return normalize(avg_pool2d(strength, 7, stride=3).sqrt().flatten(1))


def principal_components(vectors: Tensor, count: int = 50) -> Tensor:
    """The strongest directions of `vectors`, in which neighbours are quicker to find, and less noisy."""
    centred = vectors - vectors.mean(0)
    return centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -count:]


@torch.no_grad()
def pretrained_features(images: Tensor, name: str, size: int = 32) -> Tensor:
    """The pooled output of a network that was trained on outside data, at `size` pixels a side."""
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModelForImageClassification.from_pretrained(
            name, dtype=torch.float32
        ).base_model.eval()
    except (OSError, ValueError) as error:
        raise FewlabelError(
            f"Cannot load the network {name!r} ({first_line(error)}). Check your connection."
        ) from error
    model, found = model.to(images.device, memory_format=torch.channels_last), []
    for block in images.split(100):
        scaled = (interpolate(block, size, mode="bilinear").expand(-1, 3, -1, -1) - 0.45) / 0.225  # as for ImageNet
        found.append(model(scaled.contiguous(memory_format=torch.channels_last)).pooler_output.flatten(1))
    return normalize(torch.cat(found))
