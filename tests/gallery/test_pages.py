"""The committed sites, served on this machine and opened in a real browser."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urldefrag

import pandas as pd
import pytest

SURVEY = """() => ({
    broken: [...document.images].filter(each => !each.naturalWidth || !each.alt).map(each => each.src),
    not_enlarged: [...document.images].filter(each => each.parentElement.href != each.src).map(each => each.src),
    links: [...document.links].map(each => each.href),
    anchors: [...document.querySelectorAll("[id]")].map(each => each.id),
    overflow: document.documentElement.scrollWidth - innerWidth,
    stacked: [...document.querySelectorAll("mfrac")].map(each => {
        const [top, bottom] = [...each.children].map(part => part.getBoundingClientRect());
        return top.height > 0 && top.bottom <= bottom.top;
    }),
    prose: [...document.querySelectorAll("p, li, td, math")]
        .filter(each => !each.querySelector("code")).map(each => each.textContent).join(" "),
})"""


@pytest.fixture
def site(checkout, request):
    """The address of a server that has one profile's folder, and nothing above it."""
    handler = partial(SimpleHTTPRequestHandler, directory=checkout / "results" / getattr(request, "param", "laptop"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(
    ("site", "width", "pages"),
    [("laptop", 1280, 40), ("laptop", 375, 40), ("paper", 1280, 10), ("shrunken/paper", 1280, 10)],
    indirect=["site"],
)
def test_every_link_leads_to_a_page_that_is_whole(browser, site, width, pages):
    tab, asked = browser.new_page(viewport={"width": width, "height": 800}), []
    tab.on("request", lambda request: asked.append(request.url))
    links, anchors, fractions = {f"{site}index.html"}, {}, 0
    while unseen := {urldefrag(link).url for link in links} - anchors.keys():
        address = unseen.pop()
        anchors[address] = [""]
        if not address.endswith(".html"):
            assert tab.request.get(address).ok, address
            continue
        assert tab.goto(address).ok, address
        found = tab.evaluate(SURVEY)
        assert not found["broken"] and not found["not_enlarged"], address
        assert found["overflow"] <= 0 and all(found["stacked"]), address
        assert "\\" not in found["prose"] and "$" not in found["prose"], address
        links |= {link for link in found["links"] if link.startswith(site)}
        anchors[address] += found["anchors"]
        fractions += len(found["stacked"])
    assert all(anchor in anchors[address] for address, anchor in map(urldefrag, links))
    assert sum(address.endswith(".html") for address in anchors) >= pages and (fractions > 15 or pages < 40)
    assert all(url.startswith(site) for url in asked)


def test_the_first_screen_has_the_scorecard(browser, site):
    tab = browser.new_page(viewport={"width": 1280, "height": 800})
    tab.goto(site)
    plot, headline = tab.locator("img").bounding_box(), tab.locator(".headline").bounding_box()
    assert plot["y"] + plot["height"] < 800 and headline["y"] < 800


def test_each_claim_links_to_a_page_with_the_same_number(browser, site, checkout):
    tab = browser.new_page()
    tab.goto(f"{site}pages/claims.html")
    rows = tab.evaluate(
        "[...document.querySelectorAll('td:first-child a')].map(a => [a.href, a.closest('tr').cells[2].textContent])"
    )
    assert [effect for _, effect in rows] == pd.read_csv(checkout / "results/laptop/tables/claims.csv")[
        "shown"
    ].tolist()
    for address, effect in rows:
        tab.goto(address)
        assert effect in tab.locator("td").all_text_contents(), address


def test_on_a_phone_a_wide_table_keeps_its_row_names(browser, site):
    tab = browser.new_page(viewport={"width": 375, "height": 800})
    tab.goto(f"{site}pages/cest_table2.html")
    table = tab.locator("table", has_text="Average").first
    before = table.locator("td").first.bounding_box()["x"]
    assert table.evaluate("table => { table.scrollLeft = 200; return table.scrollLeft }") == 200
    assert table.locator("td").first.bounding_box()["x"] == before
