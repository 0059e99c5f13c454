"""A slide deck for each paper. Its headings, questions, figures and tables are those of the drawn pages."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from fewlabel.gallery.pages import outputs_of
from fewlabel.report.tables import without_links
from fewlabel.runtime.files import write_text

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fewlabel.gallery", "theme"),
    autoescape=jinja2.select_autoescape(["html.jinja"]),
    trim_blocks=True,
    keep_trailing_newline=True,
)
DECKS = {  # its name, its paper, and its pages
    "cest": (
        "CEST",
        "Tsai, Lin and Fu, AAAI 2022",
        "cest_method cest_table2 cest_gain cest_table4 cest_table3 cest_figure3 cest_figure4 cest_figure5 cest_ladder "
        "beyond_modern_encoder claims",
    ),
    "novel_classes": (
        "Novel classes",
        "Peng, Koh, Riddle and Pfahringer, ACML 2019",
        "novel_method novel_table3_pseudo_label novel_figure1 novel_figure3 novel_table4_mean_teacher novel_figure5 "
        "novel_weights novel_confounds open_detectors since_class_mismatch claims",
    ),
}


def _html(markdown: str) -> Markup:
    """With a link's words alone, and a symbol in italics."""
    plain = re.sub(r"\$(\w)\$", r"*\1*", without_links(markdown))
    return Markup(MarkdownIt("js-default").render(plain))


def _slide(name: str, page: Any) -> dict[str, Any]:
    """The page's question, with its first figure, or else its first table."""
    heading, question, *_ = page.cells[0].source.split("\n\n")
    saved = [output for output in outputs_of(page) if "saved" in output.metadata]
    shown = next((output for output in saved if "text/html" in output.data), saved[0])
    caption_and_table = shown.data.get("text/markdown", "").split("\n\n")[:2]
    return {
        "page": name,
        "heading": heading.removeprefix("# "),
        "question": _html(question.removeprefix("**Question.**")),
        "figure": shown.metadata["saved"] if "text/html" in shown.data else "",
        "table": _html("\n\n".join(caption_and_table)),
        "budget": _html(shown.metadata.get("provenance", "")),
    }


def write_decks(folder: Path, pages: dict[str, Any]) -> dict[str, str]:
    """Returns the name of each deck that has a page, by its address."""
    written = {}
    for stem, (name, paper, wanted) in DECKS.items():
        if slides := [_slide(page, pages[page]) for page in wanted.split() if page in pages]:
            deck = TEMPLATES.get_template("slides.html.jinja")
            write_text(
                folder / f"slides/{stem}.html", deck.render(name=name, paper=paper, profile=folder.name, slides=slides)
            )
            written[f"slides/{stem}.html"] = name
    return written
