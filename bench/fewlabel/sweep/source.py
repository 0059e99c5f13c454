"""A reader's own function: a hash of it, so that its runs follow its code, and a way to send that very code."""

import dis
import inspect
import site
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import joblib
import torch

import fewlabel
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.files import digest

LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *fewlabel.__path__)


class OwnFunction:
    """Calls `function`. `digest` covers its source, and the helpers and values of the reader's own that it uses."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._seen = function, set[int]()
        self._modules: set[ModuleType] = set()
        try:
            self.digest = digest(self._described(function))
        except (OSError, TypeError, PicklingError) as error:
            raise FewlabelError(
                f"Cannot read the source of {function!r}, or of a value that it uses ({first_line(error)}). Define it "
                "with def, in a notebook or a file."
            ) from error

    def __call__(self, *values: Any) -> Any:
        return self.function(*values)

    def has_changed(self) -> bool:
        return OwnFunction(self.function).digest != self.digest

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the code itself. Given its name, it would run whichever version it had imported."""
        for module in self._modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.loads, (cloudpickle.dumps(self.function),)
        finally:
            for module in self._modules:
                cloudpickle.unregister_pickle_by_value(module)

    def _is_the_readers(self, module_name: str | None) -> bool:
        """Whether a module is a notebook, a script or another file of the reader's. If so, it is noted."""
        module = sys.modules.get(module_name or "")
        if module and module_name != "__main__" and _is_own_file(getattr(module, "__file__", None)):
            self._modules.add(module)
        return module_name in (None, "__main__") or module in self._modules

    def _described(self, value: Any, attributes: frozenset[str] = frozenset()) -> Any:
        """`value` as JSON. A library's code is known by its name, and a module by those `attributes` that it has."""
        inside = partial(self._described, attributes=attributes)
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, list | tuple):
            return [inside(each) for each in value]
        if isinstance(value, dict):
            return {str(name): inside(each) for name, each in value.items()}
        if isinstance(value, torch.Tensor):
            return value.tolist()
        if isinstance(value, ModuleType):
            if not self._is_the_readers(value.__name__):
                return value.__name__
            used = attributes & vars(value).keys()
            return self._described({name: getattr(value, name) for name in used}, attributes - used)
        if isinstance(value, property):
            return inside(value.fget)
        if isinstance(value, partial):
            return inside([value.func, value.args, value.keywords])
        if inspect.ismethod(value):
            return inside([value.__func__, value.__self__])
        if isinstance(value, FunctionType | type):
            return self._described_code(value)
        if hasattr(value, "__wrapped__"):  # a static method, or a function under a cache
            return inside(value.__wrapped__)
        if inspect.isroutine(value):
            return value.__qualname__
        if hasattr(value, "__dict__") and (
            self._is_the_readers(type(value).__module__) or isinstance(value, torch.nn.Module)
        ):
            return inside([type(value), vars(value)])
        return joblib.hash(value)

    def _described_code(self, value: FunctionType | type) -> Any:
        if not self._is_the_readers(value.__module__) or id(value) in self._seen:
            return value.__qualname__
        self._seen.add(id(value))
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if inspect.isroutine(each) or name[0] != "_"}
            return self._described([value.__bases__, members])
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        if not self._is_the_readers(value.__globals__.get("__name__")):  # a library's decorator around the reader's
            return self._described([value.__code__.co_qualname, enclosed])

        steps = [step for code in _codes(value.__code__) for step in dis.get_instructions(code)]
        for name in (step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval):
            if (found := find_spec(name.partition(".")[0])) and _is_own_file(found.origin):
                raise FewlabelError(f"{value.__name__} imports {name} as it runs, unseen. Import it at the top.")
        names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        parts = [_source(value), used, enclosed, value.__defaults__, value.__kwdefaults__]
        attributes = frozenset(name for code in _codes(value.__code__) for name in code.co_names)
        return self._described([*parts, vars(value)] if vars(value) else parts, attributes)


def _is_own_file(file: str | None) -> bool:
    is_source = file is not None and file.endswith(".py")
    return is_source and not any(Path(str(file)).is_relative_to(folder) for folder in LIBRARIES)


def _codes(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of its inner functions and comprehensions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _source(function: FunctionType) -> Any:
    """Its source, which is the same in any Python. Where that may not be what runs, its instructions too.

    A lambda may share its line with another, and a file may have been edited since it was imported.
    """
    code = function.__code__
    source = textwrap.dedent(inspect.getsource(code)).strip()
    is_sure = code.co_name != "<lambda>"
    if is_sure and function.__globals__.get("__file__") == code.co_filename:
        is_sure = False
        with suppress(SyntaxError):
            on_disk = compile(Path(code.co_filename).read_bytes(), code.co_filename, "exec", dont_inherit=True)
            is_sure = code in _codes(on_disk)
    if is_sure:
        return source
    steps = (step for each in _codes(code) for step in dis.get_instructions(each))
    return [source, [[step.opname, step.argrepr] for step in steps if not isinstance(step.argval, CodeType)]]
