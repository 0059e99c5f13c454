"""The README's findings are a copy of those that the scorecard writes, so they follow the stored runs."""

import re
from pathlib import Path

from fewlabel.runtime.files import write_text

BLOCK = re.compile(r"(?<=<!-- findings: written by ./run_all.sh -->\n).*?(?=<!-- end of findings -->)", re.DOTALL)


def with_findings(project: Path) -> str:
    """The README as it should be."""
    findings = (project / "results/laptop/tables/findings.md").read_text(encoding="utf-8")
    linked = findings.replace("](", "](results/laptop/tables/")
    return BLOCK.sub(lambda _: linked, (project / "README.md").read_text(encoding="utf-8"))


def renew_findings(project: Path) -> None:
    write_text(project / "README.md", with_findings(project))
