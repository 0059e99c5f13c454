"""FixMatch (Sohn et al., 2020): a sure guess on a weak view of an image is the label of a strong view of it.

Images are (n, channels, height, width), from 0 to 1. No view is mirrored, since a mirrored digit is no digit.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample

from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer, epochs
from fewlabel.runtime.resume import resumable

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


def fixmatch_loss(weak_logits: Tensor, strong_logits: Tensor, weights: Tensor, threshold: float) -> Tensor:
    """Its eq. 4: the mean of w * H over all unlabelled images, where a guess under `threshold` counts as 0."""
    confidence, guesses = weak_logits.detach().softmax(1).max(1)
    return (weights * (confidence >= threshold) * cross_entropy(strong_logits, guesses, reduction="none")).mean()


def fixmatch(
    model: nn.Module, data: Data, settings: Settings, observe: Observer | None = None
) -> tuple[nn.Module, History]:
    """Train `model` in place; return it and each epoch's losses. The threshold does the work of a ramp."""
    training, own = settings.training, settings.fixmatch
    trainer = Trainer(model.train(), training, observe)
    for steps in resumable(epochs(data, training), model, trainer):
        for labelled_rows, unlabelled_rows in steps:
            m, unlabelled = len(labelled_rows), data.unlabelled[unlabelled_rows]
            with torch.no_grad():
                weak_logits = model(weak_view(unlabelled))
            logits = model(torch.cat([weak_view(data.labelled[labelled_rows]), strong_view(unlabelled)]))
            supervised = cross_entropy(logits[:m], data.labels[labelled_rows])
            unsupervised = fixmatch_loss(weak_logits, logits[m:], data.weights[unlabelled_rows], own.confidence)
            trainer.step(supervised, unsupervised, training.a)
        trainer.end_epoch(training.a, model)
    return model.eval(), trainer.history
