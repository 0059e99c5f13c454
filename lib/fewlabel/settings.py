"""Settings are a tree of typed, frozen parts. People and records name each setting without its part, as in `tau`.

A part holds the settings that one piece of code reads. If a run does not use that code, the part is None. Any dataclass
that checks its fields can be a part, and so the methods for images are.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, wraps
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
import pydantic
from pydantic import Field

from fewlabel.errors import FewlabelError, check_choice, check_number

Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropped = Annotated[float, Field(ge=0, le=0.95)]  # the probability of a dropout
FirstEpoch = Annotated[int, Field(ge=0, le=1)]  # t in the first epoch. The second paper counts from 1

Part = TypeVar("Part")
Flat = dict[str, Any]  # settings by their names


class When:
    """Marks a field that a run has only if one of the `switches` is on, or a setting has one of the given values."""

    def __init__(self, *switches: str, **values: Any) -> None:
        self.switches = switches
        self.values = {name: each if isinstance(each, tuple) else (each,) for name, each in values.items()}
        self.names = [*switches, *values]

    def holds(self, flat: Flat) -> bool:
        return any(flat[name] for name in self.switches) or any(flat[name] in self.values[name] for name in self.values)

    def __str__(self) -> str:
        equal = [f"{name}={value!r}" for name, values in self.values.items() for value in values]
        return " or ".join([*(f"{name} above 0" for name in self.switches), *equal])


@dataclass_transform(frozen_default=True)
def settings_part(kind: type[Part]) -> type[Part]:
    """A frozen dataclass whose values pydantic checks. 5 and 5.0 become one value, and "5" is refused."""
    strict = pydantic.ConfigDict(strict=True, allow_inf_nan=False, extra="forbid")
    made: Any = pydantic.dataclasses.dataclass(kind, frozen=True, config=strict)
    validate = made.__init__

    @wraps(validate)
    def checked(self: Part, *values: Any, **named: Any) -> None:
        given = dict(zip(_fields(made), values, strict=False)) | named
        plain = {name: each.item() if isinstance(each, np.generic) else each for name, each in given.items()}
        try:
            validate(self, **plain)
        except pydantic.ValidationError as error:
            raise _in_words(made, error.errors()[0]) from None

    made.__init__ = checked
    return made


def check_fields(owner: Any) -> None:
    """Check the fields of a plain dataclass that have a range or are switches, as a part would check them."""
    checker = _checker_of(owner.__class__)
    checked = checker(**{name: getattr(owner, name) for name in _fields(checker)})
    vars(owner).update({name: value for name, value in vars(checked).items() if name in vars(owner)})


@cache
def _checker_of(kind: Any) -> type:
    checked = {each.name: each.type for each in fields(kind) if each.type is bool or get_origin(each.type) is Annotated}
    return settings_part(type(kind.__name__, (), {"__annotations__": checked}))


def _in_words(kind: type, fault: Any) -> FewlabelError:
    """pydantic's finding as one of our messages, which gives the whole range or the nearest choice."""
    if not fault["loc"]:  # the part's own `__post_init__` has said it
        return FewlabelError(str(fault["ctx"]["error"]))
    name, value = fault["loc"][0], fault["input"]
    try:
        check_choice("setting", name, _fields(kind))
        pieces = _pieces(kind.__pydantic_fields__[name].rebuild_annotation())  # type: ignore[attr-defined]
        if choices := [each for piece in pieces if get_origin(piece) is Literal for each in get_args(piece)]:
            check_choice(name, value, choices)
        if int in pieces or float in pieces:
            low = next((each.ge for each in pieces if hasattr(each, "ge")), -math.inf)
            high = next((each.le for each in pieces if hasattr(each, "le")), math.inf)
            check_number(name, value, low, high, whole=int in pieces)
    except FewlabelError as error:
        return error
    return FewlabelError(f"{name} {fault['msg'].removeprefix('Input ')}; got {value!r}.")


def _pieces(annotation: Any) -> list[Any]:
    """A type, and all that it is made of: the members of a union, and what `Annotated` adds."""
    inside = getattr(annotation, "metadata", None) or get_args(annotation)
    return [annotation, *(piece for each in inside for piece in _pieces(each))]


class _Field(NamedTuple):
    part: Any  # its class, if it is a part and not a single setting
    when: When | None


@cache
def _fields(kind: type) -> dict[str, _Field]:
    """What the annotations of a part, or of a tree, say about each field."""
    found = {}
    named = {each.name: each.type for each in fields(kind)} if is_dataclass(kind) else None
    for name, annotation in (named or get_type_hints(kind, include_extras=True)).items():
        pieces = _pieces(annotation)
        classes = [each for each in pieces if isinstance(each, type) and get_origin(each) is None]
        found[name] = _Field(
            next((each for each in classes if is_dataclass(each) or issubclass(each, Tree)), None),
            next((each for each in pieces if isinstance(each, When)), None),
        )
    return found


def _walk(kind: type, above: tuple[When, ...] = ()) -> Iterator[tuple[type, str, _Field, tuple[When, ...]]]:
    """Each single setting under `kind`: its part, its name, its marks, and the conditions on the way to it."""
    for name, each in _fields(kind).items():
        conditions = (*above, each.when) if each.when else above
        yield from _walk(each.part, conditions) if each.part else [(kind, name, each, conditions)]


class Tree:
    """The root of a tree of parts. It is made from flat names, and they can be read off it: `Settings(tau=5).tau`.

    `values` has every setting by its name, and `read` only those of the parts that are there.
    """

    def __init__(self, has: Mapping[str, bool] | None = None, /, **given: Any) -> None:
        """`has` says of some fields whether they are there, in place of their own `When`."""
        values, read = self.checked(given), Flat()
        has = {**self.has(values), **(has or {})}
        vars(self).update(_grown(type(self), values, has, read), values=values, read=read, _has=has)

    @staticmethod
    def has(flat: Flat) -> dict[str, bool]:
        """A tree that holds another says here which of that one's fields its own settings rule in or out."""
        return {}

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Flat:
        """Every setting: the given values, once their parts have checked them, and the defaults of the others."""
        values: Flat = {}
        for name, value in given.items():
            check_choice("setting", name, cls.names())
            if value is None:
                raise FewlabelError(f"{name} needs a value; got None.")
        for kind, names in cls._by_part().items():
            made = kind(**{name: given[name] for name in names if name in given})
            values |= {name: getattr(made, name) for name in names}
        return values

    @classmethod
    @cache
    def _by_part(cls) -> dict[type, list[str]]:
        found: dict[type, list[str]] = {}
        for kind, name, _, _ in _walk(cls):
            found.setdefault(kind, []).append(name)
        return found

    @classmethod
    @cache
    def names(cls) -> list[str]:
        return sorted({name for _, name, _, _ in _walk(cls)})

    def needs(self, setting: str) -> list[When]:
        """The conditions that this tree would have to meet, and does not, in order to read a setting."""
        on_the_way = (when for _, name, _, above in _walk(type(self)) if name == setting for when in above)
        return [when for when in on_the_way if not when.holds(self.values)]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """The tree of those of `values` that are its settings."""
        return cls(**{name: values[name] for name in cls.names() if name in values})

    def changed(self, **changes: Any) -> Self:
        return type(self)(self._has, **self.values | changes)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(f"There is no setting {name!r}.") from None

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Settings are frozen. Use settings.changed({name}={value!r}).")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.read.items())})"


def _grown(kind: type, values: Flat, has: Mapping[str, bool], read: Flat) -> dict[str, Any]:
    """The fields of `kind`, from flat values. Each setting that they hold, or that decides on one, joins `read`."""
    found: dict[str, Any] = {}
    for name, (inner, when) in _fields(kind).items():
        if when and name not in has:
            read |= {each: values[each] for each in when.names}
        if not has.get(name, when is None or when.holds(values)):
            found[name] = None
        elif inner is None:
            found[name] = read[name] = values[name]
        elif issubclass(inner, Tree):
            found[name] = inner(has, **{each: values[each] for each in inner.names()})
            read |= found[name].read
        else:
            found[name] = inner(**_grown(inner, values, has, read))
    return found
