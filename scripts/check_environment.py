"""Exit with 0 if this interpreter has fewlabel's dependencies, and those of the extras named as "a,b"."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
lines = project["dependencies"] + [
    line for extra in sys.argv[1].split(",") for line in project["optional-dependencies"][extra]
]
needs = map(Requirement, lines)
sys.exit(not all(need.specifier.contains(metadata.version(need.name), prereleases=True) for need in needs))
