"""`fewlabel notebooks`: a copy of the notebooks and the manual, for a reader who has no checkout."""

import shutil
from pathlib import Path

from fewlabel.errors import counted
from fewlabel.runtime.files import atomic
from fewlabel.study.places import SHIPPED, SOLUTION

PATTERNS = ("notebooks/**/[!.]*.*", "docs/**/[!.]*.*", "CHANGELOG.md", "CONTRIBUTING.md")


def copy_notebooks(folder: Path) -> None:
    """Copy each file that `folder` lacks. A file that is there already may hold a student's work, so it stays."""
    shipped = [file for pattern in PATTERNS for file in SHIPPED.glob(pattern) if file.is_file()]
    wanted = [file for file in shipped if file != SOLUTION and file.parent.name != ".ipynb_checkpoints"]
    missing = [file for file in wanted if not (folder / file.relative_to(SHIPPED)).exists()]
    for file in missing:
        with atomic(folder / file.relative_to(SHIPPED)) as scratch:
            shutil.copyfile(file, scratch)
    print(f"Copied {counted(len(missing), 'file')} to {folder}.")
    if kept := len(wanted) - len(missing):
        print(f"Kept {counted(kept, 'file')} that you already had. To get a new copy of one, move yours away first.")
    print("To begin, run `jupyter lab` in that folder, and open notebooks/00_start_here.ipynb.")
