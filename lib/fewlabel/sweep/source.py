"""A hash of a reader's function, so that its runs are trained again when it changes."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from pickle import PicklingError
from types import CodeType, ModuleType
from typing import Any

import joblib
import torch

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.files import digest


def source_digest(function: Callable[..., Any]) -> str:
    """It covers the function's source, and the helpers and values of the reader's own that it refers to."""
    inner = function.func if isinstance(function, partial) else function
    try:
        return digest(_described(function, _package(inner), set()))
    except (OSError, TypeError, PicklingError) as error:
        raise FewlabelError(
            f"Cannot read the source of {function!r}, or of a value that it uses ({first_line(error)}). Define it "
            "with def, in a notebook or a file."
        ) from error


def _package(value: Any) -> str:
    return (getattr(value, "__module__", None) or "__main__").partition(".")[0]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # an inner function or a comprehension
            yield from _names(constant)


def _described(value: Any, package: str, seen: set[int]) -> Any:
    """`value` as JSON. Code from outside `package` is a library's, and is known by its name."""

    def inside(other: Any) -> Any:
        return _described(other, package, seen)

    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [inside(each) for each in value]
    if isinstance(value, dict):
        return {str(name): inside(each) for name, each in value.items()}
    if isinstance(value, torch.Tensor):
        return value.tolist()
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, partial):
        return inside([value.func, value.args, value.keywords])
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        if _package(type(value)) in (package, "torch") and hasattr(value, "__dict__"):
            return inside([type(value), vars(value)])
        return joblib.hash(value)
    if _package(value) != package or id(value) in seen:
        return f"{value.__module__}.{value.__qualname__}"
    seen.add(id(value))
    if inspect.isclass(value):
        members = {name: each for name, each in vars(value).items() if inspect.isroutine(each) or name[0] != "_"}
        return inside([value.__bases__, members])
    function = inspect.unwrap(value)
    used = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    source = textwrap.dedent(inspect.getsource(function)).strip()
    return inside([source, used, enclosed, function.__defaults__, function.__kwdefaults__])
