"""The three findings that open the README and the site. Their links start from the folder `tables`."""

import pandas as pd

from fewlabel.report import tables
from fewlabel.report.claims import REAL_WEIGHT
from fewlabel.report.sizes import AUTHORS_SIZE
from fewlabel.report.stats import Difference, paired
from fewlabel.study.planned import MEAN_TEACHER, PSEUDO_LABEL
from fewlabel.study.titles import title


def _points(effect: Difference, published: float | None = None) -> str:
    """Such as "1.7 points (paper: 2.4)", or "0.3 points (not significant)"."""
    notes = [] if effect.is_significant else ["not significant"]
    notes += [] if published is None or pd.isna(published) else [f"paper: {published:.1f}"]
    number = f"{effect.mean:.{2 if abs(effect.mean) < 0.1 else 1}f}".replace("-", "−")
    return f"{number} points" + (f" ({'; '.join(notes)})" if notes else "")


def _beside_the_paper(runs: pd.DataFrame, table: str, first: str, second: str) -> str:
    published = tables.quoted_effect(table, runs, first, second) if tables.at_papers_setting(runs, table) else None
    return _points(paired(runs, first, second), published)


def of_cest(runs: pd.DataFrame) -> str:
    gain = _beside_the_paper(runs, "cest_table2", "cest", "supervised")
    layers = str(runs.query("method == 'cest'")["trainable_layers"].iloc[0])
    said = f"**CEST beats a model that has only the labels by [{gain}](cest_table2.md).**"
    if layers != "all":
        said += f" We fine-tune only {layers} of the language model's layers, where the authors fine-tune all twelve."
    if "pretrained" in set(runs["method"]):
        said += (
            " *Further pre-training*, in which the model learns to fill in masked words of the unlabelled texts, "
            f"[gives {_points(paired(runs, 'pretrained', 'supervised'))}](cest_gain.md)."
            f" Standard self-training adds {_points(paired(runs, 'self_training', 'pretrained'))}."
        )
    return f"{said} CEST's own parts add {_points(paired(runs, 'cest', 'self_training'))}."


def of_harm(pseudo_label: pd.DataFrame, mean_teacher: pd.DataFrame) -> str:
    """Both frames hold the same one data set."""
    first, second = (
        f"[{_beside_the_paper(runs, table, 'include_pure', 'include_dirty')}]({table}.md)"
        for runs, table in ((pseudo_label, PSEUDO_LABEL), (mean_teacher, MEAN_TEACHER))
    )
    said = (
        f"**On {title(pseudo_label['dataset'].iloc[0])}, novel classes cost the method Pseudo-Label {first}, "
        f"and Mean Teacher {second}.**"
    )
    if (pseudo_label["run_size"] != AUTHORS_SIZE).any():
        return f"{said} These runs are smaller than the authors'."
    return (
        f"{said} These runs have the authors' size. As in their code, the larger pool with novel classes is also "
        "trained for twice as many steps. [Shorter runs](novel_confounds.md) test the harm at equal steps."
    )


def of_weights(pseudo_label: pd.DataFrame, mean_teacher: pd.DataFrame) -> str:
    weighted, constant, dirty = "with_weights_vae", "with_weights_vae_mean", "include_dirty"
    said = (
        "**The paper's remedy, less weight for unfamiliar images, wins back "
        f"{_points(paired(pseudo_label, weighted, dirty))} for Pseudo-Label"
    )
    kept = pseudo_label.query("method == @weighted").reindex(columns=["known_weight"])["known_weight"].mean()
    said += ", but it nearly switches the unlabelled images off.**" if kept < REAL_WEIGHT else ".**"
    if pd.notna(kept):
        said += f" Even those of known classes keep a mean weight of {kept:.2f}, out of 1."
    if constant in set(pseudo_label["method"]):
        said += (
            f" One constant low weight for every image wins back {_points(paired(pseudo_label, constant, dirty))},"
            f" and the real weights add {_points(paired(pseudo_label, weighted, constant))} to that."
        )
    return f"{said} For Mean Teacher, the remedy wins back {_points(paired(mean_teacher, weighted, dirty))}."


def findings(cest: pd.DataFrame, pseudo_label: pd.DataFrame, mean_teacher: pd.DataFrame) -> str:
    """A numbered list in Markdown."""
    said = [of_cest(cest), of_harm(pseudo_label, mean_teacher), of_weights(pseudo_label, mean_teacher)]
    return "\n".join(f"{number}. {each}" for number, each in enumerate(said, 1))
