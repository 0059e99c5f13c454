"""Virtual adversarial training (Miyato et al., 2019): a prediction should withstand the worst small change."""

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div, normalize

from fewlabel.novel.loop import Batch, Method
from fewlabel.novel.views import weak_view

PROBE = 0.01  # its xi, as a share of the perturbation's length. A much smaller step would be lost to rounding


def divergence(targets: Tensor, logits: Tensor) -> Tensor:
    """(n,): KL(targets || softmax(logits)) of each example."""
    return kl_div(logits.log_softmax(1), targets, reduction="none").sum(1)


def _unit(directions: Tensor) -> Tensor:
    """Each is first scaled by its largest entry, since a confident prediction's gradient is too small to square."""
    rows = directions.flatten(1)
    return normalize(rows / rows.abs().amax(1, keepdim=True).clamp(min=1e-30)).view(directions.shape)


def worst_change(model: nn.Module, inputs: Tensor, targets: Tensor, length: Tensor) -> Tensor:
    """For each input, the change of this length that moves its prediction most, by one step of power iteration."""
    probe = (PROBE * length * _unit(torch.randn_like(inputs))).requires_grad_()
    (gradient,) = torch.autograd.grad(divergence(targets, model(inputs + probe)).sum(), probe)
    return length * _unit(gradient)


class VAT(Method):
    """Virtual adversarial training (Miyato et al., 2019) asks for the same prediction after the worst small change.

    The loss covers the unlabelled images. The paper's covers the few labelled ones too.

    Parameters
    ----------
    radius
        The root mean square of the change, as a share of the batch's standard deviation. The default is 0.3. The
        paper's epsilon is the change's whole length, which depends on the size and the scale of the images.
    """

    like = "vat"
    weak = staticmethod(weak_view)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        inputs = batch.weak(batch.unlabelled)
        length = self.settings.radius * inputs.std() * inputs[0].numel() ** 0.5
        self.model.eval()  # the noise of dropout would drown the probe
        with torch.no_grad():
            targets = self.model(inputs).softmax(1)
        changed = inputs + worst_change(self.model, inputs, targets, length)
        self.model.train()
        return (batch.weights * divergence(targets, self.model(changed))).mean()
