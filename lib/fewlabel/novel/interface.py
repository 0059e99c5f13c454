"""`train` and `predict` for a reader's own network and data: they check the arguments, and call the loop."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from tqdm.auto import tqdm

from fewlabel.errors import FewlabelError, check_choice, first_line
from fewlabel.novel import training
from fewlabel.novel.loop import Batch, Method, fit
from fewlabel.novel.openmatch import OUTPUTS_A_CLASS, OpenMatch
from fewlabel.novel.settings import Settings
from fewlabel.novel.training import Data, History, Observer, Trainer
from fewlabel.novel.weights import checked_weights
from fewlabel.runtime.examples import as_inputs, as_labelled, first_two, loaded
from fewlabel.runtime.gpu import device_of

PROGRESS_AFTER = 3  # seconds
WITHOUT_STRONG_VIEW = ("pseudo_label", "mean_teacher", "pi_model", "vat")


def logits_of(output: Any) -> Tensor:
    """A network's logits: its output, the first of a tuple, or a dict's "logits" or only entry."""
    if isinstance(output, Mapping) and ("logits" in output or len(output) == 1):
        output = output.get("logits", next(iter(output.values())))
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        raise FewlabelError(
            f"The network must give logits, alone or as a dict's 'logits'; it gives a {type(output).__name__}."
        )
    return output


class Logits(nn.Module):
    """Any network, as one that gives just its logits."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.training = network.training

    def forward(self, inputs: Any) -> Tensor:
        return logits_of(self.network(inputs))


def predict(model: nn.Module, inputs: Any) -> Tensor:
    """The logits (n, C) of any number of inputs, on the CPU, with dropout off.

    Parameters
    ----------
    model
        A model that `train` or `train_cest` has returned.
    inputs
        A tensor, an array, a list or a `Dataset`. If its items are (input, label) pairs, the labels are not read.
    """
    return training.predict(Logits(model), as_inputs("inputs", inputs, device_of(model))).cpu()


def train(
    model: nn.Module,
    method: Method | Callable[[Batch], Tensor],
    labelled: Any,
    unlabelled: Any,
    *,
    weights: Any = None,
    optimizer: Optimizer | str = "adam",
    scheduler: LRScheduler | None = None,
    scheduler_every: Literal["step", "epoch"] = "step",
    weak: Callable[[Tensor], Tensor] | None = None,
    strong: Callable[[Tensor], Tensor] | None = None,
    observe: Observer | None = None,
    progress: bool = True,
    **settings: Any,
) -> tuple[nn.Module, History]:
    """Train `model` in place, on its own device. Returns the network that predicts, and one entry for each epoch.

    Parameters
    ----------
    model
        Any module that maps a batch to one logit for each class. It may also give a tuple that starts with the logits,
        or a dict with the entry "logits".
    method
        A `Method`, such as `FixMatch()`, or a function from a `Batch` to its unlabelled loss.
    labelled
        A pair (inputs, labels), or a `Dataset` of such pairs. The labels are class numbers from 0 up.
    unlabelled
        The pool, as a tensor, an array or a `Dataset`. If its items are (input, label) pairs, the labels are not read.
    weights
        A weight for each example of the pool, by which its unlabelled loss is multiplied. By default all are 1.
    optimizer
        Your own optimiser, or "adam", "sgd" or "rmsprop". A named one starts at the learning rate `lr` (0.001 for Adam
        and RMSprop, 0.1 for SGD), which falls by the factor `gamma` in each epoch (by default, to 30% over the run).
    scheduler
        A learning-rate scheduler for your own optimiser.
    scheduler_every
        Whether the scheduler advances after every "step" or after every "epoch".
    weak, strong
        Functions that randomly alter one example, such as torchvision's transforms. The built-in views suit images of
        any size and scale, and are quicker, since they alter a whole batch at once. Pseudo-Label and Mean Teacher
        alter nothing unless they are given `weak`. Resize and normalise beforehand, and not in a view: the model also
        reads unaltered examples.
    observe
        Called with the network that predicts, after each epoch. The dict that it returns joins that epoch's entry.
    progress
        Whether a run of more than a few seconds shows a progress bar.
    **settings
        `epochs` (25); `steps_per_epoch` (16, or 0 for one pass over the pool); `labelled_batch` and `unlabelled_batch`
        (50 each); `a`, the weight of the unlabelled loss (1); `lr`; `gamma`; and any setting of the method. By default
        a ramp runs from a sixth of the epochs to three fifths, and a moving average spans a twentieth of the steps.
    """
    if not isinstance(model, nn.Module) or not any(each.requires_grad for each in model.parameters()):
        raise FewlabelError(f"model must be a torch module with parameters to train; got {type(model).__name__}.")
    method, device, network = as_method(method), device_of(model), Logits(model)
    inputs, labels = as_labelled("labelled", labelled, device)
    pool = as_inputs("unlabelled", unlabelled, device)
    weights = torch.ones(len(pool)) if weights is None else checked_weights("weights", weights, len(pool))
    data = Data(inputs, labels.to(device), pool, weights.to(device))
    if twice := settings.keys() & method.given:
        raise FewlabelError(f"{min(twice)} is given twice: to the method, and to train.")
    settings |= method.given
    own_optimizer = _checked_optimizer(model, optimizer, scheduler, settings)
    check_choice("scheduler_every", scheduler_every, ("step", "epoch"))
    full = _settings(method, settings | ({} if own_optimizer else {"optimizer": optimizer}), len(pool))
    _check_network(network, data, OUTPUTS_A_CLASS if isinstance(method, OpenMatch) else 1)
    if strong and _is_ours(method) and method.like in WITHOUT_STRONG_VIEW:
        raise FewlabelError(f"{type(method).__name__} has no use for strong. Give your view as weak.")
    views = {name: partial(_view_each, name, view) for name, view in (("weak", weak), ("strong", strong)) if view}

    with tqdm(total=full.epochs * full.steps_per_epoch, unit="step", delay=PROGRESS_AFTER, disable=not progress) as bar:
        trainer = Trainer(network, full.training, observe, own_optimizer, scheduler, scheduler_every, bar.update)
        trained, history = fit(method.changed(**views), network, data, full, trainer)
    return trained.network if isinstance(trained, Logits) else trained, history


def as_method(method: Any) -> Method:
    """A `Method`, from one, from its class, or from a function that gives a batch's unlabelled loss."""
    method = method() if isinstance(method, type) and issubclass(method, Method) else method
    if isinstance(method, Method):
        return method
    if not callable(method) or isinstance(method, nn.Module):
        raise FewlabelError(
            f"method must be a Method, such as FixMatch(), or a function of a batch; got {type(method).__name__}."
        )
    return Method().changed(unlabelled_loss=method)


def _is_ours(method: Method) -> bool:
    return bool(method.like) and type(method).__module__.startswith("fewlabel.")


def _settings(method: Method, given: dict[str, Any], pool_size: int) -> Settings:
    """The given settings, and defaults that fit the length of the run."""
    values = Settings.checked(given)
    if _is_ours(method):
        usual = Settings()
        if unread := given.keys() - vars(usual.training) - vars(getattr(usual, method.like)).keys():
            raise FewlabelError(f"{type(method).__name__} does not read {min(unread)}. Take it out.")
    epochs, steps = values["epochs"], values["steps_per_epoch"] or math.ceil(pool_size / values["unlabelled_batch"])
    end = given.get("ramp_end", max(epochs * 3 // 5, given.get("ramp_start", 0)))
    fitted = {"ramp_start": min(epochs // 6, end), "ramp_end": end, "eta": max(1 - 20 / (epochs * steps), 0)}
    fitted |= {"lr": 0.1 if values["optimizer"] == "sgd" else 1e-3, "gamma": 0.3 ** (1 / epochs)}
    return Settings(**fitted | given | {"steps_per_epoch": steps})


def _checked_optimizer(model: nn.Module, optimizer: Any, scheduler: Any, given: dict[str, Any]) -> Optimizer | None:
    """The reader's own optimiser, or None if one of ours is named."""
    if isinstance(optimizer, str):
        if scheduler is not None:
            raise FewlabelError("scheduler needs its own optimiser. Pass that as optimizer too.")
        return None
    if not isinstance(optimizer, Optimizer):
        raise FewlabelError(f"optimizer must be a name, or such as Adam(model.parameters()); got {optimizer!r}.")
    if not {each for group in optimizer.param_groups for each in group["params"]} & set(model.parameters()):
        raise FewlabelError("optimizer holds none of the parameters of model.")
    if ignored := given.keys() & {"lr", "gamma", "optimizer"}:
        raise FewlabelError(
            f"{min(ignored)} would be ignored, since your optimizer and scheduler set the learning rate."
        )
    if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
        raise FewlabelError("scheduler must be a scheduler of this optimizer.")
    if isinstance(scheduler, ReduceLROnPlateau):
        raise FewlabelError("scheduler cannot be ReduceLROnPlateau, which needs a score. Step it in observe instead.")
    return optimizer


def _check_network(network: Logits, data: Data, outputs_a_class: int) -> None:
    """Try two examples of each kind, so that a fault is named before training starts."""
    shapes = {}
    for name, inputs in (("labelled", data.labelled), ("unlabelled", data.unlabelled)):
        batch = loaded(first_two(inputs))
        if not isinstance(batch, Tensor):
            raise FewlabelError(f"The inputs of {name} must be tensors; got a {type(batch).__name__}.")
        shapes[name] = _kind(batch)
        try:
            logits = training.predict(network, batch)
        except RuntimeError as error:
            raise FewlabelError(f"model cannot read {name}, of {shapes[name]}: {first_line(error)}") from error
    if len(set(shapes.values())) > 1:
        raise FewlabelError("labelled holds {labelled}, but unlabelled holds {unlabelled}.".format(**shapes))
    classes = max(int(data.labels.max()) + 1, 2)
    if logits.ndim != 2 or logits.shape[1] < outputs_a_class * classes or logits.shape[1] % outputs_a_class:
        raise FewlabelError(
            f"model must give {outputs_a_class * classes} outputs an example, for the classes 0 to {classes - 1} of "
            f"labelled; it gives the shape {tuple(logits.shape[1:])}."
        )


def _view_each(name: str, view: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """One example at a time: given a batch, a torchvision transform would alter all of it in the same way."""
    try:
        altered = torch.stack([view(each.clone()) for each in inputs])
    except (TypeError, ValueError, RuntimeError) as error:
        raise FewlabelError(
            f"{name} must map one example, of {_kind(inputs)}, to a tensor: {first_line(error)}"
        ) from error
    if _kind(altered) != _kind(inputs):
        raise FewlabelError(
            f"{name} must keep the shape and type of an example, {_kind(inputs)}; got {_kind(altered)}. The model also "
            "reads unaltered examples, so resize and normalise them in the Dataset."
        )
    return altered


def _kind(inputs: Tensor) -> str:
    return f"{inputs.dtype} {tuple(inputs.shape[1:])}"
