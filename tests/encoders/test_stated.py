"""An encoder gives the vectors that its authors meant: those of sentence-transformers, on tiny models of each kind."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub.errors import LocalEntryNotFoundError
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from fewlabel.encoders import stated
from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError

TEXTS = ["good film", "the plot was very dull and the cast quite weak", "this story was lovely"]
PROMPT = {"prompts": {"review": "a story ", "other": "the cast "}, "default_prompt_name": "review"}
OTHERS = {
    "t5": (transformers.T5EncoderModel, {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2}),
    "xlnet": (transformers.XLNetModel, {"d_model": 32, "d_inner": 32, "n_layer": 2, "n_head": 2}),
    "gpt2": (transformers.GPT2Model, {"n_embd": 32, "n_layer": 2, "n_head": 2}),
    "dpr": (transformers.DPRContextEncoder, {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}),
}


def encoder(folder, **changes):
    return Encoder(EncoderSettings(str(folder), **{"backend": "torch"} | changes))


def assert_alike(ours, theirs):
    """Centred too, since a random model's vectors all point much the same way."""
    assert torch.cosine_similarity(ours, theirs).min() > 0.999
    ours, theirs = torch.nn.functional.normalize(ours), torch.nn.functional.normalize(theirs)
    assert torch.cosine_similarity(ours - ours.mean(0), theirs - theirs.mean(0)).min() > 0.999


def other(kind, tiny_encoder, folder):
    transformers.AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(folder)
    architecture, sizes = OTHERS[kind]
    model = architecture(transformers.AutoConfig.for_model(kind, vocab_size=40, **sizes)).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("pooling", "further", "options", "plain"),
    [
        ({}, [], {}, True),
        ({"pooling_mode": "cls"}, [modules.Normalize()], {}, True),
        ({}, [], PROMPT, True),
        ({"include_prompt": False}, [], PROMPT, False),
        *(({"pooling_mode": mode}, [], {}, False) for mode in ("max", "lasttoken", "weightedmean", ["mean", "max"])),
        ({}, [modules.Dense(32, 12), modules.Normalize()], {}, False),
    ],
)
def test_each_kind_of_module(tiny_encoder, tmp_path, pooling, further, options, plain):
    parts = [modules.Transformer(tiny_encoder), modules.Pooling(32, **pooling), *further]
    theirs = SentenceTransformer(modules=parts, device="cpu", **options)
    theirs.save(str(tmp_path), create_model_card=False)
    ours = encoder(tmp_path)
    assert (ours.pooling != "modules") == plain
    assert_alike(ours.states(TEXTS), theirs.encode(TEXTS, convert_to_tensor=True))


@pytest.mark.parametrize("kind", ["t5", "xlnet", "gpt2"])
def test_other_architectures(tiny_encoder, tmp_path, kind):
    other(kind, tiny_encoder, tmp_path)
    theirs = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS, convert_to_tensor=True)
    assert_alike(encoder(tmp_path, backend="onnx-int8").states(TEXTS), theirs)
    assert len(encoder(tmp_path).tokens(["good film"]).items[0]) == 4


def test_dpr_gives_its_own_pooled_output(tiny_encoder, tmp_path):
    model, ours = other("dpr", tiny_encoder, tmp_path), encoder(tmp_path)
    assert_alike(ours.states(TEXTS), torch.cat([model(ids[None]).pooler_output for ids in ours.tokens(TEXTS).items]))


def test_what_cannot_be_run_is_refused_with_a_remedy(tiny_encoder, tmp_path):
    other("t5", tiny_encoder, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | {"is_encoder_decoder": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(FewlabelError, match="Leave pooling at 'auto'"):
        encoder(tmp_path, pooling="mean").states(TEXTS)
    assert encoder(tmp_path).states(TEXTS).shape == (3, 32)
    (tmp_path / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": "nowhere.Module"}]))
    with pytest.raises(FewlabelError, match="cannot run the encoder.*embeddings"):
        encoder(tmp_path).states(TEXTS)


@pytest.mark.parametrize(
    ("config", "pooling"), [("cls_token", "cls"), ("mean_tokens", "mean"), ("max_tokens", "modules")]
)
def test_the_old_format_of_a_pooling(tiny_encoder, tmp_path, config, pooling):
    folder = Path(shutil.copytree(tiny_encoder, tmp_path / "model"))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{config}": True, "pooling_mode_x": False}))
    assert encoder(folder).pooling == pooling


def test_e5_is_known_by_its_weights_or_its_card_and_not_by_a_folders_name(tiny_encoder, tmp_path):
    real = Encoder(EncoderSettings("intfloat/e5-small-v2"))
    real.model().save_pretrained(tmp_path / "copy")
    assert real.prefix == encoder(tmp_path / "copy").prefix == "query: "
    folder = Path(shutil.copytree(tiny_encoder, tmp_path / "my-e5-model"))
    with pytest.warns(UserWarning, match="named like an e5 model"):
        assert encoder(folder).prefix == ""
    (folder / "README.md").write_text('Start each text with "query: ".')
    assert encoder(folder).prefix == "query: "


def test_a_pooling_that_cannot_be_looked_up_is_not_guessed_in_silence(monkeypatch):
    def offline(*_, **__):
        raise LocalEntryNotFoundError("offline")

    monkeypatch.setattr(stated, "hf_hub_download", offline)
    for look_up in (lambda: stated.stated("some/model", "bert"), lambda: stated.pooling_config("some/model")):
        with pytest.warns(UserWarning, match="cannot be reached"):
            look_up()
