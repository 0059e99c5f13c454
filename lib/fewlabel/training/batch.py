"""The examples of one step, and what the network makes of them."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from fewlabel.errors import FewlabelError
from fewlabel.training.borrowed import unrecorded
from fewlabel.training.views import View


def logits_and_features(model: nn.Module, inputs: Tensor, recorded: bool = True) -> tuple[Tensor, Tensor | None]:
    """The features are what the last linear layer reads. A pass that is not `recorded` leaves batch norm alone."""
    latest: dict[str, Tensor] = {}

    def keep(_: nn.Module, given: tuple[Tensor, ...]) -> None:
        latest["features"] = given[0]

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(keep))
        logits = model(inputs) if recorded else unrecorded(model, inputs)
    return logits, latest["features"][: len(inputs)] if latest else None


@dataclass
class Batch:
    """The examples of one step. Logits are computed when they are first read, unless the method's `read` sets them."""

    model: nn.Module  #: The network that is being trained.
    labelled: Tensor  #: m labelled examples.
    labels: Tensor  #: Their classes, (m,).
    unlabelled: Tensor  #: n unlabelled examples.
    rows: Tensor  #: Their places in the pool, (n,).
    weights: Tensor  #: Their weights, (n,). These are all 1 unless the pool is weighted.
    weak: View  #: Gives a lightly altered copy of some examples.
    strong: View  #: Gives a strongly altered copy.

    @cached_property
    def labelled_logits(self) -> Tensor:
        """(m, C), of the labelled examples' weak view."""
        logits, self._labelled_features = logits_and_features(self.model, self.weak(self.labelled))
        return logits

    @cached_property
    def logits(self) -> Tensor:
        """(n, C), which the unlabelled loss trains. They are of the weak view or, in FixMatch, of the strong view."""
        logits, self._features = logits_and_features(self.model, self.weak(self.unlabelled))
        return logits

    @cached_property
    def labelled_features(self) -> Tensor:
        """(m, width): what the network's last `nn.Linear` read when it gave `labelled_logits`."""
        return self._features_of(self.labelled_logits, "_labelled_features")

    @cached_property
    def features(self) -> Tensor:
        """(n, width): what the network's last `nn.Linear` read when it gave `logits`. They have a gradient."""
        return self._features_of(self.logits, "_features")

    def _features_of(self, logits: Tensor, name: str) -> Tensor:
        if (features := vars(self).get(name)) is None or len(features) != len(logits):
            raise FewlabelError(
                "A batch has features only if the network ends in an nn.Linear. If your read() sets the logits, "
                "let it set the features too."
            )
        return features

    @cached_property
    def target_logits(self) -> Tensor:
        """(n, C), with no gradient. They are of another weak view or, in Mean Teacher, the teacher's."""
        with torch.no_grad():
            return self.model(self.weak(self.unlabelled))

    @cached_property
    def labelled_target_logits(self) -> Tensor:
        """(m, C), the same for the labelled examples."""
        with torch.no_grad():
            return self.model(self.weak(self.labelled))

    @cached_property
    def probabilities(self) -> Tensor:
        """(n, C), the softmax of `target_logits`."""
        return self.target_logits.softmax(1)

    def read_together(self, views: Tensor) -> None:
        """Set both kinds of logits by one pass over `views`: of the labelled examples, and then of the unlabelled."""
        logits, features = logits_and_features(self.model, views)
        sizes = [len(self.labelled), len(self.unlabelled)]
        self.labelled_logits, self.logits = logits.split(sizes)
        if features is not None and len(features) == len(logits):
            self._labelled_features, self._features = features.split(sizes)

    def read_unrecorded(self, views: Tensor) -> None:
        """Set `logits` by a pass over `views` of the unlabelled examples, which leaves batch norm alone."""
        self.logits, self._features = logits_and_features(self.model, views, recorded=False)
