"""How well a model does on labels that it has not seen: in all, class by class, and by confidence."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from fewlabel.refine.calibration import calibration_error

DOUBTED = 0.5  # a label is listed if it is wrong with more than this probability


class Accuracy(NamedTuple):
    right: int
    tested: int

    def __str__(self) -> str:
        if not self.tested:
            return "unknown"
        low, high = binomtest(self.right, self.tested).proportion_ci(method="wilson")
        return f"{self.right / self.tested:.1%} (95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class Assessment:
    """`rows` has a line for each labelled row of X, under its position there.

    Its columns are label, guess, confidence, doubt (the probability that the label is wrong) and tested (whether it
    counts toward the scores). After a fit there is also plain_guess, from the labels alone. With a precision,
    `evaluate` adds audited and accepted.
    """

    rows: pd.DataFrame
    classes: list[Any]  # the model's

    @property
    def tested(self) -> pd.DataFrame:
        return self.rows[self.rows["tested"]]

    @property
    def untested(self) -> list[Any]:
        """The model's classes that no label could test. The scores say nothing about them."""
        tested = set(self.tested["label"])
        return [name for name in self.classes if name not in tested]

    def accuracy(self, of: str = "guess") -> Accuracy:
        return Accuracy(int((self.tested[of] == self.tested["label"]).sum()), len(self.tested))

    def what_the_pool_did(self) -> str:
        """A sentence on the labels that only one of the two models got right, by a sign test. It needs a fit's rows."""
        ours, plain = (self.tested[column] == self.tested["label"] for column in ("guess", "plain_guess"))
        won, lost = int((ours & ~plain).sum()), int((plain & ~ours).sum())
        if not won + lost:
            return "These labels cannot show whether the unlabelled texts helped: both models get the same ones right."
        counts = f"CEST alone gets {won:,} of the labels right, and the baseline alone {lost:,}"
        if binomtest(won, won + lost).pvalue >= 0.05:
            return f"These labels are too few to show whether the unlabelled texts helped: {counts}."
        return f"The unlabelled texts {'helped' if won > lost else 'did harm'}: {counts}."

    def calibration_error(self) -> float:
        rows = self.tested
        return calibration_error(rows["confidence"].to_numpy(), (rows["guess"] == rows["label"]).to_numpy())

    def by_class(self) -> pd.DataFrame:
        """Precision, recall, F1 and the number of tested labels, from the weakest class up. An untested one has NaN."""
        labels, guesses = self.tested["label"].astype(str), self.tested["guess"].astype(str)
        names = sorted(set(labels))
        scores: Any = precision_recall_fscore_support(labels, guesses, labels=names, zero_division=0) if names else []
        columns = ["precision", "recall", "f1", "labels"]
        table = pd.DataFrame(dict(zip(columns, scores, strict=False)), pd.Index(names, name="class"), columns)
        table = table.reindex([*names, *map(str, self.untested)]).astype(float).fillna({"labels": 0})
        return table.sort_values("f1", kind="stable", na_position="first").astype({"labels": int})

    def confusions(self) -> pd.DataFrame:
        """Each label and the other class that it was taken for, from the commonest pair down."""
        wrong = self.tested[self.tested["guess"] != self.tested["label"]]
        counts = wrong.groupby(["label", "guess"], sort=False).size().rename("texts").reset_index()
        return counts.sort_values("texts", ascending=False, kind="stable", ignore_index=True)

    def doubtful(self) -> pd.DataFrame:
        """The rows whose label looks wrong, from the most doubtful down."""
        rows = self.rows[(self.rows["doubt"] > DOUBTED) & (self.rows["guess"] != self.rows["label"])]
        return rows.sort_values("doubt", ascending=False, kind="stable")[["label", "guess", "doubt"]]
