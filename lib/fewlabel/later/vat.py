"""Virtual adversarial training (Miyato et al., 2019): a prediction should withstand the worst small change."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fewlabel.runtime.devices import random_state, set_random_state
from fewlabel.runtime.examples import first_two, loaded
from fewlabel.settings import Amount
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import Borrowed, unrecorded
from fewlabel.training.method import Method
from fewlabel.training.views import weak_view

PROBE = 0.01  # its xi, as a share of the perturbation's length. A much smaller step would be lost to rounding


def divergence(targets: Tensor, logits: Tensor) -> Tensor:
    """(n,): KL(targets || softmax(logits)) of each example."""
    return (targets.xlogy(targets) - targets * logits.log_softmax(1)).sum(1)


def _unit(directions: Tensor) -> Tensor:
    """Each is first scaled by its largest entry, since a confident prediction's gradient is too small to square."""
    rows = directions.flatten(1)
    return normalize(rows / rows.abs().amax(1, keepdim=True).clamp(min=1e-30)).view(directions.shape)


def gradient_at(point: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """A stack of seeds needs `torch.func`, which not every network allows."""
    if torch.func.debug_unwrap(point) is not point:
        return torch.func.grad(function)(point).detach()
    return torch.autograd.grad(function(point.requires_grad_()), point)[0]


def with_one_mask(model: nn.Module, inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The logits of the inputs, with no gradient, and the model as a function that repeats that pass's dropout.

    Another mask would drown the probe. As in the authors' code, no pass moves batch norm's running statistics.
    """
    first = random_state()

    def again(inputs: Tensor) -> Tensor:
        now = random_state()
        set_random_state(first)
        logits = unrecorded(model, inputs)
        set_random_state(now)
        return logits

    with torch.no_grad():
        return unrecorded(model, inputs), again


def worst_change(model: Callable[[Tensor], Tensor], inputs: Tensor, targets: Tensor, length: Tensor) -> Tensor:
    """For each input, the change of this length that moves its prediction most, by one step of power iteration."""
    probe = PROBE * length * _unit(torch.randn_like(inputs))
    gradient = gradient_at(probe, lambda change: divergence(targets, model(inputs + change)).sum())
    return length * _unit(gradient)


@dataclass(init=False, eq=False, kw_only=True)
class VAT(Method):
    """Virtual adversarial training (Miyato et al., 2019) asks for the same prediction after the worst small change.

    The loss covers the unlabelled images. The paper's covers the few labelled ones too.

    Parameters
    ----------
    radius
        The root mean square of the change, as a share of the batch's standard deviation. The default is 0.1 in
        `train`, and 0.3 in a `Study`. The paper's epsilon is the change's whole length, which depends on the size and
        the scale of the images.
    """

    radius: Amount = 0.3

    safer = {"radius": 0.1}  # with a larger one, a common class takes over the examples at the edge of a rare one
    weak = staticmethod(weak_view)

    def start(self) -> None:
        if isinstance(self.model, Borrowed):
            fractions = loaded(first_two(self.data.unlabelled)).to(self.data.weights.dtype)
            self.model.try_on(fractions, "VAT makes small changes, but model cannot read fractions")

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        inputs = batch.weak(batch.unlabelled)
        inputs = inputs if inputs.is_floating_point() else inputs.to(batch.weights.dtype)
        length = self.radius * inputs.std() * inputs[0].numel() ** 0.5
        logits, model = with_one_mask(self.model, inputs)
        targets = logits.softmax(1)
        changed = inputs + worst_change(model, inputs, targets, length)
        return (batch.weights * divergence(targets, model(changed))).mean()
