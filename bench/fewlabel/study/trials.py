"""A profile may leave some settings to trials on tuning seeds. Once the trials are stored, the best values are used."""

from collections import defaultdict
from statistics import mean

from fewlabel.settings import Flat
from fewlabel.sweep.records import Record
from fewlabel.sweep.run import Run


def best_values(trials: list[Run], stored: list[tuple[Run, Record]]) -> Flat:
    """The swept values with the highest mean accuracy, or none while a trial lacks its record. Diverging scores 0."""
    if not trials or len(stored) < len(trials):
        return {}
    scores = defaultdict(list)
    for run, record in stored:
        scores[tuple(run.swept.items())].append(record["scores"].get("accuracy", 0))
    return dict(max(scores, key=lambda values: mean(scores[values])))
