"""The two variational autoencoders whose codes the weights can be measured in (section 5.2)."""

from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from fewlabel.runtime.batching import batches
from fewlabel.runtime.gpu import send


class VAE(nn.Module):
    """`encoder` gives the mean and log-variance side by side; `decoder` gives each pixel's logit."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        return self.decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp()), mean, log_variance

    @torch.no_grad()
    def codes(self, images: Tensor) -> Tensor:
        """An image's code is the mean of its posterior."""
        return torch.cat([self.encoder(block).chunk(2, dim=1)[0] for block in images.split(500)])


def dense_vae() -> VAE:
    """784-400-10, for 28 x 28 greyscale images."""
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 2 * 10))
    decoder = nn.Sequential(nn.Linear(10, 400), nn.ReLU(), nn.Linear(400, 784), nn.Unflatten(1, (1, 28, 28)))
    return VAE(encoder, decoder)


def convolutional_vae() -> VAE:
    """Four convolutions of 32 channels, a dense layer of 128 and a code of 20, for 32 x 32 colour images.

    As in the authors' code, only the second convolution has a stride. The decoder mirrors the encoder.
    """
    encoder = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 16 * 16, 128), nn.ReLU()),
        nn.Linear(128, 2 * 20),
    )
    decoder = nn.Sequential(
        *(nn.Linear(20, 128), nn.ReLU()),
        *(nn.Linear(128, 32 * 16 * 16), nn.ReLU(), nn.Unflatten(1, (32, 16, 16))),
        *(nn.ConvTranspose2d(32, 32, 3, padding=1), nn.ReLU()),
        *(nn.ConvTranspose2d(32, 32, 3, padding=1), nn.ReLU()),
        *(nn.ConvTranspose2d(32, 32, 3, stride=2, padding=1, output_padding=1), nn.ReLU()),
        nn.ConvTranspose2d(32, 3, 3, padding=1),
    )
    return VAE(encoder, decoder)


def vae_loss(logits: Tensor, images: Tensor, mean: Tensor, log_variance: Tensor) -> Tensor:
    """Minus the evidence lower bound of an image, in nats: the pixels' cross-entropy plus the KL from N(0, I)."""
    reconstruction = binary_cross_entropy_with_logits(logits, images, reduction="sum")
    divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum() / 2
    return (reconstruction + divergence) / len(images)


def train_vae(vae: VAE, images: Tensor, steps: int) -> VAE:
    """Fit `vae` to images with values from 0 to 1, by Adam at 1e-3 on batches of 100. No label is used."""
    optimizer = torch.optim.Adam(vae.parameters(), lr=1e-3, fused=True)
    for rows in islice(batches(len(images), 100), steps):
        batch = images[send(rows, images.device)]
        logits, mean, log_variance = vae(batch)
        optimizer.zero_grad()
        vae_loss(logits, batch, mean, log_variance).backward()
        optimizer.step()
    return vae.eval()
