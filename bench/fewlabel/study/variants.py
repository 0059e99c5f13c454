"""From one method to its runs: a list of values for a setting gives a run for each, and nothing given is ignored."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fewlabel.errors import FewlabelError
from fewlabel.runs import text
from fewlabel.settings import Checked
from fewlabel.study.own import Functions, parameters_of, with_functions
from fewlabel.study.profile import Changes, known_settings
from fewlabel.sweep.run import Run


def values_of(setting: Any) -> list[Any]:
    """A setting's one value, or its several."""
    return list(setting) if isinstance(setting, list | tuple | range | np.ndarray) else [setting]


def read_by(run: Run) -> Changes:
    """Those of a run's settings that can make a difference to it."""
    idle = text.idle(run) if run.kind == "text" else set()
    return {name: value for name, value in run.settings.items() if name not in idle}


def unread(given: Mapping[str, Any], runs: list[Run]) -> list[str]:
    """The settings of which none of these runs has the value that is given."""
    read = [read_by(run) for run in {run.key: run for run in runs}.values()]
    return [name for name in given if all(each.get(name) not in values_of(given[name]) for each in read)]


def variants(
    specify: Callable[[Changes, Changes], Run], given: Changes, own: Changes, functions: Functions
) -> list[Run]:
    """A run for each mix of the listed values that the method reads, with those values after its name.

    `given` are the study's settings and `own` the method's. `specify` takes both, with one value for each.
    """
    parameters = {name for names in parameters_of(functions).values() for name in names} & own.keys()
    lists = {name: values_of(value) for name, value in (given | own).items()}
    if empty := [name for name in lists if not lists[name]]:
        raise FewlabelError(f"The list of values for {empty[0]} is empty.")

    def run_with(values: Changes) -> Run:
        run = specify(*({name: values[name] for name in part if name in values} for part in (given, own)))
        return with_functions(run, functions, {name: values[name] for name in parameters})

    def mixes() -> list[Changes]:
        return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]

    runs = [run_with(values) for values in mixes()]
    spec: Any = runs[0].code.spec or Checked
    ours = known_settings({name: own[name] for name in own.keys() - parameters}, spec)
    if names := unread(ours, runs):
        raise FewlabelError(f"{runs[0].method} does not read {', '.join(names)}. Take that out, or change `like`.")

    swept = [name for name in lists if len(lists[name]) > 1]
    for name in set(swept) - parameters:
        if len({read_by(run).get(name) for run in runs}) == 1:  # then the profile's value stands, and its records
            swept.remove(name)
            del lists[name]
    found = []
    for values in mixes():
        run, varied = run_with(values), {name: values[name] for name in swept}
        found.append(replace(run, method=", ".join([run.method, *described(varied)]), varied=run.varied | varied))
    return found


def described(settings: Mapping[str, Any]) -> list[str]:
    """Such as "tau = 5", for a row's name."""
    words = {name: f"{value:g}" if isinstance(value, float) else str(value) for name, value in settings.items()}
    return [value if name == "algorithm" else f"{name} = {value}" for name, value in words.items()]


def check_names(runs: list[Run]) -> None:
    """Refuse two functions under one name, whose rows nothing in a table could tell apart."""
    seen: dict[str, Changes] = {}
    for run in runs:
        hashes = {role: run.settings[f"own_{role}"] for role in run.functions}
        if seen.setdefault(run.method, hashes) != hashes:
            raise FewlabelError(f"Two different methods are called {run.method!r}. Give each a name of its own.")
