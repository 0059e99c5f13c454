"""The Π-model (Laine and Aila, 2017): two noisy passes over one image should give the same prediction."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewlabel.novel.mean_teacher import gaussian_ramp
from fewlabel.settings import Count
from fewlabel.training.batch import Batch
from fewlabel.training.method import Method
from fewlabel.training.views import weak_view


@dataclass(init=False, eq=False, kw_only=True)
class PiModel(Method):
    """The Π-model (Laine and Aila, 2017) asks for the same prediction on two weak views of an image.

    Dropout and other noise in the network make the two passes differ further. The gradient flows through both.

    Parameters
    ----------
    ramp_end
        The epoch at which the weight of the unlabelled loss reaches `a`.
    """

    ramp_end: Count = 15

    weak = staticmethod(weak_view)

    def ramp(self, epoch: int) -> float:
        return gaussian_ramp(epoch, self.a, self.ramp_end)

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        """Its Algorithm 1: the squared difference, averaged over the classes and over all images, labelled or not."""
        first = torch.cat([batch.labelled_logits, batch.logits])
        second = self.model(batch.weak(torch.cat([batch.labelled, batch.unlabelled])))
        weights = torch.cat([batch.weights.new_ones(len(batch.labels)), batch.weights])
        return (weights * (first.softmax(1) - second.softmax(1)).square().mean(1)).mean()
