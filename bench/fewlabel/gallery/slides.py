"""A reveal.js deck for each week of the course.

A deck is a Markdown file in `theme/decks`, with `---` between its slides. Two kinds of slide are filled in from a drawn
page, and are left out if that page is not drawn:

- `result: PAGE` shows the page's finding above its first figure for a slide, or else its first saved table.
  `result: PAGE FIGURE` picks another of its figures for slides. Any further lines are a note under the result.
- `pictures: PAGE` gives a slide to the first picture of each of the page's sections.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from fewlabel.gallery.pages import outputs_of
from fewlabel.report.tables import without_links
from fewlabel.runtime.files import write_text

THEME = Path(__file__).with_name("theme")
DECKS = {"basics": "Why unlabelled data helps", "cest": "CEST", "novel_classes": "Novel classes"}
MARKDOWN = MarkdownIt("js-default").use(dollarmath_plugin)  # this preset shows HTML as text
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(THEME),
    autoescape=jinja2.select_autoescape(["html.jinja"]),
    trim_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters["markdown"] = lambda text: Markup(MARKDOWN.render(text))
TEMPLATES.filters["words"] = lambda text: Markup(MARKDOWN.renderInline(without_links(text)))
Slide = dict[str, Any]


def _first_table(markdown: str) -> Slide:
    """Its caption and rows. A table that has an average over the data sets shows that alone, to keep the type large."""
    caption, table = markdown.split("\n\n")[:2]
    header, _rule, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.split("\n"))
    if header[-1].startswith("Average"):
        header = [header[0], header[-1].replace("Average", f"Average of {len(header) - 2} data sets")]
        rows = [[row[0], row[-1]] for row in rows]
    letters = sum(max(map(len, column)) + 2 for column in zip(header, *rows, strict=True))
    return {"caption": caption, "header": header, "rows": rows, "letters": letters}


def _picture(output: Any) -> str:
    """The page's own image with its slider, or the figure that the page has saved for a slide."""
    if name := output.metadata.get("slide"):
        return Markup('<img class="result" src="../figures/slides/{}.png" alt="{}">').format(name, output.metadata.alt)
    shown = output.data.get("text/html", "")
    found = re.search(r'<div class="frames".*</div>' if "data-frames" in shown else r'<img class="result"[^>]*>', shown)
    return Markup(found[0]) if found else ""


def _slide(name: str, heading: str, outputs: list[Any], shown: Any) -> Slide:
    """Its title is its own, or else the finding among `outputs`, or else the heading."""
    about = shown.metadata
    finding = next((output.metadata["headline"] for output in outputs if "headline" in output.metadata), heading)
    slide = {"page": name, "heading": heading, "title": about.get("title") or finding}
    slide |= {"runs": about.get("provenance", ""), "set_up": about.get("set_up", "")}
    return slide | ({"picture": _picture(shown)} if _picture(shown) else _first_table(shown.data["text/markdown"]))


def _result(name: str, page: Any, figure: str | None) -> Iterator[Slide]:
    outputs, heading = outputs_of(page), page.cells[0].source.partition("\n")[0].removeprefix("# ")
    figures = [each for each in outputs if "slide" in each.metadata and figure in (None, each.metadata["slide"])]
    tables = [each for each in outputs if "saved" in each.metadata and "text/markdown" in each.data and not figure]
    for shown in [*figures, *tables][:1]:
        yield _slide(name, heading, outputs, shown)


def _pictures(name: str, page: Any) -> Iterator[Slide]:
    sections: list[tuple[str, list[Any]]] = [(name, [])]
    for cell in page.cells:
        if cell.cell_type == "markdown":
            sections += [(heading, []) for heading in re.findall(r"^##? (.+)", cell.source, re.MULTILINE)]
        sections[-1][1].extend(output for output in cell.get("outputs", []) if "data" in output)
    for heading, outputs in sections:
        if shown := next(filter(_picture, outputs), None):
            yield _slide(name, heading, outputs, shown)


def _slides(deck: str, pages: dict[str, Any]) -> Iterator[Slide]:
    for text in deck.split("\n---\n"):
        if not (asked := re.fullmatch(r"(result|pictures): (\w+) ?(\w+)?(\n.*)?", text.strip(), re.DOTALL)):
            yield {"text": text}
        elif (name := asked[2]) in pages:
            found = _result(name, pages[name], asked[3]) if asked[1] == "result" else _pictures(name, pages[name])
            yield from (slide | {"note": (asked[4] or "").strip()} for slide in found)


def write_decks(folder: Path, pages: dict[str, Any]) -> None:
    for stem, name in DECKS.items():
        slides = _slides((THEME / f"decks/{stem}.md").read_text(encoding="utf-8"), pages)
        deck = TEMPLATES.get_template("slides.html.jinja").render(name=name, slides=slides)
        write_text(folder / f"slides/{stem}.html", deck)
