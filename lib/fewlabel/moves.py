"""Modules that have moved since a release. Their old names go on working, in programs and in pickles."""

import sys
from importlib.abc import InspectLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader

PACKAGES = ("experiments", "toys")  # that are gone
MOVES = {
    "experiments.runs": "released_runs",
    "experiments.sweep": "sweep.schedule",
    "experiments.benchmark_runs": "benchmarks.run",
    "toys.plane": "teaching.plane teaching.show",
    "report.pages": "gallery.pages",
    "report.framework": "teaching.framework",
    **{f"experiments.{name}": f"sweep.{name}" for name in ("records", "worker", "cluster")},
    **{f"experiments.{name}": f"runs.{name}" for name in ("text_data", "image_data")},
    **{
        f"experiments.{name}_runs": f"runs.{name}"
        for name in "text image weights detector plane pool setfit tuned".split()
    },
    **{f"experiments.{name}": f"study.{name}" for name in ("study", "profiles", "estimate")},
    **{f"experiments.{name}": f"gallery.{name}" for name in ("run_all", "notebooks", "kernels")},
    **{f"toys.{name}": f"teaching.{name}" for name in ("cest", "novel")},
    **{f"estimators.{name}": f"refine.{name}" for name in "shares novelty discriminant vector_model recipe".split()},
}


class Moves(MetaPathFinder, InspectLoader):
    """Answers an old name with a module that imports everything from the new ones."""

    def find_spec(self, fullname: str, *_: object) -> ModuleSpec | None:  # type: ignore[override]
        package, _dot, name = fullname.partition(".")
        if package == "fewlabel" and (name in MOVES or name in PACKAGES):
            return spec_from_loader(fullname, self, is_package=name in PACKAGES)
        return None

    def get_source(self, fullname: str) -> str:
        modules = MOVES.get(fullname.removeprefix("fewlabel."), "").split()
        imports = "".join(f"from fewlabel.{module} import *\n" for module in modules)
        return imports + "if __name__ == '__main__': raise SystemExit(main())"


def install() -> None:
    sys.meta_path.insert(0, Moves())
