"""From the options of `fewlabel run` or `fewlabel pack` to the notebooks, their parameters and their runs."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fewlabel.errors import FewlabelError, check_choice, check_number, counted
from fewlabel.gallery.notebooks import Notebook, find
from fewlabel.study.places import reused_folders, safe_to_write
from fewlabel.study.profile import OURS, read_profile
from fewlabel.study.study import SETTING_NAMES, OneAtATime, suffix_of
from fewlabel.study.variants import unread
from fewlabel.sweep import source
from fewlabel.sweep.records import Store, records_in
from fewlabel.sweep.run import Run

OWN_FLAG = ("profile", "results", "overrides")  # notebook parameters that are not set through -p
Parameters = dict[Notebook, dict[str, Any]]


class Needs(NamedTuple):
    runs: dict[Notebook, list[Run]]
    parameters: Parameters
    fresh: set[str]  # the keys of the runs that are to be trained even if they have a record
    failed: dict[str, str]  # why a notebook could not say what it needs


def _value(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _parameters(options: Namespace, notebooks: list[Notebook]) -> Parameters:
    """What each notebook is given. papermill would only warn of a misspelt name, so names are checked here."""
    declared = {name for each in notebooks for name in each.defaults} - set(OWN_FLAG)
    given = {name: _value(text) for name, text in options.parameter}
    for name, text in options.parameter:
        if name in SETTING_NAMES and name != "prefix" and "," in text:  # a sweep
            given[name] = [_value(each.strip()) for each in text.split(",")]
    for name in given if notebooks else ():
        check_choice("parameter", name, sorted(declared | set(SETTING_NAMES)))
    if "encoder" in given and Path(str(given["encoder"])).is_dir():  # the notebooks run in their own folders
        given["encoder"] = str(Path(str(given["encoder"])).resolve())
    profile = options.profile if options.profile in OURS else str(Path(options.profile).resolve())
    shared, parameters = {"profile": profile, "results": str(options.results.resolve())}, {}
    for each in notebooks:
        own = {name: value for name, value in given.items() if name in each.defaults}
        # A sweep of one of the notebook's own parameters is an override too, so that its study knows of it.
        passed_on = (given.keys() - own.keys()) | {name for name in own if isinstance(own[name], list)}
        settings = {name: value for name, value in given.items() if name in SETTING_NAMES and name in passed_on}
        parameters[each] = shared | own | {"overrides": settings}
    return parameters


def _needs(parameters: Parameters, failed: dict[str, str]) -> dict[Notebook, list[Run]]:
    """Each notebook's runs. An override that they do not read is taken from it, and one that none reads is refused."""
    needs, unread_by, waiting = {}, [], list(parameters)
    while waiting:
        given = parameters[each := waiting.pop(0)]
        try:
            needs[each] = each.needs(given)
        except OneAtATime as error:
            for value in given["overrides"][error.setting]:
                overrides = given["overrides"] | {error.setting: [value]}
                waiting.append(replace(each, suffix=suffix_of(overrides)))
                own = {error.setting: value} if error.setting in given else {}
                parameters[waiting[-1]] = given | own | {"overrides": overrides}
            continue
        except FewlabelError as error:  # a bad parameter: stop before anything is trained
            raise FewlabelError(f"{error} (In the notebook {each.name}.)") from error
        except Exception as error:  # a notebook's own code may raise anything
            failed[each.name] = repr(error)
            continue
        idle = unread(given["overrides"], needs[each]) if each.has_tag("runs") else []
        if each.suffix and (swept := [name for name in idle if isinstance(given["overrides"][name], list)]):
            value = given["overrides"][swept[0]][0]
            raise FewlabelError(f"No run of {each.path.stem} reads {swept[0]}={value}. Leave that value out.")
        given["overrides"] = {name: value for name, value in given["overrides"].items() if name not in idle}
        unread_by.append(set(idle))
    if not failed and (names := set.intersection(*unread_by)):
        raise FewlabelError(f"No run of the chosen notebooks reads {', '.join(sorted(names))}. Leave it out.")
    return needs


@contextmanager
def store_of(options: Namespace) -> Iterator[Store]:
    """The profile's records, with those of `--merge`. A dry run reads those, and copies nothing."""
    profile = read_profile(options.profile).name
    if options.jobs is not None:
        check_number("--jobs", options.jobs, 1, whole=True)
    for variable in ("FEWLABEL_DATA", "FEWLABEL_CACHE"):  # the notebooks run in their own folders
        if os.environ.get(variable):
            os.environ[variable] = str(Path(os.environ[variable]).expanduser().resolve())
    store = Store(
        safe_to_write(options.results, profile, not source.edits()), *reused_folders(options.results, profile)
    )
    with ExitStack() as opened:
        for other in options.merge:
            if options.dry_run:
                store.also += tuple(opened.enter_context(records_in(other, profile)))
            else:
                print(f"Copied {counted(store.merge(other), 'new record')} from {other}.")
        yield store


def needs_of(options: Namespace, folder: Path) -> Needs:
    """What the chosen notebooks in `folder` need."""
    notebooks = find(folder, [name for names in options.only for name in names.split(",")])
    if options.profile != "smoke" and not options.only:  # a plain redraw needs no model
        notebooks = [each for each in notebooks if not each.has_tag("needs-encoder")]
    failed: dict[str, str] = {}
    for each in notebooks:
        try:
            _ = each.defaults
        except Exception as error:  # a notebook's own code may raise anything
            failed[each.name] = str(error) if isinstance(error, FewlabelError) else repr(error)
    parameters = _parameters(options, [each for each in notebooks if each.name not in failed])
    runs = _needs(parameters, failed)
    redone = [each for each in runs if options.fresh and (options.only or not each.has_tag("kept-by-fresh"))]
    return Needs(runs, parameters, {run.key for each in redone for run in runs[each]}, failed)
