"""FixMatch beside that of USB (the package semilearn), and a check that our losses and masks are USB's."""

import io
import sys
import warnings
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms

from fewlabel.benchmarks.measure import Task, Timed, Work
from fewlabel.data import sources
from fewlabel.errors import FewlabelError
from fewlabel.interface.flat import Settings
from fewlabel.methods import IMAGE_METHODS, Batch, predict
from fewlabel.runs import image as image_runs
from fewlabel.runs.image_settings import ImageSpec
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.sweep.run import Run
from fewlabel.training.data import Data
from fewlabel.training.views import SHIFT, unchanged

CPU = torch.device("cpu")
COMPARED = ("fixmatch", "flexmatch", "freematch", "softmatch")
# USB imports these for its logs, other networks and audio. Nothing here calls them, and some no longer install.
UNUSED = """aim wandb torchaudio progress progress.bar ruamel ruamel.yaml skimage skimage.util torch.utils.tensorboard
    semilearn.nets semilearn.nets.utils semilearn.lighting""".split()


@cache
def semilearn() -> Any:
    if not find_spec("semilearn"):
        raise FewlabelError("The benchmark beside USB needs it: pip install --no-deps semilearn==0.3.2")
    stand_ins = {name: MagicMock() for name in UNUSED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        return import_module("semilearn")
    finally:
        for name in stand_ins:
            del sys.modules[name]


class ForUsb(nn.Module):
    """USB's algorithms read a dict from their network."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        logits = self.network(inputs)
        return {"logits": logits, "feat": logits}


def algorithm(name: str, network: nn.Module, classes: int, pool_size: int, settings: Settings) -> Any:
    """USB's algorithm at our settings, less its own data and optimiser. Its other options are as in the papers."""
    ours = {"p_cutoff": settings.confidence, "ema_p": settings.eta, "ent_loss_ratio": settings.fairness}
    ours |= {"ulb_loss_ratio": settings.a, "num_classes": classes, "ulb_dest_len": pool_size, "n_sigma": 2}
    on = "hard_label thresh_warmup dist_align dist_uniform T epoch num_train_iter world_size".split()
    off = """use_cat amp use_quantile clip_thresh per_class distributed rank gpu resume save_name save_dir clip_grad
        ema_m num_eval_iter num_log_iter use_wandb use_aim""".split()
    left_out = {"set_dataset": None, "set_model": ForUsb(network), "set_ema_model": None, "set_optimizer": (None, None)}
    methods = {method: lambda _, value=value: value for method, value in left_out.items()}
    kind = type(name, (semilearn().algorithms.name2alg[name],), methods)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):  # it speaks of CUDA
        return kind(Namespace(algorithm=name, **ours, **dict.fromkeys(on, 1), **dict.fromkeys(off, 0)), None)


def disagreement(name: str, steps: int = 200, classes: int = 5, pool_size: int = 500) -> dict[str, float]:
    """Both libraries' methods get the same random logits, step after step. How far apart do they get?"""
    settings, found, masks = Settings(), [], []
    theirs = algorithm(name, nn.Identity(), classes, pool_size, settings)
    theirs.consistency_loss.register_forward_hook(lambda *given: masks.append(given[2]["mask"]), with_kwargs=True)
    labels, weights = torch.arange(classes), torch.ones(50)
    data = Data(labels, labels, torch.zeros(pool_size), torch.ones(pool_size))
    ours: Any = IMAGE_METHODS[name].changed(data=data, note=lambda **_: None)
    ours.start()
    with seeded(0):
        for step in range(steps):  # the network grows more confident, and prefers some classes
            weak, strong = (1 + 4 * step / steps) * torch.randn(2, len(weights), classes) + labels / 2
            batch = Batch(
                nn.Identity(), labels, labels, weak, torch.randperm(pool_size)[:50], weights, *[unchanged] * 2
            )
            batch.logits = strong
            loss = ours.unlabelled_loss(batch)
            places = {"idx_ulb": batch.rows} if name == "flexmatch" else {}
            _, log = theirs.train_step(x_lb=torch.eye(classes), y_lb=labels, x_ulb_w=weak, x_ulb_s=strong, **places)
            their_loss, kept = log["train/total_loss"] - log["train/sup_loss"], ours.kept.float()
            found.append([abs(loss.item() - their_loss), (kept - masks[-1]).abs().max().item(), kept.mean().item()])
    losses, gaps, kept_shares = np.array(found).T
    return {"loss": losses.max(), "mask": gaps.max(), "kept": kept_shares.mean()}


def _run(task: Task, seed: int) -> Run[ImageSpec]:
    given = {name: value for name, value in task.settings.items() if name in ImageSpec.names()}
    run = image_runs.specify(task.dataset, "fixmatch", given | {"algorithm": "fixmatch", "scenario": "include_pure"})
    return replace(run, seed=seed)


def _their_run(run: Run[ImageSpec]) -> float:
    """USB's data set class, RandAugment and training step, with our split, network, optimiser, batches and steps."""
    usb, problem, settings, data = semilearn(), image_runs.set_up(run, CPU), run.spec.loop, sources.load(run.dataset)
    fixmatch = algorithm("fixmatch", problem.student.train(), data.known, len(problem.pool), settings)
    side, to_tensor = problem.scored_images.shape[-1], transforms.ToTensor()
    shift = transforms.RandomCrop(side, int(SHIFT * side), padding_mode="reflect")
    weak, altered = transforms.Compose([shift, to_tensor]), usb.datasets.augmentation.RandAugment(3, 5)
    # RandAugment takes colour images alone.
    strong = transforms.Compose([shift, lambda image: altered(image.convert("RGB")).convert("L"), to_tensor])

    def loader(rows: np.ndarray, size: int, is_unlabelled: bool) -> DataLoader:
        images, labels = np.asarray(data.train)[rows, 0], data.train_labels[rows]
        examples = usb.BasicDataset("fixmatch", images, labels, data.known, weak, is_unlabelled, strong)
        return DataLoader(examples, size, sampler=RandomSampler(examples, num_samples=size * settings.steps_per_epoch))

    known = loader(problem.split.labelled, settings.labelled_batch, False)
    pool = loader(problem.pool, settings.unlabelled_batch, True)
    optimizer = torch.optim.Adam(problem.student.parameters(), settings.lr)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, settings.gamma)
    for _ in range(settings.epochs):
        for labelled, unlabelled in zip(known, pool, strict=True):
            out, _ = fixmatch.train_step(
                labelled["x_lb"], labelled["y_lb"], unlabelled["x_ulb_w"], unlabelled["x_ulb_s"]
            )
            optimizer.zero_grad()
            out["loss"].backward()
            optimizer.step()
        schedule.step()
    return 100 * float(
        (predict(problem.student, problem.scored_images).argmax(1).numpy() == problem.scored_labels).mean()
    )


def _side(task: Task, train: Any) -> Timed:
    """One run on one core, as each worker of a sweep makes it."""

    def accuracy(run: Run[ImageSpec]) -> float:
        with threads(1), seeded(run.seed):
            return train(run)

    accuracy(_run(task._replace(settings=task.settings | {"epochs": 1}), 0))
    return lambda repeat: accuracy(_run(task, repeat))


def ours(task: Task) -> Timed:
    return _side(task, lambda run: image_runs.train(run, CPU).scores["accuracy"])


def theirs(task: Task) -> Timed:
    return _side(task, _their_run)


def compare(task: Task, first: list[float], second: list[float]) -> dict[str, float]:
    gaps = {f"{name}_{what}": float(gap) for name in COMPARED for what, gap in disagreement(name).items()}
    return {"accuracy": float(np.mean(first)), "their_accuracy": float(np.mean(second)), **gaps}


WORK = Work({"fewlabel": ours, "USB": theirs}, compare)
