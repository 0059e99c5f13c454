"""Markdown and templates to HTML that needs no script and no network."""

import re
from typing import Any

import jinja2
from latex2mathml.converter import convert
from markupsafe import Markup
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath


class _Renderer(IPythonRenderer):
    """Equations as MathML, which a browser draws by itself."""

    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def inline_math(self, body: str) -> str:
        return convert(body)

    def heading(self, text: str, level: int, **_: Any) -> str:
        """With the anchor that a code host would give it, so that one link serves there and here."""
        anchor = re.sub(r"[^\w -]", "", Markup(text).striptags()).lower().replace(" ", "-")
        return f'<h{level} id="{anchor}">{text}</h{level}>\n'

    def table_cell(self, text: str, align: str | None = None, head: bool = False) -> str:
        text = re.sub(r" (\(paper [^)]*\)|\[[^\]]*\])$", r" <small>\1</small>", text)
        return f"<th>{text}</th>" if head else f"<td>{text}</td>"


def markdown(source: str) -> Markup:
    return Markup(MarkdownWithMath(renderer=_Renderer(escape=False)).render(source))


TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("fewlabel.gallery"), autoescape=True, trim_blocks=True)
TEMPLATES.filters["markdown"] = markdown


def render(template: str, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(values) + "\n"
