"""The site: Sphinx makes it of the drawn pages, the manual and the API. It opens with no server and no network."""

import io
import posixpath
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace, patch_docutils

from fewlabel.gallery.pages import outputs_of, read_pages
from fewlabel.gallery.slides import DECKS, TEMPLATES, THEME, write_decks
from fewlabel.runtime.files import atomic

SECTIONS = {  # by the first word of a page's name
    **dict.fromkeys(("00", "basics", "claims"), "Start"),
    "cest": "CEST",
    "novel": "Novel classes",
    **dict.fromkeys(("since", "open", "beyond", "benchmarks"), "Beyond the papers"),
    "your": "Your own",
}
MANUAL = "course reading running cest novel-classes pytorch extending research".split()  # the other pages follow these
SETTINGS = {
    "project": "fewlabel",
    "extensions": [
        "myst_nb",
        "sphinxcontrib.katex",
        "sphinx.ext.autodoc",
        "sphinx.ext.napoleon",
        "sphinx.ext.githubpages",
    ],
    "nb_execution_mode": "off",
    "nb_render_markdown_format": "myst",
    "nb_code_prompt_show": "Show the code",
    "nb_code_prompt_hide": "Hide the code",
    "myst_enable_extensions": ["dollarmath"],
    "myst_heading_anchors": 3,
    "default_role": "code",
    "autodoc_typehints": "none",
    "autodoc_member_order": "bysource",
    "html_theme": "furo",
    "html_title": "fewlabel",
    "html_static_path": ["static"],
    "html_css_files": ["site.css"],
    "html_js_files": ["site.js", "frames.js"],
    "html_search_scorer": str(THEME / "scorer.js"),
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_use_index": False,
    "katex_css_path": "katex/katex.min.css",
}
LINK = re.compile(r"(?<![\w\]])\[([^\[\]]+)\]\((?!https?:|#)([^)#\s]+)(#[^)\s]*)?\)")


def _reading_order(name: str) -> tuple[Any, ...]:
    first_word = name.split("_")[0]
    section = list(SECTIONS).index(first_word) if first_word in SECTIONS else len(SECTIONS)
    return section, *(word not in name for word in ("why", "method", "table", "figure")), name


def _manual_order(file: Path) -> tuple[int, str]:
    return MANUAL.index(file.stem) if file.stem in MANUAL else len(MANUAL), file.name


def _linked(markdown: str, targets: dict[str, str], to_top: str = "../") -> str:
    """Each link to a file of the checkout leads to the page that shows it. If that is not drawn, the words stay."""

    def link(found: re.Match[str]) -> str:
        name = posixpath.basename(found[2])
        if name in (f"{stem}.html" for stem in DECKS):  # Sphinx does not know the slides
            return f'<a href="{to_top}slides/{name}">{found[1]}</a>'
        return f"[{found[1]}](/{targets[name]}{(found[3] or '').lower()})" if name in targets else found[1]

    return LINK.sub(link, markdown)


def _write_sources(source: Path, folder: Path, project: Path) -> None:
    pages, contents = read_pages(folder), dict[str, list[str]]()
    write_decks(folder, pages)
    about = [file for name in ("CHANGELOG.md", "CONTRIBUTING.md") for file in project.glob(name)]
    manual = [*sorted(project.glob("docs/*.*"), key=_manual_order), THEME / "api.md", *about]
    assignment = list(project.glob("notebooks/assignment/*.md"))
    targets = {file.name: f"manual/{file.name}" for file in manual + assignment}
    for name, page in pages.items():
        saved = [output.metadata["saved"] for output in outputs_of(page) if "saved" in output.metadata]
        files = [f"{name}.ipynb", *(each + suffix for each in saved for suffix in (".md", ".png"))]
        targets |= dict.fromkeys(files, f"pages/{name}.ipynb")

    for part in ("pages", "manual"):
        (source / part).mkdir()
    for name in sorted(pages, key=_reading_order):
        for cell in pages[name].cells:
            if cell.cell_type == "markdown":
                cell.source = _linked(cell.source, targets)
        for output in outputs_of(pages[name]):
            if "text/markdown" in output.data:
                output.data["text/markdown"] = _linked(output.data["text/markdown"], targets)
        nbformat.write(pages[name], source / f"pages/{name}.ipynb")
        contents.setdefault(SECTIONS.get(name.split("_")[0], "Your own"), []).append(f"pages/{name}")
    for section, shown in (("Assignment", assignment), ("Manual", manual)):
        for file in shown:
            text = _linked(file.read_text(encoding="utf-8"), targets)
            (source / "manual" / file.name).write_text(text, encoding="utf-8")
            if file.suffix == ".md":
                contents.setdefault(section, []).append(f"manual/{file.stem}")
    front = TEMPLATES.get_template("index.md.jinja")
    findings = "".join(file.read_text(encoding="utf-8") for file in folder.glob("tables/findings.md"))
    index = front.render(contents=contents, findings=findings, decks=DECKS, drawn=pages)
    (source / "index.md").write_text(_linked(index, targets, to_top=""), encoding="utf-8")
    shutil.copytree(THEME, source / "static", ignore=shutil.ignore_patterns("*.md", "*.jinja", "decks", "scorer.js"))


def _keep_code_from_search(_sphinx: Sphinx, page: nodes.document) -> None:
    """A search for a word should find the pages that explain it, and not all that import it."""
    for listing in page.findall(nodes.literal_block):
        listing["classes"].append("no-search")


def write_site(folder: Path, project: Path) -> str:
    """Write `index.html` and the rest into a profile's folder. Returns Sphinx's warnings."""
    warnings = io.StringIO()
    with tempfile.TemporaryDirectory() as scratch, patch_docutils(), docutils_namespace():
        source, built = Path(scratch, "source"), Path(scratch, "built")
        source.mkdir()
        _write_sources(source, folder, project)
        trees = Path(scratch, "trees")
        sphinx = Sphinx(source, None, built, trees, "html", dict(SETTINGS), status=None, warning=warnings)
        sphinx.connect("doctree-read", _keep_code_from_search)
        sphinx.build()
        for file in built.rglob("*"):
            if file.is_file() and file.suffix != ".map" and file.name not in (".buildinfo", "objects.inv"):
                with atomic(folder / file.relative_to(built)) as target:
                    shutil.copyfile(file, target)
    return warnings.getvalue()
