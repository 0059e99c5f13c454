"""The training loop for images, for one seed. `stack.py` takes the same steps for many seeds at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ExponentialLR, LRScheduler

from fewlabel.errors import FewlabelError
from fewlabel.runtime.examples import loaded
from fewlabel.runtime.gpu import send
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import evaluating
from fewlabel.training.data import Data, drawn_rows
from fewlabel.training.descent import Descent, Terms
from fewlabel.training.method import Method, learnt_parts
from fewlabel.training.resume import Attributes, resumable

OPTIMIZERS: dict[str, Any] = {"sgd": torch.optim.SGD, "rmsprop": torch.optim.RMSprop, "adam": torch.optim.Adam}
History = list[dict[str, float]]
Observer = Callable[[nn.Module], dict[str, float]]  # sees the network that predicts, after each epoch


class OwnOptimiser(NamedTuple):
    """A reader's optimiser for the model, and the schedules that advance after each step and after each epoch."""

    optimizer: Optimizer | None = None
    each_step: Sequence[LRScheduler] = ()
    each_epoch: Sequence[LRScheduler] = ()


class Notes:
    """What a method notes for the history. The values stay on their device, so that a GPU is not made to wait."""

    def __init__(self) -> None:
        self.values: dict[str, list[Tensor]] = defaultdict(list)

    def __call__(self, **values: Tensor | float) -> None:
        for name, value in values.items():
            self.values[name].append(torch.as_tensor(value).detach().float().mean())

    def means(self) -> Terms:
        """Since the last call."""
        return {name: torch.stack(self.values.pop(name)).mean() for name in list(self.values)}


def fit(
    method: Method,
    model: nn.Module,
    data: Data,
    settings: Any,
    observe: Observer | None = None,
    own: OwnOptimiser | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> tuple[nn.Module, History]:
    """Train `model` in place, with no checks. Returns the network that predicts, and one entry for each epoch.

    `settings` has the fields of a `Training`. `observe` is as in `train`.
    """
    method, history = started(method, model, data, settings), History()
    descent, schedules = _descent(method, model, own or OwnOptimiser())

    def after_step(steps: int) -> None:
        method.after_step(steps)
        on_step()

    device, epochs = data.labels.device, enumerate(drawn_rows(data, settings))
    for epoch, drawn in resumable(epochs, state_of(method), descent, *schedules, history):
        steps = [(send(known, device), send(rows, device)) for known, rows in drawn]
        method.epoch = epoch
        method.start_epoch(torch.cat([rows for _, rows in steps]))
        losses = descent.run(steps, lambda step: [losses_of(method, *step)], after_step)
        history.append(entry_of(method, descent.steps, losses, observe))
        for schedule in schedules:
            schedule.step()
    return method.trained(), history


def losses_of(method: Method, known: Tensor, rows: Tensor) -> Terms:
    """One step's loss, on these labelled and unlabelled rows."""
    data = method.data
    labelled, unlabelled = loaded(data.labelled[known]), loaded(data.unlabelled[rows])
    views = method.weak, method.strong
    batch = Batch(method.model, labelled, data.labels[known], unlabelled, rows, data.weights[rows], *views)
    method.read(batch)
    supervised, unsupervised = method.labelled_loss(batch), method.unlabelled_loss(batch)
    if not isinstance(unsupervised, Tensor) or unsupervised.ndim:
        got = f"the shape {tuple(unsupervised.shape)}" if isinstance(unsupervised, Tensor) else repr(unsupervised)
        raise FewlabelError(f"The unlabelled loss must be a tensor with one number, such as a mean; got {got}.")
    weight = method.ramp(method.epoch) * cautious(supervised, method.caution)
    return {"loss": supervised + weight * unsupervised, "supervised": supervised, "unsupervised": unsupervised}


def cautious(supervised: Tensor, caution: float) -> Tensor | float:
    """A factor on the unlabelled loss, near 0 until the labels are learnt. Earlier guesses would confirm themselves.

    It is the probability of the right labels (their geometric mean), to the power `caution`.
    """
    return (-caution * supervised.detach()).exp() if caution else 1


def started(method: Method, model: nn.Module, data: Data, settings: Any) -> Method:
    """The copy of a method that one run works on. Modules of its own join the data's device and precision."""
    method = method.changed(model=model.train(), data=data, settings=settings, note=Notes())
    method.start()
    for weight in set(weights_of(method)) - set(model.parameters()):
        dtype = torch.float64 if data.weights.dtype == torch.float64 else weight.dtype
        weight.data = weight.data.to(data.weights.device, dtype)
    return method


def weights_of(method: Method) -> list[nn.Parameter]:
    """Those of its model, and of all that it keeps. A copy that gets no gradient, such as a teacher, does not move."""
    by_part = ([part] if isinstance(part, nn.Parameter) else part.parameters() for part in learnt_parts(method))
    return list(dict.fromkeys(each for weights in by_part for each in weights))


def state_of(method: Method) -> Attributes:
    """What a checkpoint holds of it: the model, and all that it keeps."""
    return Attributes(method, method.data.labels.device, leave_out=("data", "settings"))


def entry_of(method: Any, steps: int, values: Terms, observe: Observer | None) -> dict[str, float]:
    """An epoch's entry in the history, from the `values` of each term in its steps."""
    means = {
        name: each.float().mean().item() for name, each in (method.note.means() | values).items() if name != "loss"
    }
    with evaluating(method.model, method.trained()):
        seen = observe(method.trained()) if observe else {}
    return {"steps": steps, "a": method.ramp(method.epoch)} | means | seen


def optimiser_for(weights: Iterable[Tensor], settings: Any, **options: Any) -> tuple[Optimizer, LRScheduler]:
    """The one that the settings name, and its schedule, which lowers the rate by `gamma` after each epoch."""
    weights = list(weights)
    options |= {"fused": True} if weights[0].is_cuda and settings.optimizer != "rmsprop" else {}
    optimizer = OPTIMIZERS[settings.optimizer](weights, lr=settings.lr, **options)
    return optimizer, ExponentialLR(optimizer, settings.gamma)


def _descent(method: Method, model: nn.Module, own: OwnOptimiser) -> tuple[Descent, list[LRScheduler]]:
    """Our optimiser trains all that is not left to the reader's. Also gives the schedules that advance by the epoch."""
    optimizers, schedules, theirs = [], list(own.each_epoch), set[Tensor]()
    if own.optimizer:
        optimizers.append(own.optimizer)
        theirs = {*model.parameters(), *(each for group in own.optimizer.param_groups for each in group["params"])}
    if rest := [each for each in weights_of(method) if each not in theirs]:
        optimizer, schedule = optimiser_for(rest, method.settings)
        optimizers.append(optimizer)
        schedules.append(schedule)
    return Descent(method.data.labels.device, optimizers, own.each_step, rates="lr or a"), schedules
