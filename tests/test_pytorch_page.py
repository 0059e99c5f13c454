"""The programs of docs/pytorch.md, as they are written. A tiny encoder stands in for the one that they download."""

import re

import pytest

from fewlabel.methods import train


@pytest.fixture
def programs(checkout, tmp_path, monkeypatch, reviews, tiny_encoder):
    tickets = reviews(80)
    tickets.assign(label=tickets["label"].map({0: "bad", 1: "good"})[:20]).to_csv(tmp_path / "tickets.csv")
    monkeypatch.chdir(tmp_path)
    page = (checkout / "docs/pytorch.md").read_text().replace("intfloat/e5-small-v2", tiny_encoder)
    sections = {section.split("\n")[0]: section for section in page.split("\n## ")}

    def run(heading, **names):
        exec("\n".join(re.findall(r"```python\n(.*?)```", sections[heading], re.DOTALL)), names)
        return names

    return run


def test_images_and_a_method_of_ones_own(programs):
    names = programs("Images")
    assert names["accuracy"] > 0.7 and names["optimizer"].param_groups[0]["lr"] == pytest.approx(0)
    names = programs("A method of your own", **names)
    entropy = names["entropy"]
    assert names["history"][-1]["unsupervised"] > 0 and names["Contrasted"]().lam == 0.75
    _, history = train(names["network"](), entropy, names["labelled"], names["images"], epochs=2)
    assert history[1]["unsupervised"] < history[0]["unsupervised"]


@pytest.mark.parametrize("heading", ["Embeddings", "A Hugging Face encoder"])
def test_texts(programs, heading):
    assert (programs(heading)["predicted"] == ["bad", "good"] * 40).mean() > 0.75
