"""The steps of `loop.py` for many seeds at once, since one seed's step is far too small to keep a GPU busy.

Each seed keeps its own method, network, images and batches. Their weights lie side by side in tensors that have a first
axis for the seed, and `vmap` runs the method's own code on all of them. What happens once an epoch runs seed by seed.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Number
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn, vmap
from torch.func import functional_call

from fewlabel.runtime.gpu import Replayed, send, tensor_cores
from fewlabel.training.data import Data, drawn_rows
from fewlabel.training.descent import Descent, Terms
from fewlabel.training.loop import History, Notes, Observer, entry_of, losses_of, optimiser_for, started, state_of
from fewlabel.training.method import Method
from fewlabel.training.products import swap_layers
from fewlabel.training.resume import resumable

RANDOMNESS = "different"  # each seed has views and dropout masks of its own
STEPS_WORTH_A_GRAPH = 100  # in an epoch, since a graph is recorded anew for each


class Unstackable(Exception):
    """The seeds must be trained one by one. Its message says why."""


class Member:
    """One seed's run before its first step. It takes over torch's random state, and draws its batches from that."""

    def __init__(
        self, method: Method, model: nn.Module, data: Data, settings: Any, observe: Observer | None = None
    ) -> None:
        self.method, self.observe, self.history = started(method, model, data, settings), observe, History()
        self.epochs = drawn_rows(data, settings, torch.Generator().set_state(torch.get_rng_state()))


class Modules(nn.ModuleDict):
    """All that a method keeps, its model included. `functional_call` lends them other weights while a `work` runs."""

    def __init__(self, method: Method) -> None:
        super().__init__({f"_{name}": each for name, each in vars(method).items() if isinstance(each, nn.Module)})

    def forward(self, work: Callable[[], Any]) -> Any:
        return work()

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.named_parameters()) | dict(self.named_buffers())


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Number | str | FunctionType | None)


def _kept_by(method: Method) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Its tensors, which may differ from seed to seed, and its plain values, which may not."""
    tensors, plain = {}, {}
    for name, value in vars(method).items():
        is_hook = callable(getattr(Method, name, None))  # a view or a loss, which all seeds were given alike
        if is_hook or name in ("data", "settings", "note") or isinstance(value, nn.Module):
            continue
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            tensors[name] = value
        elif _is_plain(value):
            plain[name] = value
        else:
            raise Unstackable(f"its {name} is a {type(value).__name__}, and not a tensor, a module or a plain value")
    return tensors, plain


class Stack:
    """The members' weights and data, side by side. Each member's own network is a view of its part of them."""

    def __init__(self, methods: Sequence[Method]) -> None:
        self.methods, self.own = methods, [Modules(method).tensors() for method in methods]
        self.data = Data(*map(torch.stack, zip(*(method.data for method in methods), strict=True)))
        self.weights = {}
        for name, first in self.own[0].items():
            stacked = torch.stack([each[name].detach() for each in self.own]).contiguous()
            for each, view in zip(self.own, stacked, strict=True):
                each[name].data = view
            self.weights[name] = stacked.detach().requires_grad_(first.requires_grad)

    def start_epoch(self, epoch: int, rows: Tensor) -> None:
        """Each member starts on its own `rows`. Then a copy of the first stands for them all."""
        for method, own in zip(self.methods, rows, strict=True):
            method.epoch = epoch
            method.start_epoch(own)
        tensors, plain = zip(*map(_kept_by, self.methods), strict=True)
        if differing := [name for name, value in plain[0].items() if any(each[name] != value for each in plain)]:
            raise Unstackable(f"its {differing[0]} differs from seed to seed, and is no tensor")
        device, first = rows.device, self.methods[0]
        self.state = {name: torch.stack([each[name] for each in tensors]).to(device) for name in tensors[0]}
        shared = [*self.own[0].values(), *tensors[0].values(), first.data, first.settings]
        self.method: Any = copy.deepcopy(first, {id(each): each for each in shared} | {id(first.note): Notes()})
        self.modules = Modules(self.method)
        self._check_modules(first)
        swap_layers(self.modules)

    def _check_modules(self, method: Method) -> None:
        now = {name: (id(each), each.requires_grad) for name, each in Modules(method).tensors().items()}
        if now != {name: (id(each), self.weights[name].requires_grad) for name, each in self.own[0].items()}:
            raise Unstackable("it makes or freezes a module while it trains")

    def on_each_seed(self, work: Callable[..., Any], *inputs: Tensor) -> Terms:
        """`work(method, *inputs)`, on each seed's weights, state and data. Gives its terms, and what it noted."""

        def on_one(weights: Terms, state: Terms, data: Data, *inputs: Tensor) -> tuple[Terms, Terms]:
            vars(self.method).update(state, data=data)
            terms = functional_call(self.modules, weights, lambda: work(self.method, *inputs))
            kept = _kept_by(self.method)[0].items()
            changed = {name: each.detach() for name, each in kept if each is not state.get(name)}
            return self.method.note.means() | (terms or {}), changed

        terms, changed = vmap(on_one, randomness=RANDOMNESS)(self.weights, self.state, self.data, *inputs)
        self.state = {name: each for name, each in self.state.items() if name in _kept_by(self.method)[0]}
        self.state |= {name: each.contiguous() for name, each in changed.items()}
        return terms

    def step(self, descent: Descent, known: Tensor, rows: Tensor, steps: Any) -> Terms:
        """The seeds' losses are summed, so that each seed's weights get the gradient of its own loss."""
        terms = self.on_each_seed(losses_of, known, rows)
        descent.step([{"loss": terms.pop("loss").sum()}])
        terms |= self.on_each_seed(lambda method: method.after_step(steps) and None)
        return {name: each.detach() for name, each in terms.items()}

    def end_epoch(self) -> None:
        """Each member gets its part of what the method now keeps."""
        self._check_modules(self.method)
        for place, method in enumerate(self.methods):
            vars(method).update(copy.deepcopy(_kept_by(self.method)[1]))
            vars(method).update({name: each[place] for name, each in self.state.items()})


def stacked_epochs(members: Sequence[Member], device: torch.device) -> Iterator[list[Sequence[Tensor]]]:
    """Each epoch's batches of labelled rows, and its batches of unlabelled rows."""
    for by_seed in zip(*(member.epochs for member in members), strict=True):
        both = []
        for side in (0, 1):
            rows = torch.stack([torch.cat([step[side] for step in steps]) for steps in by_seed])
            both.append(send(rows, device).split([len(step[side]) for step in by_seed[0]], dim=1))
        yield both


def fit_stack(members: Sequence[Member], replay: bool = False) -> list[tuple[nn.Module, History]]:
    """Train members that have the same method and settings. Returns what `loop.fit` would for each.

    A seed whose loss stops being finite does not disturb the others. Only its history shows it. `replay` records the
    steps as CUDA graphs, and suits only a method whose steps keep nothing but its modules, and never read a number.
    """
    stack = Stack([member.method for member in members])
    settings, device = members[0].method.settings, stack.data.labels.device
    options = {"capturable": True} if device.type == "cuda" and settings.optimizer != "sgd" else {}
    optimizer, schedule = optimiser_for(
        [each for each in stack.weights.values() if each.requires_grad], settings, **options
    )
    descent = Descent(torch.device("cpu"), [optimizer])  # a loss scale would let one broken seed stop them all
    saved = [part for member in members for part in (state_of(member.method), member.history)]

    with tensor_cores():
        for epoch, (labelled, pool) in resumable(enumerate(stacked_epochs(members, device)), *saved, descent, schedule):
            stack.start_epoch(epoch, torch.cat(list(pool), dim=1))
            done = (epoch + 1) * len(pool)
            step: Any = partial(stack.step, descent)
            counts: Any = range(done - len(pool) + 1, done + 1)
            if replay and len(pool) >= STEPS_WORTH_A_GRAPH:
                step, counts = Replayed(step), send(torch.tensor(counts, dtype=stack.data.weights.dtype), device)
            by_step = [step(*inputs) for inputs in zip(labelled, pool, counts, strict=True)]
            stack.end_epoch()
            names = dict.fromkeys(name for terms in by_step for name in terms)
            values = {name: torch.stack([each[name] for each in by_step if name in each]).cpu() for name in names}
            for place, member in enumerate(members):
                own = {name: each[:, place] for name, each in values.items()}
                member.history.append(entry_of(member.method, done, own, member.observe))
            schedule.step()
    return [(member.method.trained(), member.history) for member in members]
