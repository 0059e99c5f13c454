import re

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from fewlabel.gallery.pages import write_index, write_page


def draw(folder, name, *cells):
    source = folder / f"{name}.ipynb"
    nbformat.write(new_notebook(cells=list(cells)), source)
    write_page(source, folder / "pages" / f"{name}.html", source)
    write_index(folder, folder / "docs")
    return re.search("<main>.*", (folder / "pages/first.html").read_text(), re.DOTALL)[0]


def test_a_link_leads_to_a_page_of_the_site_or_is_plain_text_until_there_is_one(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/running.md").write_text("# Running\n\n[its table](../results/laptop/tables/first_more.md)")
    links = "[a](more/later.ipynb#top) [b](../docs/running.md) [c](../lib/loop.py) [d](https://example.org/a.md)"
    outside = ["../manual/running.html", "https://example.org/a.md"]
    assert re.findall('href="(.*?)"', draw(tmp_path, "first", new_markdown_cell(links))) == outside
    assert re.findall('href="(.*?)"', draw(tmp_path, "later")) == ["../pages/later.html#top", *outside]
    assert 'href="../pages/first.html" data-to' in (tmp_path / "manual/running.html").read_text()


def test_printed_text_stays_text(tmp_path):
    cell = new_code_cell("print(label)", outputs=[new_output("stream", text="<script>alert(1)</script>")])
    assert "&lt;script&gt;" in draw(tmp_path, "first", cell)
