"""Runs a student's function beside ours, and says how its values or its gradients differ."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fewlabel.errors import first_line

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
BLANK = "*In Jupyter, put your code in place of the dots, and run the cell.*"


@dataclass(frozen=True)
class CodeExercise:
    """The gradient is checked for each argument that is a tensor with `requires_grad`."""

    solution: Function
    cases: list[Arguments]
    hint: str
    slips: dict[str, Function]  # the cause of a usual mistake, and a function that makes it
    small: list[Arguments]  # inputs that a student can work out by hand, the smallest first
    hard_cases: dict[str, Arguments] = field(default_factory=dict)  # what to say of a function that fails only here
    nan_gradient: str = "Look for a logarithm, a root or a division at 0."
    is_ordered: bool = True  # or else the result's entries may come in any order


class Mistake(Exception):
    """What is wrong with a student's function, in words for the student."""


class Blank(Mistake):
    """The function still returns the dots that it was handed out with."""


def _same(given: Tensor, right: Tensor) -> bool:
    return given.shape == right.shape and torch.allclose(given, right, rtol=1e-3, atol=1e-4)


def _as_code(text: str) -> str:
    return "`" + text.replace("`", "'") + "`"


def _shown(value: Any) -> str:
    """A number, or a tensor or a tuple of tensors with their entries."""
    if isinstance(value, Tensor):
        return _shown(value.tolist())
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(f'{name}={_shown(each)}' for name, each in value._asdict().items())})"  # type: ignore[attr-defined]
    return str(value) if isinstance(value, bool) else f"{value + 0:.4g}"


def _described(exercise: CodeExercise, arguments: Arguments, in_full: bool = False) -> str:
    """Such as "`logits` of shape (6, 3), `tau` = 5"."""
    parts = []
    for name, value in zip(inspect.signature(exercise.solution).parameters, arguments, strict=False):
        if in_full or isinstance(value, int | float):
            parts.append(f"`{name}` = {_shown(value)}")
        else:
            parts.append(f"`{name}` of shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"`{name}`")
    return ", ".join(parts)


def _call(exercise: CodeExercise, function: Function, arguments: Arguments) -> tuple[Tensor, Arguments]:
    """The function's result, and the copy of the arguments that it worked on."""
    copies = copy.deepcopy(arguments)
    try:
        result = function(*copies)
    except Exception as error:  # a student's code may raise anything
        raised = _as_code(f"{type(error).__name__}: {first_line(error)}")
        raise Mistake(f"Given {_described(exercise, arguments)}, your function raised {raised}.") from error
    if result is ...:
        raise Blank
    if result is None:
        raise Mistake("Your function returns nothing. Is a `return` missing?")
    try:
        value = torch.as_tensor(result).double()
    except (TypeError, ValueError, RuntimeError) as error:
        raise Mistake(f"Return a tensor or a number, and not a {_as_code(type(result).__name__)}.") from error
    return value if exercise.is_ordered else value.flatten().sort().values, copies


def _gradients(exercise: CodeExercise, function: Function, arguments: Arguments) -> dict[str, Tensor]:
    """Of a weighted sum of the result's entries. With equal weights, two errors could cancel."""
    value, copies = _call(exercise, function, arguments)
    if value.requires_grad:
        (value.flatten() * torch.linspace(1, 2, value.numel())).sum().backward()
    return {
        name: torch.zeros_like(each) if each.grad is None else each.grad
        for name, each in zip(inspect.signature(exercise.solution).parameters, copies, strict=False)
        if isinstance(each, Tensor) and each.requires_grad
    }


def _pattern(given: Tensor, right: Tensor) -> str:
    """What the wrong entries have in common: a sign, a constant or a factor. It is empty if they have nothing."""
    if len(given) < 2 or _same(right, right[:1].expand_as(right)):
        return ""
    gap, ratio = given - right, given / right
    if _same(given, -right):
        return "has the wrong sign"
    if _same(given, right + gap.mean()):
        return f"is too {'high' if gap[0] > 0 else 'low'} by a constant, {gap.mean().abs():.4g}"
    if ratio.median() != 0 and _same(given, right * ratio.median()):
        return f"is {ratio.median():.4g} times what it should be"
    return ""


def _kind_of_difference(given: Tensor, right: Tensor) -> str:
    """A sentence about two flat tensors that differ. An entry that is 0 in both fits any sign or factor."""
    is_wrong = ~torch.isclose(given, right, rtol=1e-3, atol=1e-4)
    pattern = _pattern(given[is_wrong], right[is_wrong])
    is_scaled = "constant" not in pattern and pattern and not right[~is_wrong].any()
    if is_wrong.all() or is_scaled:
        return pattern and f"Your result {pattern}."
    said = f"You are right for {(~is_wrong).sum()} of {len(given)} values, so look for one wrong case or branch."
    return f"{said} There your result {pattern}." if pattern else said


def _smallest_failure(exercise: CodeExercise, function: Function) -> str:
    for arguments in exercise.small:
        with suppress(Mistake):  # such as the error of a function that needs a larger batch
            given, right = (_call(exercise, each, arguments)[0] for each in (function, exercise.solution))
            if given.shape == right.shape and not _same(given, right):
                inputs = _described(exercise, arguments, in_full=True)
                return f"Given {inputs}, the result should be {_shown(right)}. Yours is {_shown(given)}."
    return ""


def _check_values(exercise: CodeExercise, function: Function, cases: list[Arguments]) -> None:
    def values(of: Function) -> list[Tensor]:
        return [_call(exercise, of, arguments)[0].detach() for arguments in cases]

    yours, ours = values(function), values(exercise.solution)
    failed = [case for case in zip(cases, yours, ours, strict=True) if not _same(*case[1:])]
    if not failed:
        return
    for cause, slip in exercise.slips.items():
        if all(map(_same, yours, values(slip))):
            raise Mistake(cause)
    for arguments, given, right in failed:
        if given.shape != right.shape:
            wanted = f"have the shape {tuple(right.shape)}" if right.ndim else "be one number"
            found = f"the result should {wanted}. Yours has the shape {tuple(given.shape)}."
            raise Mistake(f"Given {_described(exercise, arguments)}, {found} {exercise.hint}")
    arguments, given, right = failed[0]
    worst = (given - right).nan_to_num(torch.inf).abs().argmax()
    place = f"entry {int(worst)} of the result" if right.ndim else "the result"
    found = f"{place} should be {right.flatten()[worst]:.4g}. Yours is {given.flatten()[worst]:.4g}."
    example = _smallest_failure(exercise, function) or f"Given {_described(exercise, arguments)}, {found}"
    compared = (given.flatten(), right.flatten()) if right.ndim else (torch.stack(yours), torch.stack(ours))
    kind = _kind_of_difference(*compared) if exercise.is_ordered else ""
    raise Mistake(f"{kind} {example}" if kind else f"{example} {exercise.hint}")


def _check_gradients(exercise: CodeExercise, function: Function, arguments: Arguments) -> None:
    yours = _gradients(exercise, function, arguments)
    for name, right in _gradients(exercise, exercise.solution, arguments).items():
        if _same(yours[name], right):
            continue
        if not yours[name].isfinite().all():
            fault = f"the gradient of `{name}` is not a finite number. {exercise.nan_gradient}"
        elif not right.any():
            fault = f"a gradient reaches `{name}`, which training must treat as a constant. Use `.detach()`."
        elif not yours[name].any():
            fault = f"no gradient reaches `{name}`. Stay in torch, without `.item()`, `.detach()` or `torch.tensor()`."
        else:
            fault = f"the gradient of `{name}` is wrong. Is a part of your formula detached?"
        raise Mistake(f"The values are right, but {fault}")


def _check(exercise: CodeExercise, function: Function, cases: list[Arguments]) -> None:
    _check_values(exercise, function, cases)
    for arguments in cases:
        _check_gradients(exercise, function, arguments)


@torch.enable_grad()
def code_feedback(exercise: CodeExercise, function: Any) -> str:
    """Markdown that says whether `function` solves the exercise, and if not, what is wrong with it."""
    if function is ...:
        return BLANK
    if not callable(function):
        return "Give `check` your function itself, by its name and with no brackets after it."
    try:
        _check(exercise, function, exercise.cases)
    except Blank:
        return BLANK
    except Mistake as mistake:
        return f"**Not quite.** {mistake}"
    for cause, arguments in exercise.hard_cases.items():
        try:
            _check(exercise, function, [arguments])
        except Mistake:
            return f"**Nearly.** Your function is right on ordinary inputs. {cause}"
    has_gradients = _gradients(exercise, exercise.solution, exercise.cases[0])
    return f"**Right.** Your {'values and gradients' if has_gradients else 'values'} agree with ours."
