"""The last layer for the first token alone, and layers without padding, against the whole layers of transformers."""

import pytest
import torch

from fewlabel.cest.model import Head, TextModel
from fewlabel.cest.settings import Settings
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.first_token import FirstTokenTop
from fewlabel.encoders.layers import Top, layer_stack
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.encoders.unpadded import UnpaddedTop

TEXTS = ["good film", "the plot was very dull and the cast quite weak", "", "this story was lovely"]


def both_ways(folder, layers):
    """The states, and the two tops, on the same large weights: a new model's biases are 0 and its attention is flat."""
    encoder = Encoder(EncoderSettings(folder, "torch", layers, pooling="cls"))
    first, second = encoder.model().eval(), encoder.model().eval()
    torch.manual_seed(0)
    for weight in layer_stack(first)[encoder.cut :].parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    second.load_state_dict(first.state_dict())
    return encoder.states(TEXTS), encoder.top(first), Top(second, encoder.cut, "cls")


@pytest.mark.parametrize(("architecture", "layers"), [("bert", 1), ("bert", 2), ("roberta", 1), ("xlm-roberta", 1)])
def test_outputs_and_gradients_equal_the_whole_layers(make_encoder, architecture, layers):
    states, quick, whole = both_ways(make_encoder(architecture), layers)
    assert isinstance(quick, FirstTokenTop if layers == 1 else UnpaddedTop)
    assert torch.allclose(quick(states), whole(states), atol=1e-5)
    direction = torch.randn(len(TEXTS), 32)
    for top in (quick, whole):
        (top(states) * direction).sum().backward()
    for ours, theirs in zip(quick.parameters(), whole.model.encoder.layer.parameters(), strict=True):
        gradient = torch.zeros_like(ours) if ours.grad is None else ours.grad  # the key's bias has no effect
        assert torch.allclose(gradient, theirs.grad, atol=1e-4)


def test_under_dropout_the_mean_and_spread_are_the_whole_layers(make_encoder):
    states, quick, whole = both_ways(make_encoder(attention_probs_dropout_prob=0.5), 1)
    with torch.no_grad():
        ours = quick.train().passes(states, 3000)
        theirs = whole.train()(states[torch.arange(4).repeat_interleave(3000)]).unflatten(0, (4, -1))
    assert ours.std(1).mean() > 0.2
    assert (ours.mean(1) - theirs.mean(1)).abs().mean() < 0.02 > (ours.std(1) - theirs.std(1)).abs().mean()


def test_shared_passes_keep_each_texts_place(make_encoder):
    states, quick, _ = both_ways(make_encoder(attention_probs_dropout_prob=0, hidden_dropout_prob=0), 1)
    model = TextModel(Head(32, 3, Settings(input_dropout=0, hidden_dropout=0)), quick)
    model.centre.mean = torch.randn(32)
    assert hasattr(model.body, "passes")
    assert torch.allclose(model.read_often(states, 2), model.read(states)[0].expand(2, -1, -1), atol=1e-5)


@pytest.mark.parametrize(("architecture", "pooling"), [("distilbert", "cls"), ("mpnet", "cls")])
def test_other_models_get_the_whole_layer(make_encoder, architecture, pooling):
    assert isinstance(Encoder(EncoderSettings(make_encoder(architecture), "torch", 1, pooling=pooling)).top(), Top)
