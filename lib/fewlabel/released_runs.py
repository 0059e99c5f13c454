"""`fewlabel.experiments.runs` as it was released, when a run named its kind by a string."""

from typing import Any

from fewlabel.benchmarks.run import KIND as BENCHMARK
from fewlabel.runs import detector, grid, image, labelling, names, plane, pool, setfit, text, tuned, weights
from fewlabel.sweep import run
from fewlabel.sweep.run import Outcome

__all__ = ["VERSIONS", "Outcome", "Run"]

_MODULES = (detector, grid, image, labelling, names, plane, pool, setfit, text, tuned, weights)
KINDS = {each.KIND.name: each.KIND for each in _MODULES}
KINDS[BENCHMARK.name] = BENCHMARK
VERSIONS = {name: kind.version for name, kind in KINDS.items()}


def Run(kind: str, *values: Any, **named: Any) -> run.Run:
    return run.Run(KINDS[kind], *values, **named)
