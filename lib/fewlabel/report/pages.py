"""Executed notebooks as web pages that need no network, and the page that lists them."""

import html
import os
import re
from collections.abc import Container
from importlib.resources import files
from pathlib import Path

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from pygments.formatters import HtmlFormatter

from fewlabel.runtime.files import write_text

PAPERS = {
    "00": "Start here",
    "claims": "The scorecard",
    "cest": "CEST (Tsai, Lin and Fu, AAAI 2022)",
    "novel": "Novel classes (Peng, Koh, Riddle and Pfahringer, ACML 2019)",
    "open": "The questions that the second paper leaves open",
    "beyond": "Beyond the papers: CESTClassifier on real pools",
    "your": "Your own data",
    "benchmarks": "Speed",
}


class _Renderer(IPythonRenderer):
    """Equations as MathML, which a browser draws without scripts."""

    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def inline_math(self, body: str) -> str:
        return convert(body)

    def table_cell(self, text: str, align: str | None = None, head: bool = False) -> str:
        text = re.sub(r" (\(paper [^)]*\)|\[[^\]]*\])$", r" <small>\1</small>", text)
        return f"<th>{text}</th>" if head else f"<td>{text}</td>"


def _markdown(source: str) -> str:
    return MarkdownWithMath(renderer=_Renderer(escape=False)).render(source)


def _document(title: str, body: str) -> str:
    style = (files("fewlabel.report") / "page.css").read_text() + HtmlFormatter().get_style_defs(".highlight")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title><style>{style}\n.highlight {{ background: none; }}</style></head>\n"
        f"<body>{body}</body></html>\n"
    )


def write_page(executed: Path, page: Path, source: Path, coming: Container[str]) -> None:
    """Save an executed notebook as `page`. Sliders need a kernel, so only their picture is kept.

    A link to a notebook leads to its page, if it has one or its name is among those `coming`.
    """
    notebook = nbformat.read(executed, as_version=4)
    notebook.metadata.pop("widgets", None)
    for place, cell in enumerate(notebook.cells):
        cell.id = f"cell{place}"  # papermill's are random, and would change the page on every run
        if "outputs" in cell:
            cell.outputs = [
                o for o in cell.outputs if "application/vnd.jupyter.widget-view+json" not in o.get("data", {})
            ]
    exporter = HTMLExporter(template_name="basic", filters={"markdown2html": _markdown})
    body, _ = exporter.from_notebook_node(notebook)

    def relink(match: re.Match[str]) -> str:
        target = source.parent / match[1]
        its_page = page.with_stem(target.stem)
        drawn = target.suffix == ".ipynb" and (target.stem in coming or its_page.exists())
        return f'href="{os.path.relpath(its_page if drawn else target, page.parent)}"'

    body = re.sub(r'href="(?!https?:|#)([^"]+)"', relink, body)
    heading = notebook.cells[0].source.splitlines()[0].lstrip("# ") if notebook.cells[0].source else source.stem
    write_text(page, _document(heading, f'<nav><a href="../index.html">All results</a></nav>{body}'))


def write_index(folder: Path) -> Path:
    """`index.html`: each page that a profile has, with the figure and the tables that are named after it."""
    parts = [f"<h1>fewlabel: results at the {html.escape(folder.name)} profile</h1>"]
    pages = sorted(
        (folder / "pages").glob("[!.]*.html"),
        key=lambda page: ("table" not in page.stem, "figure" not in page.stem, page.stem),
    )
    for prefix in dict.fromkeys([*PAPERS, *(page.stem.split("_")[0] for page in pages)]):
        own = [page for page in pages if page.stem.split("_")[0] == prefix]
        parts += [f"<h2>{html.escape(PAPERS.get(prefix, prefix))}</h2>"] if own else []
        for page in own:
            found = re.search(r"<title>(.*?)</title>", page.read_text(encoding="utf-8"))
            heading = found[1] if found else page.stem
            parts.append(f'<h3><a href="pages/{page.name}">{heading}</a></h3>')
            if (folder / "figures" / f"{page.stem}.png").exists():
                parts.append(f'<img src="figures/{page.stem}.png" alt="{heading}">')
            for table in sorted((folder / "tables").glob("*.md")):
                if f"{table.stem}_".startswith(f"{page.stem}_"):
                    parts.append(_markdown(table.read_text(encoding="utf-8")))
    write_text(folder / "index.html", _document(f"fewlabel: {folder.name}", "\n".join(parts)))
    return folder / "index.html"
