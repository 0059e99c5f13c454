"""A profile gives every experiment its size. Ours are the files in `profiles/`, which a reader can copy."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from fewlabel.data.catalogue import IMAGES, SOURCES, TEXT
from fewlabel.errors import FewlabelError, check_choice, first_line
from fewlabel.methods import IMAGE_METHODS
from fewlabel.runs.image_settings import OTHER_WEIGHTS, START_AS_FIXMATCH, ImageSpec
from fewlabel.runs.text_settings import TextSpec
from fewlabel.settings import Amount, Flat, Tree, settings_part
from fewlabel.study.recipes import authors_settings

OURS = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.toml"))}
Seeds = Annotated[int, Field(ge=1, le=100)]


@settings_part
class TextSeeds:
    tables: Seeds = 5
    curves: Seeds = 3  # for figures that need many runs a seed
    tuning: Seeds = 2
    all_labels: Seeds = 1  # that run is long, and varies little
    frozen: Seeds = 10
    classifier: Seeds = 5


@settings_part
class MethodPlan:
    """How one method is run on one image set."""

    settings: Flat
    seeds: Seeds
    scenarios: list[str]  # rows of its table beyond the paper's five
    authors: bool  # whether it starts from the settings in the supplement


@settings_part
class ImagePlan:
    dataset: str
    settings: Flat  # of all methods
    methods: dict[str, MethodPlan]
    tuning_seeds: Seeds
    beta: dict[Literal["raw", "vae"], Amount]  # ours, for pixels and for the VAE's codes

    def settings_of(self, algorithm: str, row: str) -> Flat:
        """A row is a scenario. `_tuned` after it takes our β and the pure pool's a, and `_mean` the mean weight."""
        method, scenario = self.methods[algorithm], row.removesuffix("_mean").removesuffix("_tuned")
        settings: Flat = {"beta": self.beta["vae" if scenario == "with_weights_vae" else "raw"]}
        if method.authors:
            settings |= authors_settings(algorithm, "include_pure" if "_tuned" in row else scenario, self.dataset)
        chosen = {"algorithm": algorithm, "scenario": scenario, "constant_weight": row.endswith("_mean")}
        return settings | self.settings | method.settings | chosen


class NotebookSizes(dict[str, dict[str, Any]]):
    def __missing__(self, name: str) -> dict[str, Any]:
        raise FewlabelError(
            f'The profile has no table [notebooks.{name}]. Add it, or add other_notebooks = "laptop" at its top.'
        )


@dataclass(frozen=True)
class Profile:
    name: str
    text_sets: list[str]
    confound_set: str  # the image set of the notebooks that take only one
    seeds: TextSeeds
    model: Flat  # of paper 1's runs
    frozen: Flat  # of the runs on a frozen sentence encoder
    images: dict[str, ImagePlan]
    notebooks: dict[str, dict[str, Any]]  # the sizes that single notebooks read
    trials: Flat = field(default_factory=dict)  # the sets, the seeds and the lists of values; see `trials.py`

    def image_plan(self, dataset: str) -> ImagePlan:
        """A reader's own set borrows the plan of a set like it, with 10 labels a class and a tenth for validation."""
        if dataset in self.images:
            return self.images[dataset]
        source = SOURCES[dataset]
        alike = [plan for name, plan in self.images.items() if SOURCES[name].colour == source.colour]
        plan = (alike or list(self.images.values()))[0]
        sizes = {"labels": 10 * source.known, "validation_images": max(source.size // 10, source.classes, 10)}
        return replace(plan, settings=plan.settings | sizes)

    def on_a_backbone(self, dataset: str, row: Flat, known: str) -> Flat:
        """The settings that replace those of a `row`, which suit a convolutional network. It has 5 labels a class."""
        table, source, algorithm = self.notebooks["beyond_backbone"], SOURCES[dataset], row["algorithm"]
        settings = (
            table["settings"]
            | table.get(algorithm, {})
            | {"labels": 5 * (known.count(",") + 1 if known else source.known)}
        )
        settings["beta"] = table["beta"]["by_rank" if row["scenario"] == OTHER_WEIGHTS else "by_distance"]
        if source.own:
            settings |= {"sample_images": 0, "validation_images": row["validation_images"]}
        return (
            settings
            | {"space": "backbone"}
            | {name: row[name] for name in ("algorithm", "scenario", "constant_weight")}
        )


def _settings(table: Flat, spec: type[Tree]) -> Flat:
    """The table, once each of its entries has passed as a setting of `spec`."""
    spec.checked(table)
    if fixed := table.keys() & {"algorithm", "scenario", "classifier", "scored_on"}:
        raise FewlabelError(f"{min(fixed)} belongs to a notebook's row, so a profile cannot set it.")
    return table


def _image_plan(dataset: str, table: Flat, for_all_sets: dict[str, Flat]) -> ImagePlan:
    """In a set's table and in a method's, whatever is not taken out here is a setting."""
    check_choice("data set", dataset, IMAGES)
    seeds, tuning_seeds, beta = table.pop("seeds"), table.pop("tuning_seeds"), table.pop("beta")
    methods: dict[str, MethodPlan] = {}
    for name in IMAGE_METHODS:
        own = for_all_sets.get(name, {}) | table.pop(name, {})
        if name in START_AS_FIXMATCH:
            own = methods["fixmatch"].settings | own
        plan = own.pop("seeds", seeds), own.pop("scenarios", []), own.pop("authors", False)
        methods[name] = MethodPlan(_settings(own, ImageSpec), *plan)
    return ImagePlan(dataset, _settings(table, ImageSpec), methods, tuning_seeds, beta)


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
        if other := tables.pop("other_notebooks", None):
            check_choice("profile", other, OURS)
            tables["notebooks"] = read_profile(other).notebooks | tables["notebooks"]
        methods, seeds = tables.pop("methods"), TextSeeds(**tables.pop("seeds"))
        for name in methods:
            check_choice("method", name, IMAGE_METHODS)
        for name in tables["text_sets"]:
            check_choice("data set", name, TEXT)
        images = {name: _image_plan(name, table, methods) for name, table in tables.pop("images").items()}
        model, frozen = (_settings(tables.pop(name), TextSpec) for name in ("model", "frozen"))
        tables["notebooks"] = NotebookSizes(tables["notebooks"])
        return Profile(path.stem, seeds=seeds, images=images, model=model, frozen=frozen, **tables)
    except KeyError as error:
        raise FewlabelError(f"The profile {path} lacks {error}. Start from a copy of {OURS['laptop']}.") from error
    except FewlabelError as error:
        raise FewlabelError(f"The profile {path} cannot be used: {error}") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise FewlabelError(f"The profile {path} cannot be used: {first_line(error)}") from error
