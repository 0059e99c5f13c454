"""The committed pages in a real browser, with no network. It needs Chromium: `apt install chromium`."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium")

SURVEY = """() => ({
    broken: [...document.images].filter(each => !each.naturalWidth || !each.alt).map(each => each.src.slice(0, 80)),
    links: [...document.links].map(each => each.href),
    overflow: document.documentElement.scrollWidth - innerWidth,
    stacked: [...document.querySelectorAll("mfrac")].map(each => {
        const [top, bottom] = [...each.children].map(part => part.getBoundingClientRect());
        return top.height > 0 && top.bottom <= bottom.top;
    }),
    prose: [...document.querySelectorAll("p, li, td, math")].map(each => each.textContent).join(" "),
})"""


@pytest.mark.parametrize("width", [1280, 375])
def test_every_page_is_whole(checkout, width):
    from playwright.sync_api import sync_playwright

    folder, fractions = checkout / "results/laptop", 0
    pages = sorted(folder.glob("pages/*.html"))
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM) as browser:
        tab, asked = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
        tab.on("request", lambda request: asked.append(request.url))
        for page in [*pages, folder / "index.html"]:
            tab.goto(page.as_uri())
            found = tab.evaluate(SURVEY)
            files = {Path(url2pathname(urlparse(link).path)) for link in found["links"] if link.startswith("file:")}
            assert not found["broken"] and all(file.exists() for file in files), page.name
            assert found["overflow"] <= 0 and all(found["stacked"]), page.name
            assert "\\" not in found["prose"] and "$" not in found["prose"], page.name
            fractions += len(found["stacked"])
    assert files >= set(pages) and len(pages) > 25 and fractions > 20
    assert all(url.startswith(("file:", "data:")) for url in asked)
