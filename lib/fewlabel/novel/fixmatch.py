"""FixMatch (Sohn et al., 2020): a confident prediction on a weak view of an image is the label of a strong view."""

import torch
from torch import Tensor

from fewlabel.errors import FewlabelError
from fewlabel.novel.loop import Batch, Method
from fewlabel.novel.pseudo_label import pseudo_label_loss
from fewlabel.novel.views import weak_view
from fewlabel.runtime.borrowed import learns_statistics, unrecorded


class FixMatch(Method):
    """FixMatch (Sohn et al., 2020) trains a strong view of an image toward the class predicted for a weak view.

    Its threshold does the work of a ramp. To try another threshold, define `mask` in a subclass. The history's `kept`
    is the mean of the mask.

    Parameters
    ----------
    confidence
        The least probability at which a pseudo-label counts. The default is 0.95.
    """

    like = "fixmatch"
    weak = staticmethod(weak_view)

    def read(self, batch: Batch) -> None:
        with torch.no_grad():
            batch.target_logits = self.model(batch.weak(batch.unlabelled))
        if learns_statistics(self.model):  # strong views would distort batch norm for the labelled images
            batch.logits = unrecorded(self.model, batch.strong(batch.unlabelled))
        else:
            logits = self.model(torch.cat([batch.weak(batch.labelled), batch.strong(batch.unlabelled)]))
            batch.labelled_logits, batch.logits = logits.split([len(batch.labelled), len(batch.unlabelled)])

    def mask(self, batch: Batch) -> Tensor:
        """How much each pseudo-label of the `batch` counts, (n,): true or false, or a number from 0 to 1."""
        return batch.probabilities.amax(1) >= self.settings.confidence

    def unlabelled_loss(self, batch: Batch) -> Tensor:
        """Its eq. 4: the mean cross-entropy over all unlabelled images, in which a masked one counts as 0."""
        self.kept = self.mask(batch)
        if getattr(self.kept, "shape", None) != batch.weights.shape:  # another shape would be broadcast unnoticed
            raise FewlabelError(
                f"mask must give a tensor of the shape {tuple(batch.weights.shape)}, one value an image."
            )
        self.note(kept=self.kept)
        return pseudo_label_loss(batch.logits, batch.probabilities.argmax(1), batch.weights * self.kept)


fixmatch = FixMatch()  # fixmatch(model, data, settings) trains
