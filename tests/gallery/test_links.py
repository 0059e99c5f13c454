import re

import nbformat

from fewlabel.gallery.pages import write_page


def test_a_link_leads_to_the_notebook_itself_if_that_gets_no_page(tmp_path):
    source, page = tmp_path / "notebooks/first.ipynb", tmp_path / "pages/first.html"
    for folder in (source.parent, page.parent):
        folder.mkdir()
    page.with_stem("earlier").touch()
    cell = nbformat.v4.new_markdown_cell("[a](earlier.ipynb) [b](more/next.ipynb) [c](more/never.ipynb) [d](next.md)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), source)
    write_page(source, page, source, coming={"next"})
    links = re.findall('href="(.*?)"', page.read_text())[1:]
    assert links == ["earlier.html", "next.html", "../notebooks/more/never.ipynb", "../notebooks/next.md"]
