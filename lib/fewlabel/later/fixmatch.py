"""FixMatch (Sohn et al., 2020): a confident prediction on a weak view of an image is the label of a strong view."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewlabel.errors import FewlabelError
from fewlabel.novel.pseudo_label import pseudo_label_loss
from fewlabel.settings import Share
from fewlabel.training.batch import Batch
from fewlabel.training.borrowed import learns_statistics
from fewlabel.training.method import Method
from fewlabel.training.views import weak_view


class WeakToStrong(Method):
    """What FixMatch and its successors share. They differ in their `mask`."""

    has_strong_view = True
    weak = staticmethod(weak_view)

    def read(self, batch: Batch) -> None:
        with torch.no_grad():
            batch.target_logits = self.model(batch.weak(batch.unlabelled))
        if learns_statistics(self.model):  # strong views would distort batch norm for the labelled images
            batch.read_unrecorded(batch.strong(batch.unlabelled))
        else:
            batch.read_together(torch.cat([batch.weak(batch.labelled), batch.strong(batch.unlabelled)]))

    def mask(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        """Its eq. 4: the mean cross-entropy over all unlabelled images, in which a masked one counts as 0."""
        self.kept = self.mask(batch)
        if getattr(self.kept, "shape", None) != batch.weights.shape:  # another shape would be broadcast unnoticed
            raise FewlabelError(
                f"mask must give a tensor of the shape {tuple(batch.weights.shape)}, one value an image."
            )
        self.note(kept=self.kept)
        return pseudo_label_loss(batch.logits, batch.probabilities.argmax(1), batch.weights * self.kept)


@dataclass(init=False, eq=False, kw_only=True)
class FixMatch(WeakToStrong):
    """FixMatch (Sohn et al., 2020) trains a strong view of an image toward the class predicted for a weak view.

    Its threshold does the work of a ramp. To try another threshold, define `mask` in a subclass. The history's `kept`
    is the mean of the mask.

    Parameters
    ----------
    confidence
        The least probability at which a pseudo-label counts. The default is 0.95.
    """

    confidence: Share = 0.95

    def mask(self, batch: Batch) -> Tensor:
        """How much each pseudo-label of the `batch` counts, (n,): true or false, or a number from 0 to 1."""
        return batch.probabilities.amax(1) >= self.confidence
