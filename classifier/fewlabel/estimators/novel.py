"""`PseudoLabelClassifier` and `MeanTeacherClassifier`: paper 2's methods, for images or feature vectors."""

import copy
from inspect import getdoc
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import validate_data
from torch import Tensor, nn

from fewlabel.errors import FewlabelError, check_number, first_line
from fewlabel.estimators.base import FewLabelClassifier, training
from fewlabel.interface.train import predict, train
from fewlabel.later.networks import perceptron
from fewlabel.novel.mean_teacher import MeanTeacher
from fewlabel.novel.networks import network_a, network_b
from fewlabel.novel.pseudo_label import PseudoLabel
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.runtime.devices import pick_device, seeded
from fewlabel.training.borrowed import logits_of
from fewlabel.training.method import Method


def _logits_of(_network: nn.Module, _inputs: Any, output: Any) -> Tensor:
    """The pickles of an earlier release name this forward hook."""
    return logits_of(output)


class _NetworkClassifier(FewLabelClassifier):
    """X holds feature vectors (n, d), or images: (n, h, w), (n, c, h, w) or (n, h, w, c). It is standardised for you.
    In y, -1, None and NaN mark an unlabelled row.

    Parameters
    ----------
    network
        A torch module that gives one logit a class; a copy is trained, and gets images as (n, c, h, w). None takes the
        paper's network A for 28 x 28 greyscale, its B for 32 x 32 colour, and otherwise a small perceptron.
    epochs, steps_per_epoch
        The length of the run, in steps of 50 labelled and 50 unlabelled rows.
    lr
        Adam's learning rate.
    a
        The full weight of the unlabelled loss.
    beta
        Above 0, an unlabelled row is weighted down by its distance to the nearest labelled one (eq. 4).
    random_state
        A seed, for the same model every time.
    """

    _method: type[Method]

    def __init__(
        self,
        network: nn.Module | None = None,
        *,
        epochs: int = 25,
        steps_per_epoch: int = 16,
        lr: float = 1e-3,
        a: float = 1.0,
        beta: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.network = network
        self.epochs = epochs
        self.steps_per_epoch = steps_per_epoch
        self.lr = lr
        self.a = a
        self.beta = beta
        self.random_state = random_state

    @training()
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the labelled and the unlabelled rows."""
        for name in ("epochs", "steps_per_epoch"):
            check_number(name, getattr(self, name), 1, whole=True)
        check_number("beta", self.beta, 0)
        run = {name: getattr(self, name) for name in ("epochs", "steps_per_epoch", "lr", "a")}
        self.__dict__.pop("model_", None)
        inputs = self._inputs(X, reset=True)
        known, labels = self._read_labels(inputs, y)
        spread, self._centre = torch.std_mean(inputs, dim=0 if inputs.ndim == 2 else None, correction=0)
        self._spread = torch.where(spread > 0, spread, 1)
        inputs = (inputs - self._centre) / self._spread
        pool, weights = inputs[~known], torch.ones(int((~known).sum()))
        if len(pool) < 2:  # too few for a batch, so the labelled rows fill it up, with no weight
            pool, weights = torch.cat([pool, inputs[known]]), torch.cat([weights, torch.zeros(len(labels))])
        if self.beta:
            weights *= distance_weights(nearest_labelled_distance(pool, inputs[known]), self.beta)
        with seeded(self._seed()):
            model, labelled = self._new_network().to(pick_device()), (inputs[known], labels)
            self._check_network(model, inputs[:2])
            model, self.history_ = train(model, self._method(), labelled, pool, weights=weights, progress=False, **run)
        self.model_ = model.cpu().eval()
        return self

    def _inputs(self, X: Any, reset: bool) -> Tensor:
        inputs = torch.tensor(
            np.ascontiguousarray(validate_data(self, X, dtype=np.float32, allow_nd=True, reset=reset))
        )
        if inputs.ndim == 3:
            inputs = inputs[:, None]
        elif inputs.ndim == 4 and inputs.shape[3] <= 4 < inputs.shape[1]:
            inputs = inputs.permute(0, 3, 1, 2).contiguous()
        if reset:
            self._shape = list(inputs.shape[1:])
        elif list(inputs.shape[1:]) != self._shape:
            raise FewlabelError(f"The model was fitted on rows of shape {self._shape}; got {list(inputs.shape[1:])}.")
        return inputs

    def _new_network(self) -> nn.Module:
        if self.network is not None:
            if not isinstance(self.network, nn.Module):
                raise FewlabelError(f"network must be a torch module or None; got {self.network!r}.")
            return copy.deepcopy(self.network).cpu().float()
        papers = {(1, 28, 28): network_a, (3, 32, 32): network_b}.get(tuple(self._shape))  # type: ignore[arg-type]
        return papers(len(self.classes_)) if papers else perceptron(int(np.prod(self._shape)), len(self.classes_), 128)

    def _check_network(self, model: nn.Module, rows: Tensor) -> None:
        try:
            shape = tuple(predict(model, rows).shape[1:])
        except FewlabelError as error:
            cause = first_line(error.__cause__ or error)
            raise FewlabelError(f"network cannot read rows of shape {self._shape} ({cause}).") from error
        if shape != (len(self.classes_),):
            raise FewlabelError(f"network must give {len(self.classes_)} logits, one for each class; it gives {shape}.")

    def _logits(self, X: Any) -> Tensor:
        return predict(self.model_, (self._inputs(X, reset=False) - self._centre) / self._spread)

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        facts = {"shape": self._shape, "own_network": self.network is not None, "history": self.history_}
        return facts, {"centre": self._centre, "spread": self._spread, **self.model_.state_dict(prefix="network.")}

    def _restore(self, facts: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if facts["own_network"] and self.network is None:
            raise FewlabelError("This model has a network of your own. Give one like it: load(folder, network=module).")
        self._shape, self.history_ = facts["shape"], facts["history"]
        self._centre, self._spread = tensors.pop("centre"), tensors.pop("spread")
        self.model_ = self._new_network().eval()
        try:
            self.model_.load_state_dict({name.removeprefix("network."): value for name, value in tensors.items()})
        except RuntimeError as error:
            raise FewlabelError("network does not have the layers of the one that was saved.") from error


class PseudoLabelClassifier(_NetworkClassifier):
    __doc__ = f"Pseudo-Label (Lee, 2013), with the novel-classes paper's weights.\n\n{getdoc(_NetworkClassifier)}"
    _method = PseudoLabel


class MeanTeacherClassifier(_NetworkClassifier):
    __doc__ = f"Mean Teacher (Tarvainen and Valpola, 2017); the teacher predicts.\n\n{getdoc(_NetworkClassifier)}"
    _method = MeanTeacher
