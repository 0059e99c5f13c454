"""The pages that the commands write. They hold people's texts and pictures, so only their owner may read them."""

import base64
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from fewlabel.encoders.picture_files import read_picture
from fewlabel.errors import FewlabelError
from fewlabel.userfiles.written import replacing

SIDE = 192  # pixels, of a thumbnail
IN_A_GROUP = 12  # thumbnails


class Gallery(NamedTuple):
    heading: str
    pictures: Sequence[tuple[str, Path]]  # each with its caption


def thumbnail(picture: Path) -> str:
    """As the `src` of an image. It holds pixels alone, and so none of the photograph's place or time."""
    try:
        shown = read_picture(picture, SIDE)
    except FewlabelError:  # it has gone since the command began
        return ""
    shown.thumbnail((SIDE, SIDE))
    shown.info.clear()
    shown.save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def galleries_of(groups: Sequence[Sequence[int]], pictures: Sequence[Path]) -> list[Gallery]:
    """Each group's most typical pictures."""
    return [
        Gallery(
            f"Group {number}: {len(rows):,} pictures",
            [(str(pictures[row]), pictures[row]) for row in rows[:IN_A_GROUP]],
        )
        for number, rows in enumerate(groups, 1)
    ]


def page_beside(sheet: Path) -> Path:
    """Where the pictures of a sheet are shown."""
    return sheet.with_suffix(".html")


def _with_code(note: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(note))))


def write_page(template: str, path: Path, force: bool, **values: Any) -> None:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("fewlabel.commands"), autoescape=True, trim_blocks=True)
    pages.filters |= {"with_code": _with_code, "thumbnail": thumbnail}
    with replacing(path, force, private=True) as scratch:
        scratch.write_text(pages.get_template(template).render(values), encoding="utf-8", errors="replace")
