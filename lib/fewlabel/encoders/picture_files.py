"""Finding and opening people's pictures. The commands, the estimators and `image_set` all read them here."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fewlabel.errors import FewlabelError, first_line

Picture = Path | Image.Image
HIDDEN = (".", "__MACOSX")
NOT_READ = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")  # Pillow knows them, but needs other programs for them
HEIC = (".heic", ".heif")
MOST_PIXELS = 89_000_000  # just under Pillow's own limit


@cache
def formats() -> dict[str, str]:
    """The format of each suffix that can be read."""
    with suppress(ImportError):
        import_module("pillow_heif").register_heif_opener()
    known = Image.registered_extensions().items()
    return {suffix: name for suffix, name in known if name in Image.OPEN and name not in NOT_READ}


def names_a_picture(name: str | PathLike) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in formats() or suffix in HEIC


def are_pictures(cells: Iterable[str]) -> bool:
    """Whether most of a column's first filled cells end as the name of a picture does."""
    names = [names_a_picture(cell.strip()[-20:]) for cell in islice(filter(str.strip, cells), 1000)]
    return 2 * sum(names) > len(names)


def files_in(folder: Path) -> list[Path]:
    """All that are not hidden, at any depth, in a fixed order. A link to a folder is followed, but only once."""
    found, waiting, seen = [], [folder], {folder.resolve()}
    while waiting:
        for path in sorted(waiting.pop(0).iterdir()):
            if path.name.startswith(HIDDEN):
                continue
            if not path.is_dir():
                found.append(path)
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                waiting.append(path)
    return sorted(found)


def as_shown(picture: Image.Image) -> Image.Image:
    """As a viewer shows it: upright, on white where it is transparent, and in 8 bits."""
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):  # more than 8 bits, which Pillow would clip
        values = np.asarray(picture, dtype=float)
        full = 65_535 if picture.mode != "F" else 1 if values.max() <= 1 else 255
        picture = Image.fromarray(np.rint(values.clip(0, full) * 255 / full).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert("RGB")


def read_picture(picture: Picture, least_side: int = 0) -> Image.Image:
    """As it is shown. Given a `least_side`, a large JPEG file is decoded at a fraction of its size, for speed."""
    if isinstance(picture, Image.Image):
        return as_shown(picture)
    if picture.suffix.lower() in HEIC and picture.suffix.lower() not in formats():
        raise FewlabelError(f"{picture} is a HEIC picture, which needs `pip install pillow-heif`.")
    if not picture.is_file():
        raise FewlabelError(f"There is no file {picture}.")
    try:
        with Image.open(picture, formats=sorted(set(formats().values()))) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if least_side:
                opened.draft(None, (least_side, least_side))
            return as_shown(opened)
    except Image.DecompressionBombError as error:
        raise FewlabelError(f"{picture} is over the limit of {MOST_PIXELS // 10**6} million pixels.") from error
    except Exception as error:  # each of Pillow's decoders has its own errors for a damaged file
        raise FewlabelError(f"{picture} cannot be read ({first_line(error)}).") from error
