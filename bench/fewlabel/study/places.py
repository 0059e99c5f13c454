"""Where the notebooks and the committed records are, and where a run may write."""

import os
from pathlib import Path

_ABOVE_PACKAGE = Path(__file__).resolve().parents[2]
_IN_A_CHECKOUT = (_ABOVE_PACKAGE.parent / "run_all.sh").exists()

PROJECT = _ABOVE_PACKAGE.parent if _IN_A_CHECKOUT else Path.cwd()
COMMITTED = PROJECT / "results" if _IN_A_CHECKOUT else _ABOVE_PACKAGE / "fewlabel_records"  # a wheel brings them along
COMMITTED_PROFILES = ("laptop", "paper")
REDRAWING = "FEWLABEL_REDRAWING"  # set for the kernels of `fewlabel run`, which may replace committed tables


def committed(profile: str) -> Path | None:
    """The folder of the profile's committed records, if it has any."""
    return COMMITTED / profile if profile in COMMITTED_PROFILES else None


def safe_to_write(results: Path, profile: str) -> Path:
    """`results`, unless that would change committed files: then a folder in it that git ignores."""
    is_committed = committed(profile) == results.resolve() / profile
    return results / "scratch" if is_committed and not os.environ.get(REDRAWING) else results
