"""A folder of pictures as a table, and the pictures that a table's column names."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from fewlabel.encoders.picture_files import files_in, names_a_picture, read_picture
from fewlabel.errors import FewlabelError, counted
from fewlabel.userfiles.formats import Source
from fewlabel.userfiles.header import Row

MAX_PICTURES = 500_000
NAMED = 20  # of the pictures that are skipped; the others are counted


def folder_rows(folder: Path, labelled: bool) -> Source:
    """A row for each picture, with its path. If it is `labelled`, the subfolder that it lies under is its label."""
    files = files_in(folder)
    pictures = [file for file in files if names_a_picture(file)]
    others = Counter(file.suffix.lower() or "no suffix" for file in files if not names_a_picture(file))
    kinds = ", ".join(kind for kind, _ in others.most_common(5))
    skipped = f"{counted(others.total(), 'other file')} ({kinds}) left out"
    if not pictures:
        raise FewlabelError(f"The folder {folder} has no pictures{f'; {skipped}' if others else ''}.")

    def rows() -> Iterator[Row]:
        yield 0, ["path", "label"][: 1 + labelled]
        for number, file in enumerate(pictures, 1):
            parts = file.relative_to(folder).parts
            yield number, [str(file), parts[0] if len(parts) > 1 else ""][: 1 + labelled]

    return Source(
        rows, f"a folder of pictures{f', {skipped}' if others else ''}", has_names=True, size=pictures.__len__
    )


def located(cell: str, beside: Path) -> Path:
    """A relative path starts from the table's own folder or, if there is no such file, from the current one."""
    names = dict.fromkeys([cell, cell.strip(), cell.strip().replace("\\", "/")])
    places = [start / os.path.expanduser(name) for name in names for start in (beside, Path())]
    return next((place for place in places if os.path.isfile(place)), Path(cell.strip()))


def _fault_of(picture: Path) -> str:
    try:
        read_picture(picture, least_side=1)
    except FewlabelError as error:
        return str(error)
    return ""


def usable_pictures(cells: Iterable[str], beside: Path, source: Path) -> dict[str, Path]:
    """Each cell's picture. All are opened now, so that a damaged one is named and skipped before the slow work."""
    paths = {cell: located(cell, beside) for cell in cells if cell.strip()}
    if len(paths) > MAX_PICTURES:
        raise FewlabelError(f"{source} has more than the limit of {MAX_PICTURES:,} pictures. Split it.")
    with ThreadPoolExecutor(os.cpu_count()) as workers:
        checked = tqdm(workers.map(_fault_of, paths.values()), "Opening", len(paths), unit="picture", delay=2)
        faults = {cell: fault for cell, fault in zip(paths, checked, strict=True) if fault}
    if len(faults) == len(paths):
        raise FewlabelError(f"No picture of {source} can be used. {next(iter(faults.values()), '')}")
    for fault in islice(faults.values(), NAMED):
        warnings.warn(f"Skipped: {fault}", stacklevel=2)
    if len(faults) > NAMED:
        warnings.warn(f"Skipped: {counted(len(faults) - NAMED, 'more picture')} of {source}.", stacklevel=2)
    return {cell: path for cell, path in paths.items() if cell not in faults}


def path_for(picture: Path, sheet: Path) -> str:
    """As a sheet names it: from the sheet's own folder, unless they are on different drives."""
    full, folder = picture.resolve(), sheet.resolve().parent
    return os.path.relpath(full, folder) if full.drive == folder.drive else str(full)
