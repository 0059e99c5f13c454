"""A paired difference as a whole sentence, which is right whichever way the numbers fall."""

import pandas as pd

from fewlabel.report.stats import Difference, paired_by_value
from fewlabel.study.titles import title

IN_A_SENTENCE = {  # the methods whose name in a table does not fit into a sentence
    "full": "training on all labels",
    "logistic_regression": "logistic regression",
    "supervised": "the baseline",
    "pretrained": "its first teacher",
    "self_training": "standard self-training",
    "no_sampling": "standard self-training (the last row)",
    "threshold": "the confidence threshold",
}


def _size(difference: Difference) -> str:
    points = abs(difference.mean)
    return f"{points:.2f} points" if points < 0.1 else f"{points:.1f} points"


def _significance(difference: Difference) -> str:
    if difference.pairs < 2:
        return "on a single seed"
    return "which is significant" if difference.is_significant else "which is not significant"


def _measured(runs: pd.DataFrame, method: str, baseline: str, score: str) -> dict[str, Difference]:
    """The differences by swept value, from the lowest to the highest."""
    found = [(values, each) for values, each in paired_by_value(runs, method, baseline, score).items() if each.pairs]
    return dict(sorted(found, key=lambda entry: entry[1].mean))


def _range(found: dict[str, Difference]) -> str:
    first, *_, last = found
    return f"ranges from {found[first].mean:+.1f} points at {first} to {found[last].mean:+.1f} at {last}"


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def compared(runs: pd.DataFrame, method: str, baseline: str, opening: str = "") -> str:
    """Such as "CEST scores 1.2 points above the baseline, which is not significant." An `opening` goes before it."""
    first, second = (IN_A_SENTENCE.get(each, title(each)) for each in (method, baseline))
    found = _measured(runs, method, baseline, "accuracy")
    if not found:
        return f"These runs do not compare {first} with {second}."
    if len(found) > 1:
        return f"The lead of {first} over {second} {_range(found)}."
    (difference,) = found.values()
    if round(difference.mean, 2) == 0:
        return _capitalised(f"{opening}{first} scores the same as {second} on average.")
    side = "below" if difference.mean < 0 else "above"
    return _capitalised(f"{opening}{first} scores {_size(difference)} {side} {second}, {_significance(difference)}.")


def effect_of(
    change: str, runs: pd.DataFrame, with_it: str, without_it: str, score: str = "accuracy", on: str = "accuracy"
) -> str:
    """Such as "PHCE raises accuracy by 0.5 points, which is significant." `on` is the score in words."""
    found = _measured(runs, with_it, without_it, score)
    if not found:
        return f"These runs do not measure the effect of {change}."
    if len(found) > 1:
        return f"The effect of {change} on {on} {_range(found)}."
    (difference,) = found.values()
    if round(difference.mean, 2) == 0:
        return _capitalised(f"{change} does not change {on} on average.")
    verb = "lowers" if difference.mean < 0 else "raises"
    return _capitalised(f"{change} {verb} {on} by {_size(difference)}, {_significance(difference)}.")


def credit_pretraining(runs: pd.DataFrame) -> str:
    """What a gain over the baseline owes to further pre-training. It is empty if no run had that step."""
    if "pretraining_tokens" not in runs:
        return ""
    said = (
        "**The gain over the baseline includes further pre-training.** The methods that use the unlabelled texts "
        "start from an encoder that has learnt to fill in masked words of those texts, and the baseline does not."
    )
    if not {"supervised", "pretrained", "cest"} <= set(runs["method"]):
        return f"{said} The notebook `cest_gain` shows how much that step gains by itself."
    alone = effect_of("that step alone", runs, "pretrained", "supervised")
    return f"{said} {alone} {effect_of('adding CEST to it', runs, 'cest', 'pretrained')}"
