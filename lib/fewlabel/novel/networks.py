"""Architectures A and B (Tables 1 and 2).

Each pools before its ReLU. That is the same function as the paper's order, on a quarter of the values.
"""

from torch import nn


def network_a(classes: int, width: float = 1) -> nn.Module:
    """For 28 x 28 greyscale images. `width` scales every layer; 1 is the paper's."""
    first, second, dense = (max(round(width * size), 1) for size in (20, 50, 500))
    return nn.Sequential(
        *(nn.Conv2d(1, first, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(first, second, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(second * 4 * 4, dense), nn.ReLU()),
        nn.Linear(dense, classes),
    )


def network_b(classes: int, width: float = 1) -> nn.Module:
    """For 32 x 32 colour images. `width` scales every layer; 1 is the paper's."""
    first, second, dense = (max(round(width * size), 1) for size in (32, 64, 512))
    return nn.Sequential(
        *(nn.Conv2d(3, first, 3, padding=1), nn.ReLU(inplace=True)),
        *(nn.Conv2d(first, first, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(first, second, 3, padding=1), nn.ReLU(inplace=True)),
        *(nn.Conv2d(second, second, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(second * 6 * 6, dense), nn.ReLU()),
        nn.Linear(dense, classes),
    )
