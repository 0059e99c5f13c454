"""What an image run has to compute, as steps that can be timed on random images."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fewlabel.data.catalogue import SOURCES, is_here
from fewlabel.errors import FewlabelError
from fewlabel.interface.flat import Settings, configured
from fewlabel.methods import IMAGE_METHODS
from fewlabel.novel.vae import train_vae
from fewlabel.runs import image_data
from fewlabel.runs.image_settings import THE_PAPERS, ImageSpec
from fewlabel.runtime.cache import is_in_cache
from fewlabel.sweep.run import Run
from fewlabel.sweep.timing import Work
from fewlabel.training.data import Data
from fewlabel.training.loop import fit
from fewlabel.training.stack import Member, fit_stack

GPU_STEPS, CPU_STEPS = 100, 3  # in one timing


def _random_images(count: int, colour: bool, device: torch.device) -> Tensor:
    images = torch.rand(count, *(3, 32, 32) if colour else (1, 28, 28), device=device)
    return images.contiguous(memory_format=torch.channels_last)


@dataclass(frozen=True)
class MethodSteps:
    """The size is the number of seeds in a stack."""

    algorithm: str
    colour: bool
    width: float
    labelled_batch: int
    unlabelled_batch: int
    optimizer: str
    reads_pool: bool
    stacked: bool

    def __call__(self, device: torch.device) -> Callable[[int], int]:
        steps = CPU_STEPS if device.type == "cpu" else GPU_STEPS
        sizes = {"labelled_batch": self.labelled_batch, "unlabelled_batch": self.unlabelled_batch}
        short = {"epochs": 1, "steps_per_epoch": steps, "ramp_start": 0, "ramp_end": 0}
        settings = Settings(**sizes, **short, optimizer=self.optimizer, lr=0, a=float(self.reads_pool))
        method = configured(IMAGE_METHODS[self.algorithm], settings)
        labelled = _random_images(self.labelled_batch, self.colour, device)
        pool = _random_images(steps * self.unlabelled_batch, self.colour, device)
        data = Data(labelled, torch.arange(len(labelled), device=device) % 5, pool, pool.new_ones(len(pool)))
        network = image_data.network_for(self.algorithm, self.colour, 5, self.width)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        def step(seeds: int) -> int:
            if self.stacked:
                members = [Member(method, copy.deepcopy(network), data, settings) for _ in range(seeds)]
                fit_stack(members, replay=self.algorithm in THE_PAPERS)
            else:
                fit(method, network, data, settings)
            return steps

        return step


@dataclass(frozen=True)
class VaeSteps:
    colour: bool

    def __call__(self, device: torch.device) -> Callable[[int], int]:
        vae, images = image_data.vae_for(self.colour).to(device), _random_images(100, self.colour, device)
        steps = CPU_STEPS if device.type == "cpu" else GPU_STEPS

        def step(_: int) -> int:
            train_vae(vae, images, steps)
            return steps

        return step


def shared_work(run: Run, seeds: int = 1) -> list[Work]:
    """The VAE, if the run needs one and the cache lacks it."""
    if "vae_steps" not in run.settings or is_in_cache("vae", key := image_data.vae_key(run)):
        return []
    return [Work("the VAE", VaeSteps(SOURCES[run.dataset].colour), run.settings["vae_steps"], 1, key, one_core=True)]


def _pool_sizes(run: Run[ImageSpec]) -> tuple[int, int]:
    """Of the pure and of the dirty pool. A set that is not here, or that is too small for the run, has rough ones."""
    try:
        if is_here(run.dataset):
            split = image_data.split_of(run)
            return len(split.pure), len(split.dirty)
    except FewlabelError:
        pass
    pure = run.spec.images.pool_images or SOURCES[run.dataset].size
    return pure, pure if run.spec.images.mixed_pool else 2 * pure


def work(run: Run[ImageSpec], seeds: int = 1) -> list[Work]:
    """Nothing can be said of a reader's own loop, or of a backbone. A reader's method costs as much as its `like`."""
    if "method" in run.functions or run.spec.images.backbone:
        return shared_work(run)
    setup, loop = run.spec.setup, run.spec.loop
    if not loop.steps_per_epoch:
        loop = image_data.loop_settings(run.spec, run.spec.images.labels, *_pool_sizes(run))
    batches = min(loop.labelled_batch, run.spec.images.labels), loop.unlabelled_batch
    colour, reads_pool = SOURCES[run.dataset].colour, bool(loop.a)
    probe = MethodSteps(setup.algorithm, colour, setup.width or 1, *batches, loop.optimizer, reads_pool, seeds > 1)
    return [*shared_work(run), Work("training", probe, loop.epochs * loop.steps_per_epoch, seeds)]
