"""Frozen settings objects whose fields carry their own allowed range."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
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
    """Checks its fields when it is made. 5 and 5.0 become one value, so that they give one record key.

    A field may be a `Checked` itself. People and records name a setting without the part that holds it: `tau`.
    """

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

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """The defaults, but for those of `values` that name a setting of this class or of one of its parts."""
        return cls()._changed(values)

    def _changed(self, values: Mapping[str, Any]) -> Self:
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        for name, part in own.items():
            own[name] = part._changed(values) if isinstance(part, Checked) else values.get(name, part)
        return type(self)(**own)

    def by_name(self) -> dict[str, Any]:
        """Every setting, with those of the parts."""
        values: dict[str, Any] = {}
        for each in fields(self):
            part = getattr(self, each.name)
            values |= part.by_name() if isinstance(part, Checked) else {each.name: part}
        return values
