"""From one method to its runs: a list of values gives a run for each, and what no run would read is refused."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.settings import Flat
from fewlabel.study.own import Own
from fewlabel.sweep.run import Run

Specify = Callable[[Flat, Flat], Run]  # takes the study's settings and the method's own, with one value for each
GIVEN, OWN = -2, -1  # whose a name is. From 0 up, it is a parameter of the reader's method at that place


def values_of(setting: Any) -> list[Any]:
    """A setting's one value, or its several."""
    several = isinstance(setting, list | tuple | range | np.ndarray)
    return [each.item() if isinstance(each, np.generic) else each for each in (setting if several else [setting])]


def unread(given: Mapping[str, Any], runs: Sequence[Run]) -> list[str]:
    """The settings that were given a value which none of these runs reads."""
    read = [run.read for run in runs]
    return [
        name
        for name, values in given.items()
        if not all(any(name in each and each[name] == value for each in read) for value in values_of(values))
    ]


def check_read(given: Mapping[str, Any], runs: Sequence[Run]) -> None:
    """Refuse a setting that would change none of these runs, and say why it would not."""
    for name in unread(given, runs) if runs else []:
        rows, first = " or ".join(dict.fromkeys(run.method for run in runs)), runs[0]
        needs = first.spec.needs(name)
        why = f"It acts only with {needs[0]}." if needs else "Take it out."
        why = f"That method sets it to {first.read[name]!r} itself." if name in first.read else why
        raise FewlabelError(f"{rows} does not read {name}={given[name]!r}. {why}")


def variants(specify: Specify, given: Flat, owners: Sequence[Own] = ()) -> list[Run]:
    """A run for each mix of the listed values. A list for a setting that the method does not read is left out.

    `owners` are the reader's own parts of the method. Their functions' parameters never meet our settings.
    """
    own = {name: value for each in owners for name, value in each.our_settings().items()}
    lists = {(GIVEN, name): values_of(value) for name, value in given.items() if name not in own}
    lists |= {(OWN, name): values_of(value) for name, value in own.items()}
    for place, each in enumerate(owners):
        lists |= {(place, name): values_of(value) for name, value in each.parameters().items()}
    if empty := [name for (_, name), values in lists.items() if not values]:
        raise FewlabelError(f"The list of values for {empty[0]} is empty.")
    swept = [axis for axis, values in lists.items() if len(values) > 1]

    def run_with(mix: dict[tuple[int, str], Any]) -> Run:
        def of(whose: int) -> Flat:
            return {name: value for (owner, name), value in mix.items() if owner == whose}

        functions = {role: f for place, each in enumerate(owners) for role, f in each.bound(of(place)).items()}
        run = specify(of(GIVEN), of(OWN) | {f"own_{role}": each.digest for role, each in functions.items()})
        parameters = {label(axis): value for axis, value in mix.items() if axis[0] >= 0}
        return replace(run, functions=functions, parameters=json.loads(json.dumps(parameters, default=repr)))

    def label(axis: tuple[int, str]) -> str:
        """A parameter that shares its name with another swept value goes by its method's name too."""
        owner, name = axis
        is_shared = owner >= 0 and any(other != axis and other[1] == name for other in swept)
        return f"{owners[owner].name}'s {name}" if is_shared else name

    def acts(axis: tuple[int, str], mix: dict[tuple[int, str], Any]) -> bool:
        return axis[0] >= 0 or len({run_with(mix | {axis: each}).read.get(axis[1]) for each in lists[axis]}) > 1

    found = {}
    for values in product(*lists.values()):
        mix = dict(zip(lists, values, strict=True))
        acting = [axis for axis in swept if acts(axis, mix)]
        run = run_with({axis: value for axis, value in mix.items() if axis in acting or axis not in swept})
        found[run.key] = replace(run, swept={label(axis): mix[axis] for axis in acting})
    check_read(own, list(found.values()))
    return list(found.values())


def check_names(runs: list[Run]) -> None:
    """Refuse two functions under one name, whose rows nothing in a table could tell apart."""
    seen: dict[tuple[str, str], Flat] = {}
    for run in runs:
        hashes = {role: run.settings[f"own_{role}"] for role in run.functions}
        if seen.setdefault((run.method, repr(run.parameters)), hashes) != hashes:
            raise FewlabelError(f"Two different methods are called {run.method!r}. Give each a name of its own.")
