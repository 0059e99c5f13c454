"""The runs that need a GPU, in the order in which they matter. Their numbers of seeds were fixed beforehand.

A page never trains them. It shows a data set once all of that set's planned runs are stored.
"""

from typing import Any, NamedTuple

import pandas as pd

from fewlabel.runs.image_settings import SCENARIOS
from fewlabel.study.study import Study
from fewlabel.sweep.run import Run

PSEUDO_LABEL, MEAN_TEACHER = "novel_table3_pseudo_label", "novel_table4_mean_teacher"
ALGORITHMS = {PSEUDO_LABEL: "pseudo_label", MEAN_TEACHER: "mean_teacher"}
TEXT_SETS = ("sst2", "imdb", "ag_news", "amazon_electronics", "dbpedia_14")
WHOLE_BERT = ("supervised", "pretrained", "self_training", "ust", "cest")
RELEASED = ("supervised", "self_training", "cest")
POOLS = ("exclude", "include_pure", "include_dirty", "with_weights_vae")


class Part(NamedTuple):
    """Some rows of one of the papers' tables, on one data set and at the size of a profile."""

    table: str
    profile: str
    dataset: str
    rows: tuple[str, ...]
    seeds: int

    def runs(self, study: Study) -> list[Run]:
        """The `study` is one of this part's profile."""
        if self.table in ALGORITHMS:
            return study.image_runs(ALGORITHMS[self.table], self.rows, on=self.dataset, seeds=self.seeds)
        return study.text_runs(self.rows, sets=self.dataset, seeds=self.seeds)


PLAN = [
    *(Part("cest_table2", "night", dataset, WHOLE_BERT, 6) for dataset in TEXT_SETS),
    *(Part(table, "paper", "mnist", SCENARIOS, 25) for table in ALGORITHMS),
    *(Part(table, "paper", "mnist", ("with_weights_vae_mean",), 25) for table in ALGORITHMS),
    *(Part(table, "paper", "cifar10", POOLS, 12) for table in ALGORITHMS),
    *(Part(table, "paper", "fashion_mnist", POOLS, 25) for table in ALGORITHMS),
    Part("cest_table2", "paper", "imdb", RELEASED, 3),
]
# The papers' own rows and seeds, for a reader who has run the profile `paper` on a cluster.
PAPERS_OWN = [
    *(Part("cest_table2", "paper", dataset, RELEASED, 3) for dataset in TEXT_SETS),
    *(Part("cest_table2", "paper", dataset, (row,), 3) for dataset in TEXT_SETS for row in ("ust", "uda")),
    *(
        Part(table, "paper", dataset, SCENARIOS, seeds)
        for table in ALGORITHMS
        for dataset, seeds in (("mnist", 50), ("fashion_mnist", 50), ("cifar10", 20))
    ),
]


def finished(study: Study, table: str, profile: str) -> pd.DataFrame:
    """The table's runs at the size of `profile`, from each part whose planned seeds are all stored.

    A data set is left out until one such part compares several rows.
    """
    larger, frames, sets = study.at(profile), [pd.DataFrame(columns=["dataset", "method", "key"])], set()
    for part in (*PLAN, *PAPERS_OWN):
        if (part.table, part.profile) == (table, profile):
            runs = part.runs(larger)
            if len(stored := larger.stored(runs)) == len(runs):
                frames.append(stored)
                sets |= {part.dataset} if len(part.rows) > 1 else set()
    found = pd.concat(frames[1:] or frames, ignore_index=True).drop_duplicates("key")
    return found[found["dataset"].isin(sets)]


def first_look(study: Study) -> list[Run]:
    """Mean Teacher on Fashion-MNIST at the authors' size, with baselines of three lengths. It preceded the plan."""

    def runs(rows: str, seeds: int, name: str = "{}", **changes: Any) -> list[Run]:
        return paper.image_runs("mean_teacher", rows, name=name, on="fashion_mnist", seeds=seeds, **changes)

    paper = study.at("paper")
    return [
        *runs("exclude", 5, "exclude, the authors' steps"),
        *runs("exclude", 5, "exclude, 10 steps an epoch", steps_per_epoch=10),
        *runs("exclude", 12, equal_steps=True),
        *runs("include_pure,include_dirty", 12),
    ]
