"""Learning from few labels: a companion to two papers, and their methods as scikit-learn estimators."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError

# ruff: noqa: TID251
if TYPE_CHECKING:
    from fewlabel.estimators.cest import CESTClassifier
    from fewlabel.estimators.labels import LabelledKFold
    from fewlabel.estimators.novel import MeanTeacherClassifier, PseudoLabelClassifier
    from fewlabel.report.compare import compare

__all__ = [
    "CESTClassifier",
    "FewlabelError",
    "LabelledKFold",
    "MeanTeacherClassifier",
    "PseudoLabelClassifier",
    "compare",
]
__path__ = extend_path(__path__, __name__)  # in a checkout, bench/ and classifier/ hold the rest of this package


def __getattr__(name: str) -> Any:
    """Each name is imported when it is asked for, so that `--help` need not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
    modules = {"CESTClassifier": "estimators.cest", "LabelledKFold": "estimators.labels", "compare": "report.compare"}
    return getattr(import_module(f"fewlabel.{modules.get(name, 'estimators.novel')}"), name)
