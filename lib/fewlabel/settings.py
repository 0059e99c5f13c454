"""Frozen settings objects whose fields carry their own allowed range."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from fewlabel.errors import check_choice, check_number


def number(default: float, low: float, high: float = math.inf) -> Any:
    """A numeric field from `low` to `high`. An `int` default asks for whole numbers."""
    return field(default=default, metadata={"range": (low, high)})


def choice(default: Any, *others: Any) -> Any:
    """A field that holds `default` or one of `others`."""
    return field(default=default, metadata={"choices": (default, *others)})


def switch(default: bool) -> Any:
    """A field that is true or false."""
    return choice(default, not default)


@dataclass(frozen=True)
class Checked:
    """Checks its fields when it is made. 5 and 5.0 become one value, so that they give one record key."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if "range" in each.metadata:
                check_number(each.name, value, *each.metadata["range"], whole=isinstance(each.default, int))
            elif "choices" in each.metadata:
                check_choice(each.name, value, each.metadata["choices"])
            else:
                continue
            object.__setattr__(self, each.name, type(each.default)(value))  # type: ignore[misc]

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with those of `changes` that name a field of this class."""
        return replace(self, **{each.name: changes[each.name] for each in fields(self) if each.name in changes})
