"""Learning from few labels: a companion to two papers, and their methods as scikit-learn estimators."""

from typing import TYPE_CHECKING, Any

from fewlabel import moves
from fewlabel.errors import FewlabelError

if TYPE_CHECKING:
    from fewlabel.estimators.cest import CESTClassifier
    from fewlabel.estimators.folds import LabelledKFold
    from fewlabel.estimators.novel import MeanTeacherClassifier, PseudoLabelClassifier

__all__ = ["CESTClassifier", "FewlabelError", "LabelledKFold", "MeanTeacherClassifier", "PseudoLabelClassifier"]

moves.install()


def __getattr__(name: str) -> Any:
    """The estimators are imported when they are asked for, so that `--help` need not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
    from fewlabel.estimators import cest, folds, novel

    return getattr({"CESTClassifier": cest, "LabelledKFold": folds}.get(name, novel), name)
