"""A reader's network is only borrowed. Nothing of it may change but the weights that it was lent to have trained."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.examples import described, first_two, loaded

FEW = 16  # examples. A smaller batch gives batch norm a poor mean and variance
HALF = (torch.float16, torch.bfloat16)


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


def has_statistics(part: nn.Module) -> bool:
    """Whether it is a layer such as batch norm, which learns its inputs' mean and variance in training mode."""
    return getattr(part, "running_mean", None) is not None


def learns_statistics(model: nn.Module) -> bool:
    return any(part.training and has_statistics(part) for part in model.modules())


def unrecorded(model: nn.Module, inputs: Tensor) -> Tensor:
    """A pass that leaves no trace in batch norm's running statistics, for inputs unlike those that will be tested."""
    return functional_call(model, {name: each.clone() for name, each in model.named_buffers()}, inputs)


def _modes(model: nn.Module) -> dict[str, bool]:
    return {name: part.training for name, part in model.named_modules(remove_duplicate=False)}


def _set_modes(model: nn.Module, modes: dict[str, bool]) -> None:
    for name, part in model.named_modules(remove_duplicate=False):  # each before its own parts, which it also sets
        if part.training != modes.get(name, part.training):
            part.train(modes[name])


@contextmanager
def evaluating(*models: nn.Module) -> Iterator[None]:
    """Evaluation mode inside the block. Afterwards every part has the mode that it had before."""
    before = [_modes(model) for model in models]
    try:
        for model in models:
            model.eval()
        yield
    finally:
        for model, modes in zip(models, before, strict=True):
            _set_modes(model, modes)


def _resting(network: nn.Module, trained: Collection[Tensor]) -> list[nn.Module]:
    """The parts that stay in evaluation mode: the frozen ones, and layers that the reader has switched off.

    A whole network in evaluation mode says nothing, since that is how a pre-trained one is loaded.
    """
    found = []
    for part in network.modules():
        if (weights := list(part.parameters())) and not any(each in trained for each in weights):
            found.append(part)
        elif part.training:
            found += [layer for layer in part.children() if not layer.training and not list(layer.children())]
        elif network.training and has_statistics(part):
            found.append(part)
    return found


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    return dict(model.named_parameters()) | dict(model.named_buffers())


class Borrowed(nn.Module):
    """Stands for a reader's network in our loops, which may then call `train()` and `eval()` as they like."""

    reads: torch.dtype | None = None  # the type that inputs are given, if the network cannot read their own
    resting: Collection[nn.Module] = ()
    least_batch = 2  # a smaller one is normalised by batch norm's running statistics, and adds nothing to them

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.training = network, network.training
        self.modes, self.halves = _modes(network), dict[str, torch.dtype]()

    def expect(self, labels: int, batch: int) -> None:
        """Keep a tiny pool out of batch norm's statistics, unless the labelled examples come in batches as small."""
        self.least_batch = max(min(FEW, labels // math.ceil(labels / batch)), 2)

    @contextmanager
    def lent(self, trained: Collection[Tensor] = (), widen: bool = False) -> Iterator[None]:
        """For the block, in which those weights are `trained`. To `widen` half precision keeps small steps alive."""
        gradients = {each: each.grad for each in self.parameters()}
        self.resting = _resting(self.network, trained)
        try:
            self.zero_grad()
            if widen and any(each.dtype in HALF for each in trained):
                self.halves = {name: each.dtype for name, each in _tensors(self).items() if each.dtype in HALF}
                self._retype(dict.fromkeys(self.halves, torch.float32))
            with torch.inference_mode(False), torch.enable_grad():
                yield
        finally:
            self.give_back()
            for each, gradient in gradients.items():
                each.grad = gradient

    def give_back(self) -> nn.Module:
        """The network, with the modes and the precision that it came with."""
        _set_modes(self.network, self.modes)
        self._retype(self.halves)
        return self.network

    def _retype(self, types: dict[str, torch.dtype]) -> None:
        for name, each in _tensors(self).items():
            if name in types:
                each.data = each.data.to(types[name])

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self.resting:
            part.eval()
        return self

    def forward(self, inputs: Any) -> Any:
        if not isinstance(inputs, Tensor):
            return self.output(inputs)
        inputs = inputs.to(self.reads or inputs.dtype, copy=True)  # the network may work in place
        if len(inputs) >= self.least_batch:
            return self.output(inputs)
        with evaluating(*filter(has_statistics, self.modules())):
            # One example goes in twice, since a `squeeze()` in the network would drop its axis.
            return self.output(torch.cat([inputs, inputs]))[:1] if len(inputs) == 1 else self.output(inputs)

    def output(self, inputs: Any) -> Any:
        return self.network(inputs)

    @torch.no_grad()
    def try_on(self, inputs: Any, fault: str) -> Any:
        """The output for two of the inputs. If the network cannot read their type, it gets that of its weights."""
        batch, errors = loaded(first_two(inputs)), []
        types = [each.dtype for each in self.parameters() if each.is_floating_point() and isinstance(batch, Tensor)]
        for dtype in dict.fromkeys([self.reads, *types]):
            self.reads = dtype
            try:
                with evaluating(self):
                    return self(batch)
            except FewlabelError:
                raise
            except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
                errors.append(error)
        raise FewlabelError(f"{fault}, of {described(batch)}: {first_line(errors[0])}") from errors[0]
