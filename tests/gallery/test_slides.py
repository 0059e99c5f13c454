"""The committed site in a browser: its slides on a projector of 1366 by 768 pixels, and its search."""

import numpy as np
import pytest
from PIL import Image

from fewlabel.gallery.slides import DECKS
from fewlabel.report.layouts import SLIDE_POINTS
from fewlabel.report.output import SLIDE_DPI

LEAST = 16  # pixels
TOY_TYPE = 8.8 / 72 * 100  # the smallest type of our style, in pixels of a toy's picture
# Each piece of text that is too small, or that reaches beyond its slide or its frame.
FAULTS = """least => {
    const slide = Reveal.getCurrentSlide(), faults = [];
    const texts = document.createTreeWalker(slide, NodeFilter.SHOW_TEXT), range = document.createRange();
    while (texts.nextNode()) {
        const text = texts.currentNode, parent = text.parentElement;
        if (!text.data.trim() || parent.closest(".katex-mathml, details p, .vlist-s")) continue;
        range.selectNode(text);
        const box = range.getBoundingClientRect(), frame = (parent.closest(".result") ?? slide).getBoundingClientRect();
        if (box.right > frame.right + 1 || box.bottom > frame.bottom + 1 || box.left < frame.left - 1) {
            faults.push(`cut off: ${text.data}`);
        }
        const size = parseFloat(getComputedStyle(parent).fontSize) * Reveal.getScale();
        if (size < least) faults.push(`${size} pixels: ${text.data}`);
    }
    return faults;
}"""
SCALE = """image => {
    const box = image.getBoundingClientRect();
    return Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
}"""


@pytest.mark.parametrize("deck", DECKS)
def test_nothing_on_a_slide_is_cut_off_or_too_small(browser, checkout, deck):
    tab, faults = browser.new_page(viewport={"width": 1366, "height": 768}), []
    tab.goto((checkout / f"results/laptop/slides/{deck}.html").as_uri())
    tab.wait_for_function("Reveal.isReady() && document.fonts.status == 'loaded'")
    for number in range(tab.evaluate("Reveal.getTotalSlides()")):
        tab.evaluate("Reveal.slide", number)
        faults += [(number + 1, each) for each in tab.evaluate(FAULTS, LEAST)]
        for image in tab.locator(".present img").all():
            height = SLIDE_POINTS / 72 * SLIDE_DPI if "figures/slides" in image.get_attribute("src") else TOY_TYPE
            if not (shown := height * image.evaluate(SCALE)) >= LEAST:
                faults.append((number + 1, f"{shown} pixels in the picture"))
            if "figures/slides" in (address := image.get_attribute("src")):
                inked = np.asarray(Image.open(checkout / "results/laptop/slides" / address).convert("L")) < 200
                if inked[[0, -1]].any() or inked[:, [0, -1]].any():
                    faults.append((number + 1, "the picture is cut off"))
    assert not faults
    if deck != "basics":
        assert f"claims_{deck.removesuffix('_classes')}.png" in tab.locator(".present img").get_attribute("src")


def test_a_search_lists_explanations_before_code(browser, checkout):
    tab = browser.new_page()
    tab.goto((checkout / "results/laptop/search.html").as_uri() + "?q=contrastive")
    tab.get_by_text("Search finished").wait_for()
    is_code = ["api.html" in link.get_attribute("href") for link in tab.locator("ul.search a").all()]
    assert is_code == sorted(is_code) and not is_code[0] and is_code[-1]
