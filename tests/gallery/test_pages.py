"""The committed site, opened from the disk in a real browser."""

from pathlib import Path
from urllib.parse import urldefrag, urlparse
from urllib.request import url2pathname

import pandas as pd
import pytest

SURVEY = """() => ({
    broken: [...document.images].filter(each => !each.naturalWidth || !each.alt).map(each => each.src),
    links: [...document.links].map(each => each.href),
    anchors: [...document.querySelectorAll("[id]")].map(each => each.id),
    overflow: document.documentElement.scrollWidth - innerWidth,
    formulas: document.querySelectorAll(".katex").length,
    undrawn: document.querySelectorAll(".katex-error, .math:not(:has(.katex))").length,
})"""


@pytest.fixture
def site(checkout):
    return (checkout / "results/laptop").as_uri() + "/"


def test_on_a_phone_every_link_leads_to_a_page_that_is_whole_and_needs_no_network(browser, site):
    tab, asked = browser.new_page(viewport={"width": 375, "height": 800}), []
    tab.on("request", lambda request: asked.append(request.url))
    links, anchors, formulas = {f"{site}index.html"}, {}, 0
    while unseen := {urldefrag(link).url for link in links} - anchors.keys():
        address = unseen.pop()
        anchors[address] = ["", "/"] if "/slides/" in address else [""]  # reveal.js calls its first slide #/
        assert Path(url2pathname(urlparse(address).path)).is_file(), address
        if address.endswith(".html"):
            tab.goto(address)
            found = tab.evaluate(SURVEY)
            assert not found["broken"] and not found["undrawn"] and found["overflow"] <= 0, address
            links |= {link for link in found["links"] if link.startswith("file:")}
            anchors[address] += found["anchors"]
            formulas += found["formulas"]
    assert not [link for link in links if urldefrag(link).fragment not in anchors[urldefrag(link).url]]
    assert sum(address.endswith(".html") for address in anchors) > 50 and formulas > 100
    assert {f"{site}slides/cest.html", f"{site}slides/novel_classes.html"} <= anchors.keys()
    assert all(url.startswith((site, "data:")) for url in asked)


def test_the_search_finds_a_page(browser, site):
    tab = browser.new_page()
    tab.goto(f"{site}search.html?q=Nemenyi")
    tab.locator("ul.search a[href*='novel_method']").first.wait_for(timeout=60_000)


def test_each_claim_links_to_its_verdict_and_its_published_effect(browser, site, checkout):
    tab = browser.new_page()
    tab.goto(f"{site}pages/claims.html")
    rows = tab.evaluate(
        "[...document.querySelectorAll('td:first-child a')]"
        ".map(a => [a.href, [...a.closest('tr').cells].slice(1).map(c => c.textContent)])"
    )
    claims = pd.read_csv(checkout / "results/laptop/tables/claims.csv")
    for (address, words), claim in zip(rows, claims.itertuples(), strict=True):
        published, ours, verdict, size = words
        assert claim.size in size.replace("’", "'") and claim.verdict in verdict and claim.shown == ours
        assert published == ("no figure" if claim.page == "cest_figure4" else f"{claim.published_effect:+.2f}")
        tab.goto(address)
        assert set(words) <= set(tab.locator(f"#{urldefrag(address).fragment} td").all_text_contents()), address
