"""A site that stands alone: a page for each executed notebook, the manual, and a first page."""

import base64
import posixpath
import re
from collections.abc import Container
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
from markupsafe import Markup
from pygments.formatters import HtmlFormatter

from fewlabel.gallery.html import markdown, render
from fewlabel.runtime.files import atomic, write_text

SECTIONS = {  # by the first word of a page's name
    **dict.fromkeys(("00", "claims"), "Start"),
    "cest": "CEST",
    "novel": "Novel classes",
    **dict.fromkeys(("open", "beyond", "benchmarks"), "Beyond the papers"),
    "your": "Your own",
}
# A link that leaves the site is kept as a span, since its page may be drawn by a later run.
LINK = re.compile(r'<(?:a href="[^"]*"|span) data-to="([^"]*)">(.*?)</(?:a|span)><!---->', re.DOTALL)


def _marked(body: str) -> str:
    """Notes each link to a file of the checkout, for `_linked`."""
    to_a_file = r'<a href="(?!https?:|#)([^"]+)">(?!<img)(.*?)</a>'
    return re.sub(to_a_file, r'<span data-to="\1">\2</span><!---->', body, flags=re.DOTALL)


def _linked(body: str, addresses: Container[str]) -> str:
    """Each marked link, led to the page among `addresses` that shows its file."""

    def link(found: re.Match[str]) -> str:
        file, mark, anchor = found[1].partition("#")
        name, suffix = posixpath.splitext(posixpath.basename(file))
        if "results/" in file and "results/laptop/" not in file:  # another profile's table
            candidates = []
        elif suffix == ".md" and "tables/" not in file:
            candidates = [f"manual/{name}.html"]
        else:  # a notebook, or a table or figure whose name starts with its notebook's
            candidates = [f"pages/{name}.html", f"pages/{name.rpartition('_')[0]}.html"]
        for address in candidates:
            if address in addresses:
                return f'<a href="../{address}{mark}{anchor}" data-to="{found[1]}">{found[2]}</a><!---->'
        return f'<span data-to="{found[1]}">{found[2]}</span><!---->'

    return LINK.sub(link, body)


def write_page(executed: Path, page: Path, source: Path, coming: Container[str] = ()) -> None:
    """Save an executed notebook as `page`, and its pictures beside it. `write_index` then links it to the others.

    `coming` is not read. Programs written for the first release pass it.
    """
    numbers = count(1)

    def picture(output: Any) -> str:
        if name := output.metadata.get("figure"):
            return f"../figures/{name}.png"
        address = f"pictures/{page.stem}-{next(numbers)}.png"
        with atomic(page.parent / address) as scratch:
            scratch.write_bytes(base64.b64decode(output.data["image/png"]))
        return address

    cells = nbformat.read(executed, as_version=4).cells
    cells = [cell for cell in cells if "injected-parameters" not in cell.metadata.setdefault("tags", [])]
    path = "/".join(source.parts[-2:] if source.parent.name == "notebooks" else source.parts[-3:])
    body = _marked(render("notebook.html", cells=cells, picture=picture, path=path))
    write_text(page, render("page.html", title=page.stem, root="../", contents={}, body=body))


def _reading_order(page: Path) -> tuple[Any, ...]:
    first_word = page.stem.split("_")[0]
    section = list(SECTIONS).index(first_word) if first_word in SECTIONS else len(SECTIONS)
    return section, *(word not in page.stem for word in ("method", "table", "figure")), page.stem


def write_index(folder: Path, docs: Path | None = None) -> Path:
    """Write `index.html` and the manual in `docs`, and give every page the same contents and links that work."""
    bodies = {}
    for page in sorted(folder.glob("pages/[!.]*.html"), key=_reading_order):
        if found := re.search(r"<main>\n(.*)</main>", page.read_text(encoding="utf-8"), re.DOTALL):
            bodies[f"pages/{page.name}"] = found[1]
    for file in sorted(docs.glob("*.md")) if docs else []:
        bodies[f"manual/{file.stem}.html"] = _marked(str(markdown(file.read_text(encoding="utf-8"))))

    contents: dict[str, dict[str, str]] = {}
    for address, body in bodies.items():
        heading, name = re.search(r"<h1.*?</h1>", body), Path(address).stem
        section = "Manual" if address.startswith("manual") else SECTIONS.get(name.split("_")[0], "Your own")
        contents.setdefault(section, {})[address] = Markup(heading[0]).striptags() if heading else name
    for section, pages in contents.items():
        for address, heading_text in pages.items():
            shown = {"title": f"{heading_text} · {section} · fewlabel", "body": _linked(bodies[address], bodies)}
            write_text(folder / address, render("page.html", root="../", contents=contents, **shown))

    scorecard = re.search(r"Of \d+ claims[^<]*", bodies.get("pages/claims.html", ""))
    shown = {"title": "fewlabel", "profile": folder.name, "headline": scorecard[0] if scorecard else ""}
    write_text(folder / "index.html", render("index.html", root="", contents=contents, **shown))
    style = (files("fewlabel.gallery") / "templates/site.css").read_text(encoding="utf-8")
    write_text(folder / "site.css", f"{HtmlFormatter().get_style_defs('.highlight')}\n{style}")
    return folder / "index.html"
