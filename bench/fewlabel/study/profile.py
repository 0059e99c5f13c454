"""A profile gives every experiment its size. Ours are the files in `profiles/`, which a reader can copy."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fewlabel.data.catalogue import SOURCES
from fewlabel.errors import FewlabelError, check_choice, check_number, first_line
from fewlabel.runs.image import METHODS
from fewlabel.runs.image_data import ImageSpec
from fewlabel.runs.text_data import TextSpec
from fewlabel.settings import Checked, number
from fewlabel.study.recipes import authors_settings

Changes = dict[str, Any]  # settings by name, where they differ from the defaults
OURS = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.toml"))}


@dataclass(frozen=True)
class TextSeeds(Checked):
    tables: int = number(5, 1, 100)
    curves: int = number(3, 1, 100)  # for figures that need many runs a seed
    tuning: int = number(2, 1, 100)
    all_labels: int = number(1, 1, 100)  # that run is long, and varies little
    frozen: int = number(10, 1, 100)
    classifier: int = number(5, 1, 100)


@dataclass(frozen=True)
class MethodPlan:
    """How one method is run on one image set."""

    seeds: int
    scenarios: list[str] = field(default_factory=list)  # rows of its table beyond the paper's five
    authors: str = ""  # the set whose settings in the supplement it starts from, if it does
    settings: Changes = field(default_factory=dict)


@dataclass(frozen=True)
class ImagePlan:
    tuning_seeds: int
    beta: dict[str, float]  # ours, for "raw" pixels and for "vae" codes
    settings: Changes  # of all methods
    methods: dict[str, MethodPlan]

    def settings_of(self, algorithm: str, row: str) -> Changes:
        """A row is a scenario. `_tuned` after it takes our β and the pure pool's a, and `_mean` the mean weight."""
        method, scenario = self.methods[algorithm], row.removesuffix("_mean").removesuffix("_tuned")
        settings: Changes = {"beta": self.beta["vae" if scenario == "with_weights_vae" else "raw"]}
        if method.authors:
            settings |= authors_settings(algorithm, "include_pure" if "_tuned" in row else scenario, method.authors)
        chosen = {"algorithm": algorithm, "scenario": scenario, "constant_weight": row.endswith("_mean")}
        return settings | self.settings | method.settings | chosen


@dataclass(frozen=True)
class Profile:
    name: str
    text_sets: list[str]
    confound_set: str  # the image set of the notebooks that take only one
    seeds: TextSeeds
    model: Changes  # of paper 1's runs
    frozen: Changes  # of the runs on a frozen sentence encoder
    images: dict[str, ImagePlan]
    notebooks: dict[str, dict[str, Any]]  # the sizes that single notebooks read

    def image_plan(self, dataset: str) -> ImagePlan:
        """A reader's own set borrows the plan of a set like it, with 10 labels a class and a tenth for validation."""
        source = SOURCES[dataset]
        if not source.own:
            check_choice("data set", dataset, self.images)
            return self.images[dataset]
        alike = [plan for name, plan in self.images.items() if SOURCES[name].colour == source.colour]
        plan = (alike or list(self.images.values()))[0]
        sizes = {"labels": 10 * source.known, "validation_images": max(source.size // 10, source.classes, 10)}
        return replace(plan, settings=plan.settings | sizes)


def known_settings(changes: Changes, spec: type[Checked]) -> Changes:
    """`changes`, if each names a setting of `spec`."""
    for name in changes:
        check_choice("setting", name, sorted(spec().by_name()))
    return changes


def _image_plan(dataset: str, table: dict[str, Any], for_all_sets: dict[str, Changes]) -> ImagePlan:
    """In a set's table and in a method's, whatever is not taken out here is a setting."""
    seeds, tuning_seeds, beta = table.pop("seeds"), table.pop("tuning_seeds"), table.pop("beta")
    methods = {}
    for name in METHODS:
        own = for_all_sets.get(name, {}) | table.pop(name, {})
        count, scenarios, authors = own.pop("seeds", seeds), own.pop("scenarios", []), own.pop("authors", False)
        check_number("seeds", count, 1, 100, whole=True)
        methods[name] = MethodPlan(count, scenarios, dataset if authors else "", known_settings(own, ImageSpec))
    return ImagePlan(tuning_seeds, beta, known_settings(table, ImageSpec), methods)


def read_profile(profile: str | Path) -> Profile:
    """One of ours by its name, or a TOML file, whose name is then the profile's."""
    path = Path(profile)
    if path.suffix != ".toml":
        check_choice("profile", profile, OURS)
        path = OURS[str(profile)]
    elif path.stem in OURS and path.resolve() != OURS[path.stem].resolve():
        raise FewlabelError(f"Give {path} another name, or its results would pass for those of our {path.stem}.")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        methods, seeds = tables.pop("methods"), TextSeeds(**tables.pop("seeds"))
        images = {name: _image_plan(name, table, methods) for name, table in tables.pop("images").items()}
        model, frozen = (known_settings(tables.pop(name), TextSpec) for name in ("model", "frozen"))
        return Profile(path.stem, seeds=seeds, images=images, model=model, frozen=frozen, **tables)
    except KeyError as error:
        raise FewlabelError(f"The profile {path} lacks {error}. Start from a copy of {OURS['laptop']}.") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise FewlabelError(f"The profile {path} cannot be used: {first_line(error)}") from error
