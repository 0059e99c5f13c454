"""`train` and `predict` for a reader's own network and data: they check the arguments, and call the loop."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from tqdm.auto import tqdm

from fewlabel.errors import FewlabelError, check_choice, first_line
from fewlabel.interface.flat import NAMES, Settings, chosen_settings, configured, our_fields, own_parameters
from fewlabel.later.openmatch import OpenSetNetwork
from fewlabel.runtime.devices import random_state, set_random_state
from fewlabel.runtime.examples import as_inputs, as_labelled, checked_weights, described, first_two, float_type, loaded
from fewlabel.runtime.gpu import device_of
from fewlabel.training import data as training
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import HALF, Borrowed, logits_of
from fewlabel.training.data import Data, Training
from fewlabel.training.loop import History, Observer, OwnOptimiser, fit
from fewlabel.training.method import Method
from fewlabel.training.views import weak_or_unchanged, weak_view

PROGRESS_AFTER = 3  # seconds
SMALL_POOL = 32  # examples


class Logits(Borrowed):
    """Any network, as one that gives just its logits, in full precision."""

    def output(self, inputs: Any) -> Tensor:
        logits = logits_of(self.network(inputs))
        return logits.float() if logits.dtype in HALF else logits


def predict(model: nn.Module, inputs: Any) -> Tensor:
    """The logits (n, C) of any number of inputs, on the CPU, with dropout off. The model is left as it was.

    Parameters
    ----------
    model
        A model that `train` or `train_cest` has returned.
    inputs
        A tensor, an array, a list, a table or a `Dataset`. Of (input, label) pairs, the labels are not read.
    """
    if not isinstance(model, nn.Module) or not list(model.parameters()):
        raise FewlabelError(f"model must be a torch module with parameters; got {type(model).__name__}.")
    network, inputs = Logits(model), as_inputs("inputs", inputs, device_of(model), float_type(model))
    network.try_on(inputs, "model cannot read inputs")
    return training.predict(network, inputs).cpu()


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

    Frozen parts run in evaluation mode. Afterwards, every part has the mode that it had before.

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
        The pool, as a tensor, an array, a list, a table or a `Dataset`. Its labels, if it has any, are not read.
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
        Called after each epoch with the network that predicts, in evaluation mode. If it returns a dict, that joins the
        epoch's entry. The modes that it sets and the random numbers that it draws do not affect training.
    progress
        Whether a run of more than a few seconds shows a progress bar.
    **settings
        `epochs` (25); `steps_per_epoch` (16, or 0 for one pass over the pool); `labelled_batch` and `unlabelled_batch`
        (50 each); `a`, the weight of the unlabelled loss (1); `caution`, which holds that loss back until the labels
        are learnt (0); `lr`; `gamma`; and any setting of the method. By default a ramp runs from a sixth of the epochs
        to three fifths, and a moving average spans a twentieth of the steps. Pseudo-Label, FlexMatch, FreeMatch and
        SoftMatch have `caution=3` by default. Methods with pseudo-labels have a lower `a` for under 32 examples.
    """
    if not isinstance(model, nn.Module) or not any(each.requires_grad for each in model.parameters()):
        raise FewlabelError(f"model must be a torch module with parameters to train; got {type(model).__name__}.")
    method, device, dtype = as_method(method), device_of(model), float_type(model)
    if method.outputs_a_class > 1 and isinstance(model, OpenSetNetwork):  # from an earlier call
        model = model.network
    inputs, labels = as_labelled("labelled", labelled, device, dtype)
    pool = as_inputs("unlabelled", unlabelled, device, dtype)
    weights = torch.ones(len(pool)) if weights is None else checked_weights("weights", weights, len(pool))
    data = Data(inputs, labels.to(device), pool, weights.to(device, dtype))
    chosen, theirs = chosen_settings(method), own_parameters(method).keys() - vars(Training()).keys()
    if twice := settings.keys() & chosen:
        raise FewlabelError(f"{min(twice)} is given twice: to the method, and to train.")
    method = method.changed(**{name: settings.pop(name) for name in theirs & settings.keys()})
    settings |= chosen
    own_optimizer = _checked_optimizer(model, optimizer, scheduler, settings)
    check_choice("scheduler_every", scheduler_every, ("step", "epoch"))
    own = OwnOptimiser(own_optimizer, **{f"each_{scheduler_every}": [scheduler] if scheduler else []})
    full = _settings(method, settings | {"optimizer": "adam" if own_optimizer else optimizer}, len(pool))
    if strong and type(method) in NAMES and not method.has_strong_view:
        raise FewlabelError(f"{type(method).__name__} has no use for strong. Give your view as weak.")
    views: dict[str, Any] = {"weak": weak_or_unchanged} if method.weak is weak_view else {}
    views |= {name: partial(_view_each, name, view) for name, view in (("weak", weak), ("strong", strong)) if view}

    network, observer = Logits(model), partial(_observed, observe) if observe else None
    network.expect(len(labels), full.labelled_batch)
    with network.lent(_trained_by(own_optimizer, model), widen=not own_optimizer):
        _check_network(network, data, method)
        steps = full.epochs * full.steps_per_epoch
        with tqdm(total=steps, unit="step", delay=PROGRESS_AFTER, disable=not progress) as bar:
            method = configured(method, full).changed(**views)
            trained, history = fit(method, network, data, full, observer, own, bar.update)
        trained.eval()  # unless it is given back, a network that a reader's method has made stays so
    if isinstance(trained, Logits):  # it may be a copy, such as a teacher
        return trained.give_back(), history
    return _unwrapped(trained), history


def _unwrapped(network: nn.Module) -> nn.Module:
    """The network that predicts, with the `state_dict` of the reader's own."""
    if isinstance(network, OpenSetNetwork):
        return OpenSetNetwork(_unwrapped(network.network))
    return network.network if isinstance(network, Logits) else network


def _observed(observe: Observer, network: nn.Module) -> dict[str, float]:
    state = random_state()  # even a `DataLoader` that does not shuffle draws a number
    found = observe(_unwrapped(network))
    set_random_state(state)
    if not isinstance(found, dict | None):
        raise FewlabelError(f"observe must return a dict or nothing; got {type(found).__name__}.")
    return found or {}


def _trained_by(optimizer: Optimizer | None, model: nn.Module) -> set[Tensor]:
    """The model's weights that are not frozen, and that the reader's optimiser holds if there is one."""
    free: set[Tensor] = {each for each in model.parameters() if each.requires_grad}
    return free & {each for group in optimizer.param_groups for each in group["params"]} if optimizer else free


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


def weight_of_pool(size: int) -> float:
    """The default weight of a loss on unsure guesses. A network would learn those of a small pool by heart."""
    return min(size / SMALL_POOL, 1) ** 2


def _settings(method: Method, given: dict[str, Any], pool_size: int) -> Settings:
    """The given settings, and defaults that fit the length of the run."""
    values = Settings.checked(given)
    unread = given.keys() - vars(Training()).keys() - set(our_fields(method))
    if unread and type(method) in NAMES:  # a reader's class may read any of them off `self.settings`
        raise FewlabelError(f"{type(method).__name__} does not read {min(unread)}. Take it out.")
    epochs, steps = values["epochs"], values["steps_per_epoch"] or math.ceil(pool_size / values["unlabelled_batch"])
    end = given.get("ramp_end", max(epochs * 3 // 5, given.get("ramp_start", 0)))
    fitted = {"ramp_start": min(epochs // 6, end), "ramp_end": end, "eta": max(1 - 20 / (epochs * steps), 0)}
    fitted |= {"lr": 0.1 if values["optimizer"] == "sgd" else 1e-3, "gamma": 0.3 ** (1 / epochs)} | method.safer
    if "caution" in method.safer or method.has_strong_view:
        fitted["a"] = weight_of_pool(pool_size)
    return Settings(**fitted | given | {"steps_per_epoch": steps})


def _checked_optimizer(model: nn.Module, optimizer: Any, scheduler: Any, given: dict[str, Any]) -> Optimizer | None:
    """The reader's own optimiser, or None if one of ours is named."""
    if isinstance(optimizer, str):
        if scheduler is not None:
            raise FewlabelError("scheduler needs its own optimiser. Pass that as optimizer too.")
        return None
    if not isinstance(optimizer, Optimizer):
        raise FewlabelError(f"optimizer must be a name, or such as Adam(model.parameters()); got {optimizer!r}.")
    if not _trained_by(optimizer, model):
        raise FewlabelError("optimizer holds none of the parameters of model that require a gradient.")
    if isinstance(optimizer, torch.optim.LBFGS):
        raise FewlabelError("optimizer cannot be LBFGS, which needs the same loss several times in a step.")
    if ignored := given.keys() & {"lr", "gamma", "optimizer"}:
        raise FewlabelError(
            f"{min(ignored)} would be ignored, since your optimizer and scheduler set the learning rate."
        )
    if scheduler is not None and getattr(scheduler, "optimizer", None) is not optimizer:
        raise FewlabelError("scheduler must be a scheduler of this optimizer.")
    if isinstance(scheduler, ReduceLROnPlateau):
        raise FewlabelError("scheduler cannot be ReduceLROnPlateau, which needs a score. Step it in observe instead.")
    return optimizer


def _check_network(network: Logits, data: Data, method: Method) -> None:
    """Try two examples of each kind, so that a fault is named before training starts."""
    batches = {"labelled": loaded(first_two(data.labelled)), "unlabelled": loaded(first_two(data.unlabelled))}
    for name, batch in batches.items():
        if not isinstance(batch, Tensor):
            raise FewlabelError(f"The inputs of {name} must be tensors; got a {type(batch).__name__}.")
        logits = network.try_on(batch, f"model cannot read {name}")
    first, second = batches.values()  # bytes run to 255, and the other's values most likely do not
    if first.shape[1:] != second.shape[1:] or (first.dtype == torch.uint8) != (second.dtype == torch.uint8):
        raise FewlabelError(f"labelled holds {described(first)}, but unlabelled holds {described(second)}.")
    classes, outputs_a_class = max(int(data.labels.max()) + 1, 2), method.outputs_a_class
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
            f"{name} must map one example, of {described(inputs)}, to a tensor: {first_line(error)}"
        ) from error
    if described(altered) != described(inputs):
        raise FewlabelError(
            f"{name} must keep the shape and type of an example, {described(inputs)}; got {described(altered)}. "
            "The model also reads unaltered examples, so resize and normalise them in the Dataset."
        )
    return altered
