"""From executed notebooks to a site."""

import re

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from fewlabel.gallery.pages import write_page
from fewlabel.gallery.site import write_site

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}


def test_links_lead_to_the_sites_pages_and_printed_text_stays_text(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/running.md").write_text("# Running\n\n[its table](../results/laptop/tables/more.md)")
    links = "[a](x/later.ipynb#To-discuss) [b](../docs/running.md) [c](absent.ipynb) [d](https://example.org/a.md)"
    outputs = [
        new_output("stream", text="<script>alert(1)</script>"),
        new_output("stream", name="stderr", text="a progress bar"),
        new_output("display_data", {"text/markdown": "A table"}, metadata={"saved": "more"}),
    ]
    pages = {
        "first": [new_markdown_cell(f"# First\n\n{links}")],
        "later": [new_markdown_cell("# Later\n\n## To discuss"), new_code_cell("show()", outputs=outputs)],
    }
    for name, cells in pages.items():
        nbformat.write(new_notebook(cells=cells, metadata=KERNEL), tmp_path / "executed.ipynb")
        write_page(tmp_path / "executed.ipynb", tmp_path / f"site/pages/{name}.ipynb")
    assert write_site(tmp_path / "site", tmp_path) == ""

    def body(page):
        return re.search("<article.*</article>", (tmp_path / "site" / page).read_text(), re.DOTALL)[0]

    expected = ["later.html#to-discuss", "../manual/running.html", "https://example.org/a.md"]
    assert re.findall('href="([^#].*?)"', body("pages/first.html")) == expected
    assert 'href="../pages/later.html"' in body("manual/running.html")
    assert "&lt;script&gt;" in body("pages/later.html") and "progress" not in body("pages/later.html")
