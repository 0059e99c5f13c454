"""A hash of a reader's function, so that its runs are trained again when it changes."""

import dis
import inspect
import site
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pickle import PicklingError
from types import CodeType, ModuleType
from typing import Any

import joblib
import torch

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.files import digest

LIBRARIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def source_digest(function: Callable[..., Any]) -> str:
    """It covers the function's source, and the helpers and values of the reader's own that it refers to."""
    try:
        return digest(_described(function, set()))
    except (OSError, TypeError, PicklingError) as error:
        raise FewlabelError(
            f"Cannot read the source of {function!r}, or of a value that it uses ({first_line(error)}). Define it "
            "with def, in a notebook or a file."
        ) from error


def _is_the_readers(module_name: str | None) -> bool:
    """Whether a module is a notebook, a script or another file of the reader's, and not a library."""
    if module_name in (None, "__main__"):
        return True
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    return file is not None and not any(Path(file).is_relative_to(folder) for folder in LIBRARIES)


def _names(code: CodeType) -> Iterator[str]:
    """The global names that the code reads."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # an inner function or a comprehension
            yield from _names(constant)


def _described(value: Any, seen: set[int]) -> Any:
    """`value` as JSON. A library's code is known by its name."""

    def inside(other: Any) -> Any:
        return _described(other, seen)

    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [inside(each) for each in value]
    if isinstance(value, dict):
        return {str(name): inside(each) for name, each in value.items()}
    if isinstance(value, torch.Tensor):
        return value.tolist()
    if isinstance(value, ModuleType):
        return inspect.getsource(value) if _is_the_readers(value.__name__) else value.__name__
    if isinstance(value, property):
        return inside(value.fget)
    if isinstance(value, staticmethod | classmethod):
        return inside(value.__func__)
    if isinstance(value, partial):
        return inside([value.func, value.args, value.keywords])
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        if hasattr(value, "__dict__") and (
            _is_the_readers(type(value).__module__) or isinstance(value, torch.nn.Module)
        ):
            return inside([type(value), vars(value)])
        return joblib.hash(value)
    if inspect.ismethod(value):
        return inside([value.__func__, value.__self__])
    if inspect.isbuiltin(value) or not _is_the_readers(getattr(value, "__module__", "builtins")) or id(value) in seen:
        return value.__qualname__
    seen.add(id(value))
    if inspect.isclass(value):
        members = {name: each for name, each in vars(value).items() if inspect.isroutine(each) or name[0] != "_"}
        return inside([value.__bases__, members])
    function = inspect.unwrap(value)
    used = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    source = textwrap.dedent(inspect.getsource(function)).strip()
    return inside([source, used, enclosed, function.__defaults__, function.__kwdefaults__])
