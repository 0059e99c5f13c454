"""The sentence under each table and figure: the budget, seeds and machine of its runs."""

from dataclasses import fields

import pandas as pd

from fewlabel.cest.pretraining import Pretraining
from fewlabel.data.catalogue import SOURCES
from fewlabel.errors import counted
from fewlabel.report.tables import as_text
from fewlabel.runs.text_data import PRETRAINED_ON
from fewlabel.study.titles import title

PRETRAINING = [each.name for each in fields(Pretraining)]


def values(column: pd.Series) -> str:
    """A column's different values in words: "10 or 30", or "3 to 50" if there are many numbers."""
    ordered = sorted(column.dropna().unique(), key=lambda value: (isinstance(value, str), value))
    words = [value if isinstance(value, str) else f"{value:,.10g}" for value in ordered]
    if len(words) > 3 and not isinstance(ordered[-1], str):
        return f"{words[0]} to {words[-1]}"
    if len(words) > 2 and not any("," in word for word in words):
        return f"{', '.join(words[:-1])} or {words[-1]}"
    return " or ".join(words)


def _mixed_pretrainings(runs: pd.DataFrame) -> str:
    """Another machine pre-trains to other weights. That matters if two runs of one seed are then compared."""
    settings = [name for name in (*PRETRAINED_ON, *PRETRAINING) if name in runs]
    weights = runs.groupby(["dataset", "seed", *settings], dropna=False)["pretrained_weights"].nunique()
    if weights.max() < 2:
        return ""
    return (
        " **Some of the compared runs were pre-trained separately, with the same settings, and so start from different "
        "weights.** `--fresh` trains them all from the same weights."
    )


def _text_budget(runs: pd.DataFrame) -> str:
    further = runs.reindex(columns=["validation_per_class"]).fillna(0)["validation_per_class"]
    layers = values(runs["trainable_layers"])
    trained = "all of its layers frozen" if layers == "0" else f"{layers} of its layers fine-tuned"
    backend = "" if layers == "all" else f" (backend {values(runs['backend'])})"  # it runs only the frozen layers
    model = f"The encoder is {as_text(values(runs['encoder']))}{backend}, with {trained}."
    if "pretraining_tokens" in runs and runs["pretraining_tokens"].notna().any():
        subject = "It" if runs["pretraining_tokens"].notna().all() else "In some runs it"
        tokens = runs["pretraining_tokens"]
        rounded = tokens.where(tokens < 1000, tokens.round(-3))
        model += f" {subject} was first pre-trained further on {values(rounded)} tokens."
        model += _mixed_pretrainings(runs)
    if "model_carried_in" in runs and runs["model_carried_in"].notna().any():
        model += " Its published weights were rounded to half precision, to be carried in a job."
    if "recipe" in runs and (runs["recipe"] == "released").any():
        model += " Training follows the authors' released code."

    labels = f"{values(runs['labels_per_class'])} labels per class" if "labels_per_class" in runs else "every label"
    if further.any():
        labels += f", **and {further.max():.0f} validation labels per class to choose checkpoints**"
        labels += "" if further.all() else " in some runs"
    else:
        labels += ", and no validation labels"

    texts = f"{'a sample of' if runs['pool_size'].max() else 'all'} {values(runs['pool'])} training texts"
    if (runs["scored_on"] == "test").all():
        scored = f"{values(runs['scored_texts'])} test texts"
    elif (runs["scored_on"] == "held_out").all():
        scored = f"{values(runs['scored_texts'])} other training texts"
    else:
        scored = "its true labels, which training never sees"
    return f"{model} Training uses {labels}. The pool is {texts}, and accuracy is measured on {scored}."


def _cut_pools(runs: pd.DataFrame) -> list[str]:
    """A sentence, if no run on a reader's own set has all of its unlabelled images in its pool."""
    sizes = runs.reindex(columns=["known_in_pool", "known_in_set", "novel_in_pool", "novel_in_set"]).max()
    is_mixed = "mixed_pool" in runs and runs["mixed_pool"].any()
    if not (sizes["known_in_pool"] < sizes["known_in_set"] or 0 < sizes["novel_in_pool"] < sizes["novel_in_set"]):
        return []
    why = "`pool_images` sets that limit."
    if is_mixed and not 0 < runs["pool_images"].max() < min(sizes["known_in_set"], sizes["novel_in_set"]):
        why = "All pools have one size, which is that of the smaller of those two groups."
    said = (
        "**A pool holds at most {known_in_pool:,.0f} of the {known_in_set:,.0f} unlabelled images of known classes, "
        "and {novel_in_pool:,.0f} of the {novel_in_set:,.0f} novel ones.**"
    )
    return [said.format(**sizes), why]


def _image_budget(runs: pd.DataFrame) -> str:
    sets = []
    for dataset, part in runs.groupby("dataset", sort=False):
        network = f"the paper's convolutional network {'B' if SOURCES[str(dataset)].colour else 'A'}"
        if "backbone" in part and part["backbone"].any():
            network = f"a linear layer on the frozen {as_text(values(part['backbone']))}"
        elif (part["width"] != 1).any():
            network += f" at {values(part['width'])} times its width"
        budget = f"{values(part['labelled'])} labels, {values(part['steps'])} training steps"
        sets.append(f"{as_text(title(str(dataset)))}: {network}, {budget}, {counted(part['seed'].nunique(), 'seed')}.")
        if "sample_images" in part and (size := part["sample_images"].max()):
            sets.append(f"The set is cut to {size:,.0f} training images and {size // 2:,.0f} test images.")
        if "imbalance" in part and part["imbalance"].max() > 1:
            sets.append(f"Every other class is {values(part['imbalance'])} times rarer, except among the labels.")
        sets += _cut_pools(part)
    scored = f"Each network is scored after its last step, on {values(runs['scored_on'])} images of the known classes."
    if "scored_network" in runs and runs["scored_network"].notna().any():
        scored += f" For Mean Teacher, the {values(runs['scored_network'])} network is scored."
    return (
        f"{' '.join(sets)} {scored} Another {values(runs['validation_labels'])} labelled images of each data set "
        "are kept for validation, and no run trains on them."
    )


def budget_and_machine(runs: pd.DataFrame) -> str:
    budgets = dict.fromkeys(("text", "pool", "labelling", "names"), _text_budget) | {"image": _image_budget}
    finished = runs[runs["status"] == "finished"]
    parts = [budgets[str(kind)](part) for kind, part in finished.groupby("kind") if kind in budgets]
    drawn, counts = sorted(runs["seed"].unique()), runs.groupby(["dataset", "method", "settings"])["seed"].nunique()
    seeds = f"Seed {drawn[0]}" if len(drawn) == 1 else f"Seeds {drawn[0]} to {drawn[-1]}"
    if counts.min() < drawn[-1] - drawn[0] + 1:
        seeds += f" (each result uses {values(counts)} of them)"
    changed = [name for name in counts.index.unique("dataset") if SOURCES[name].changes]
    parts += [f"{as_text(title(name))}: {SOURCES[name].changes}" for name in changed]
    if "edited" in runs and (edited := runs["edited"].dropna()).any():
        parts.append(f"**These runs use edited code: {as_text(values(edited))}.**")
    return " ".join([*parts, f"{seeds}, on {values(runs['device'])}."])


def set_up(runs: pd.DataFrame) -> str:
    """One line for a slide: how much of the encoder was trained, or how long the runs on each set of images were."""
    said: dict[str, list[str]] = {}
    for (kind, dataset), part in runs.groupby(["kind", "dataset"], sort=False):
        if kind == "text":
            for encoder, own in part.groupby("encoder", sort=False):
                layers = values(own["trainable_layers"].astype(str).str.removesuffix(".0"))
                said.setdefault(f"We fine-tune {layers} of the layers of {str(encoder).split('/')[-1]}", [])
        elif kind == "image":
            size = "short runs" if part["steps_per_epoch"].any() else "full-length runs"
            size = "a frozen backbone" if "backbone" in part and part["backbone"].any() else size
            said.setdefault(values(part["run_size"]) if "run_size" in part else size, []).append(title(str(dataset)))
    return " ".join(f"{' and '.join(sets)}: {size}." if sets else f"{size}." for size, sets in said.items())
