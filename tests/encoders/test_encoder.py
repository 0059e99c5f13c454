import shutil

import pytest
import torch

from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError

TEXTS = ["good film", "the plot was very dull and the cast quite weak", "", "this story was lovely"]


def encoder(folder, **changes):
    return Encoder(EncoderSettings(**{"encoder": str(folder), "backend": "torch"} | changes))


def reference(folder):
    """Mean-pooled vectors from transformers alone."""
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)
    return torch.stack([model(tokenizer(t, return_tensors="pt").input_ids).last_hidden_state[0].mean(0) for t in TEXTS])


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "mpnet"])
def test_cached_and_uncached_outputs_agree_at_every_cut(make_encoder, architecture, monkeypatch):
    folder = make_encoder(architecture)
    expected = reference(folder)
    for layers in (0, 1, 2, 3, "all"):
        first, second = (encoder(folder, trainable_layers=layers) for _ in range(2))
        top = first.top() or torch.nn.Identity()
        assert torch.allclose(top(first.states(TEXTS)), expected, atol=1e-5)
        monkeypatch.setattr(second, "_encode", None)  # so the cache must answer
        assert torch.allclose(top(second.states(TEXTS)), expected, atol=1e-5)


@pytest.mark.parametrize(("backend", "error"), [("torch", 1e-5), ("onnx-int8", 0.005)])
def test_the_inner_layer_comes_from_the_same_pass(make_encoder, backend, error, monkeypatch):
    from transformers import AutoModel

    folder = make_encoder(num_hidden_layers=4)
    made, three_layers = encoder(folder, backend=backend), AutoModel.from_pretrained(folder, num_hidden_layers=3)
    last = made.states(TEXTS)
    expected = [three_layers(ids[None]).last_hidden_state[0].mean(0) for ids in made.tokens(TEXTS).items]
    monkeypatch.setattr(made, "_encode", None)  # so the cache must answer
    both = made.states(TEXTS, inner=True)
    assert torch.equal(both[:, 0], last) and not torch.allclose(both[:, 1], last, atol=error)
    assert torch.allclose(both[:, 1], torch.stack(expected), atol=error)


def test_only_the_top_layers_get_a_gradient(tiny_encoder):
    made = encoder(tiny_encoder, trainable_layers=1)
    top = made.top()
    top(made.states(TEXTS)).square().sum().backward()
    trained = [name for name, weight in top.named_parameters() if weight.grad is not None]
    assert trained and all(name.startswith("layers.0.") for name in trained)


def test_int8_is_close_to_torch_and_ignores_the_other_texts(tiny_encoder):
    small = encoder(tiny_encoder, backend="onnx-int8")
    states = small.states(TEXTS, jobs=2)
    assert torch.cosine_similarity(states, reference(tiny_encoder)).min() > 0.999
    assert torch.equal(small.states(TEXTS[1:2])[0], states[1])


def test_a_damaged_cache_file_is_made_again(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    before = encoder(tiny_encoder).states(TEXTS)
    (file,) = tmp_path.glob("states/*.npz")
    whole = file.read_bytes()
    for damage in (b"", whole[:300], whole[:400] + b"xxxx" + whole[404:]):
        file.write_bytes(damage)
        with pytest.warns(UserWarning, match="damaged"):
            assert torch.equal(encoder(tiny_encoder).states(TEXTS), before)


def test_a_long_text_keeps_its_start_and_end(tiny_encoder):
    made = encoder(tiny_encoder, max_tokens=9)
    ids = made.tokens(["good fine " + "the " * 30 + "plot was very dull awful"]).items[0]
    assert made.tokenizer.decode(ids) == "[CLS] good fine plot was very dull awful [SEP]"


def test_a_missing_vocabulary_is_refused_not_read_as_unknown_words(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(FewlabelError, match="no vocabulary"):
        encoder(folder).tokens(TEXTS)


def test_bad_encoders_are_named(tiny_encoder, make_encoder, tmp_path):
    with pytest.raises(FewlabelError, match="Cannot load the encoder.*nowhere"):
        encoder(tmp_path / "nowhere")
    with pytest.raises(FewlabelError, match="from 0 to 3"):
        encoder(tiny_encoder, trainable_layers=4)
    with pytest.raises(FewlabelError, match="0 or 'all'"):
        encoder(make_encoder("albert"), trainable_layers=1).top()
