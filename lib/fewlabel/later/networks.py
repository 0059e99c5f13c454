"""Noise for the paper's networks, and a network for vectors."""

import torch
from torch import Tensor, nn


class InputNoise(nn.Module):
    """Adds Gaussian noise while training."""

    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.deviation = deviation

    def forward(self, images: Tensor) -> Tensor:
        return images + self.deviation * torch.randn_like(images) if self.training else images


def perturbed(network: nn.Module, input_noise: float, dropout: float) -> nn.Module:
    """Network A or B as the original Mean Teacher has it: noise on the pixels, and dropout before each dense layer.

    Student and teacher then draw noise of their own, and so see an image differently.
    """
    layers: list[nn.Module] = [InputNoise(input_noise)] if input_noise else []
    for layer in network.children():
        if dropout and isinstance(layer, nn.Linear):
            layers.append(nn.Dropout(dropout))
        layers.append(layer)
    return nn.Sequential(*layers)


def perceptron(features: int, classes: int, hidden: int = 64) -> nn.Module:
    """For feature vectors, such as the notebooks' points in the plane."""
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(features, hidden), nn.ReLU()),
        *(nn.Linear(hidden, hidden), nn.ReLU()),
        nn.Linear(hidden, classes),
    )
