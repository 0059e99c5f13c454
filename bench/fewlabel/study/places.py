"""Where the notebooks and the committed records are, and where a run may write."""

from pathlib import Path

_ABOVE_PACKAGE = Path(__file__).resolve().parents[2]
_IN_A_CHECKOUT = (_ABOVE_PACKAGE.parent / "run_all.sh").exists()

# A wheel carries the notebooks, the manual and the records in a folder that is laid out like a checkout.
SHIPPED = _ABOVE_PACKAGE.parent if _IN_A_CHECKOUT else _ABOVE_PACKAGE / "fewlabel_files"
PROJECT = SHIPPED if _IN_A_CHECKOUT else Path.cwd()  # where `fewlabel run` writes, unless it is told otherwise
NOTEBOOKS = (PROJECT if (PROJECT / "notebooks").is_dir() else SHIPPED) / "notebooks"  # a reader's copy comes first
SOLUTION = SHIPPED / "notebooks/assignment/solution.ipynb"
START_PAGE = "notebooks/00_start_here.ipynb"
COMMITTED = SHIPPED / "results/laptop"
REDRAWING = "FEWLABEL_REDRAWING"  # set for the kernels of `fewlabel run`, which may replace committed tables


def safe_to_write(results: Path, profile: str, may_replace: bool) -> Path:
    """The profile's folder under `results`, or one under `scratch` if it holds our own tables.

    Those lie beside our notebooks: in a checkout, in the package, or in a copy that `fewlabel notebooks` has made.
    """
    folder = results.resolve()
    is_ours = (folder.name, profile) == ("results", "laptop") and (folder.parent / START_PAGE).exists()
    return results / "scratch" / profile if is_ours and not may_replace else results / profile


def reused_folders(results: Path, profile: str) -> list[Path]:
    """Where a profile looks for the records that its own folder lacks. A run has the same key in every profile."""
    return [] if profile == "smoke" else [*(results / name for name in ("laptop", "night", "paper")), COMMITTED]
