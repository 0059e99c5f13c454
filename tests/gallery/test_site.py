"""From executed notebooks to a site and its slides."""

import base64
import io
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from fewlabel.gallery.pages import write_page
from fewlabel.gallery.site import write_site

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
FINDING = "CEST gains <b>1.2</b> points."
pytestmark = pytest.mark.xdist_group("site")


def said(markdown, **metadata):
    return new_output("display_data", {"text/markdown": markdown}, metadata=metadata)


def table(columns, rows):
    lines = [["Method", *columns], ["---"] * (len(columns) + 1)]
    lines += [[f"Row{row}", *(f"{row}.{place}" for place in range(len(columns)))] for row in range(rows)]
    return "A caption.\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def png(width):
    Image.new("RGB", (width, 20)).save(file := io.BytesIO(), "png")
    return base64.b64encode(file.getvalue()).decode()


def picture(**about):
    return new_output("display_data", {"image/png": png(30)}, metadata={"image/png": {"alt": "A toy"}, **about})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "docs").mkdir()
    (project / "docs/running.md").write_text("# Running\n\n## Profiles\n\n[table](../results/laptop/tables/more.md)")
    links = "[a](x/later.ipynb#To-discuss) [b](../docs/running.md) [c](absent.ipynb) [d](https://example.org/a.md)"
    printed = [
        new_output("stream", text="<script>alert(1)</script>"),
        new_output("stream", name="stderr", text="a progress bar"),
        said("A table", saved="more"),
    ]
    wide = said(table([*(f"Column{place}" for place in range(8)), "Average"], 10), saved="cest_table2")
    pages = {
        "first": [(f"# First\n\n{links} [e](../results/laptop/slides/cest.html)", [])],
        "later": [("# Later\n\n## To discuss", printed), ("A tall table:", [said(table(["Score"], 60))])],
        "cest_table2": [("# Table 2", [wide, said("**bold**", headline=FINDING)])],
        "cest_table4": [("# Table 4", [said(table(["IMDB", "SST-2"], 2), saved="cest_table4")])],
        "basics_how_it_fails": [("# How it fails", [])],
        "basics_why_it_helps": [
            ("# Why it helps", []),
            ("## Clusters", [picture(), said("**bold**", headline="The pool helps.")]),
            ("## Neighbours", [picture(sliders=["k", "seed"], start=0, frames=[["2", png(30)], ["5", png(900)]])]),
        ],
        "00_start_here": [("# Start here", [])],
    }
    for name, parts in pages.items():
        cells = [cell for text, shown in parts for cell in (new_markdown_cell(text), new_code_cell("1", outputs=shown))]
        nbformat.write(new_notebook(cells=cells, metadata=KERNEL), project / "executed.ipynb")
        write_page(project / "executed.ipynb", project / f"site/pages/{name}.ipynb")
    assert write_site(project / "site", project) == ""
    return project / "site"


def body(page):
    return re.search("<article.*</article>", page.read_text(), re.DOTALL)[0]


def test_links_lead_to_the_sites_pages_and_printed_text_stays_text(site):
    expected = ["later.html#to-discuss", "../manual/running.html", "https://example.org/a.md", "../slides/cest.html"]
    assert re.findall('href="([^#].*?)"', body(site / "pages/first.html")) == expected
    assert 'href="../pages/later.html"' in body(site / "manual/running.html")
    assert "&lt;script&gt;" in body(site / "pages/later.html") and "progress" not in body(site / "pages/later.html")


def test_the_basics_follow_the_start_page(site):
    listed = re.findall(r'href="pages/(\w+)', body(site / "index.html").partition("All pages")[2])
    assert listed[:4] == ["00_start_here", "basics_why_it_helps", "basics_how_it_fails", "cest_table2"]


def test_a_result_slide_has_its_finding_as_its_title_and_a_large_table(browser, site):
    tab = browser.new_page(viewport={"width": 1280, "height": 720})
    tab.goto((site / "slides/cest.html").as_uri())
    tab.wait_for_function("Reveal.isReady()")
    assert tab.locator(".finding").all_text_contents() == [FINDING, "Table 4"]
    assert tab.locator(".katex-display").count() > 2 and not tab.locator(".katex-error").count()
    for _ in range(number := tab.evaluate("Reveal.getSlides().findIndex(each => each.querySelector('.finding'))")):
        tab.keyboard.press("ArrowRight")
    assert tab.locator(".slide-number-a").text_content() == str(number + 1)
    assert tab.locator(".present tr").last.locator("td").all_text_contents() == ["Row9", "9.8"]
    assert tab.locator(".present table").evaluate("each => parseFloat(getComputedStyle(each).fontSize)") >= 28
    assert tab.locator(".present .result").evaluate("each => each.scrollHeight <= each.clientHeight")
    tab.locator(".home").click()
    assert tab.url == (site / "index.html").as_uri()


def test_each_picture_of_the_basics_has_a_slide(browser, site):
    tab = browser.new_page()
    tab.goto((site / "slides/basics.html").as_uri())
    assert tab.locator(".finding").all_text_contents() == ["The pool helps.", "Neighbours"]
    assert tab.evaluate("[...document.images].map(each => each.naturalWidth)") == [30, 30]


def test_on_a_phone_a_table_keeps_its_names_in_view_and_says_that_it_scrolls(browser, site):
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    is_on_top = """each => {
        const box = each.getBoundingClientRect();
        return each.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    }"""
    tab.goto((site / "pages/cest_table2.html").as_uri())
    tab.get_by_text("Scroll the table").wait_for()
    assert not tab.get_by_text("Average").evaluate(is_on_top)
    tab.locator(".scrolls").evaluate("each => each.scrollLeft = each.scrollWidth")
    assert tab.get_by_text("Average").evaluate(is_on_top) and tab.get_by_text("Row0").evaluate(is_on_top)
    tab.goto((site / "pages/later.html").as_uri())
    tab.get_by_text("Row40").evaluate("each => each.scrollIntoView({behavior: 'instant', block: 'center'})")
    assert tab.get_by_text("Score", exact=True).evaluate(is_on_top) and not tab.locator(".scroll-cue:visible").count()


@pytest.mark.parametrize("page", ["pages/basics_why_it_helps.html", "slides/basics.html#/8"])
def test_a_slider_moves_over_its_frames(browser, site, page):
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    tab.goto(f"{site.as_uri()}/{page}")
    tab.get_by_role("slider", name="k =").press("ArrowRight")
    tab.wait_for_function("document.querySelector('.frames img').naturalWidth == 900")
    assert tab.locator(".frames label").inner_text().strip() == "k = 5"
    if page.startswith("pages"):  # a phone scrolls a wide picture, and does not shrink it
        tab.get_by_text("Scroll the picture").last.wait_for()


def test_on_a_phone_no_number_is_half_hidden_behind_the_row_names(browser, site):
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    tab.goto((site / "pages/cest_table2.html").as_uri())
    tab.get_by_text("Scroll the table").wait_for()
    nearest_edge = """(frame, by) => {
        frame.scrollTo({left: by, behavior: "instant"});
        const [names, ...others] = [...frame.querySelectorAll("th")].map(each => each.getBoundingClientRect());
        return Math.min(...others.map(each => Math.abs(each.left - names.right)));
    }"""
    assert all(tab.locator(".scrolls").evaluate(nearest_edge, by) < 3 for by in (60, 135, 290, 5000))
