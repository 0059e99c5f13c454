"""A reader's own function is pickled by value: its code goes along, with the helpers and values that it uses.

Workers get it that way, since by its name they would run whichever version they had imported. Its hash is of the
same pickle, less what differs from one process to the next.
"""

import dis
import inspect
import io
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from pickle import GLOBAL, PicklingError
from types import CodeType, FunctionType
from typing import Any

import cloudpickle
import torch
from joblib.hashing import NumpyHasher

import fewlabel
from fewlabel import keys
from fewlabel.errors import FewlabelError, first_line
from fewlabel.training.method import Method

LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *fewlabel.__path__)
CACHED: Any = type(cache(len))
BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}  # Python's, in a class


class OwnFunction:
    """Holds a `function` or a `Method`. `digest` is a hash of it as it was when this was made."""

    def __init__(self, function: Any) -> None:
        self.function = function
        try:
            with _own_modules_by_value():
                self.digest = _Hasher().hash(function)[:16]
        except (TypeError, PicklingError, RecursionError) as error:
            raise FewlabelError(
                f"{function!r} uses a value that cannot be sent to a worker ({first_line(error)}). Make that value "
                "inside the function."
            ) from error

    def __call__(self, *values: Any) -> Any:
        return self.function(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (pickled(self.function),)


def pickled(value: Any) -> bytes:
    """With any code of a reader's own, which only the same version of Python can load."""
    with _own_modules_by_value(), io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A function under `functools.cache` would go by its name."""
        if isinstance(value, CACHED) and not value.__wrapped__.__code__.co_filename.startswith(LIBRARIES):
            return cache, (value.__wrapped__,)
        return super().reducer_override(value)


def _is_own(file: object) -> bool:
    return isinstance(file, str) and file.endswith(".py") and not file.startswith(LIBRARIES)


@contextmanager
def _own_modules_by_value() -> Iterator[None]:
    found = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    own = {each["__name__"] for each in found if _is_own(each.get("__file__"))} & sys.modules.keys()
    own -= cloudpickle.list_registry_pickle_by_value()  # by a call further up
    for name in own:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        yield
    finally:
        for name in own:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


class _Hasher(NumpyHasher):
    """cloudpickle's own pickles hold file names, line numbers and addresses, so no record would be found again."""

    dispatch_table = cloudpickle.Pickler.dispatch_table

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return object, (), (str(value.dtype), value.detach().cpu().double().numpy())
        if isinstance(value, frozenset):  # as in `x in {"a", "b"}`. Its order differs from one process to the next
            return frozenset, (sorted(value, key=lambda each: _Hasher().hash(each)),)
        if isinstance(value, Method):
            return keys.method_as_hashed(value)
        if isinstance(value, CodeType):
            return object, (), _content(value)
        reduced = _Pickler(io.BytesIO()).reducer_override(value)
        if reduced is NotImplemented or len(reduced) < 3:  # such as a library's code, which its name stands for
            return reduced
        if isinstance(value, FunctionType):
            defaults, used = (value.__defaults__, value.__kwdefaults__), reduced[2][1]["__globals__"]
            return object, (), (value.__code__, defaults, used, value.__closure__, vars(value))
        members = {name: each for name, each in vars(value).items() if name not in BOOKKEEPING}
        return object, (), (value.__name__, value.__bases__, members)

    def save_global(self, value: Any, name: Any = None, *more: Any) -> None:
        if module := keys.FIRST_MODULES.get(getattr(value, "__module__", "")):
            self.write(GLOBAL + f"{module}\n{value.__name__}\n".encode())
            self.memoize(value)
        else:
            super().save_global(value, name, *more)

    dispatch = NumpyHasher.dispatch | {type: save_global, FunctionType: save_global}


def _content(code: CodeType) -> tuple[Any, ...]:
    """A cell's function is known by its text, which is the same in any Python. A file may have been edited since."""
    for step in dis.get_instructions(code):
        module = step.argval.partition(".")[0] if step.opname == "IMPORT_NAME" else ""
        if module and (found := find_spec(module)) and _is_own(found.origin):
            raise FewlabelError(f"{code.co_name} imports {module} as it runs, unseen. Import it at the top.")
    inner = [each for each in code.co_consts if isinstance(each, CodeType) and each.co_name[0] != "<"]
    if code.co_name != "<lambda>" and not Path(code.co_filename).exists():
        with suppress(OSError):
            return inspect.getsource(code).strip(), inner
    return code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_freevars
