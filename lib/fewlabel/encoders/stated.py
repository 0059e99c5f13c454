"""What an encoder's files say about its use: its pooling, its prompt and its length.

We read just enough to know whether it is *plain*: a BERT-like model, pooled by the mean or by its first token.
Those we run ourselves, in 8 bits. sentence-transformers runs any other. Asking it about a plain one would cost an
import and a load of the weights, and minutes of retries where the Hub cannot be reached.
"""

import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.files import digest

BERT_LIKE = "albert bert camembert deberta-v2 distilbert dpr electra modernbert mpnet roberta xlm-roberta".split()
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
E5_NAME, E5_PREFIX = re.compile(r"(^|[-_])e5([-_]|$)", re.IGNORECASE), "query: "
E5_WEIGHTS = ("c83ff26ab48456b0", "f632f2d623750af0")  # `weights_mark` of e5-small-v2 and e5-base-v2


class Stated(NamedTuple):
    pooling: str  # "mean", "cls", or "modules" for whatever sentence-transformers makes of its files
    prefix: str
    max_tokens: int | None = None


def file_of(encoder: str, name: str) -> Path:
    """One of an encoder's files, from the disk if it is there, and otherwise from the Hub."""
    if Path(encoder).is_dir():
        return Path(encoder, name)
    try:
        return Path(hf_hub_download(encoder, name, local_files_only=True))
    except EntryNotFoundError:
        return Path(hf_hub_download(encoder, name))


def is_on_disk(model: str) -> bool:
    """Whether a model's weights can be had with no download."""
    if Path(model).is_dir():
        return True
    with suppress(ValueError):  # it is no name that the Hub allows
        return any(isinstance(try_to_load_from_cache(model, name), str) for name in WEIGHTS)
    return False


def _json(encoder: str, name: str) -> Any:
    """{} if the encoder has no such file, and None if the Hub cannot be asked."""
    try:
        return json.loads(file_of(encoder, name).read_bytes())
    except LocalEntryNotFoundError as error:  # a mirror's "not found" comes this way too
        cause = error.__cause__
        return {} if isinstance(cause, HfHubHTTPError) and cause.response.status_code == 404 else None
    except (FileNotFoundError, EntryNotFoundError, HfHubHTTPError):
        return {}
    except ValueError as error:
        raise FewlabelError(f"{name} of the encoder {encoder!r} is damaged ({first_line(error)}).") from error


def pooling_config(encoder: str, folder: str = "1_Pooling") -> dict[str, Any]:
    config = _json(encoder, f"{folder}/config.json")
    if config is None:
        message = f"huggingface.co cannot be reached to ask how {encoder} pools its tokens, so we take their mean."
        warnings.warn(f"{message} Connect once to be sure that this is right.", stacklevel=1)
    return config or {}


def _pooling(config: dict[str, Any]) -> str:
    """From a pooling module's config, in the old or the new format."""
    modes = config.get("pooling_mode") or [name for name in config if name.startswith("pooling_mode_") and config[name]]
    if not config.get("include_prompt", True):
        return "modules"
    if modes in ("cls", ["cls"], ["pooling_mode_cls_token"]):
        return "cls"
    return "mean" if modes in ([], "mean", ["mean"], ["pooling_mode_mean_tokens"]) else "modules"


def weights_mark(folder: Path) -> str | None:
    """A hash of a few of a BERT's weights, which tells a copy of it under any name."""
    try:
        with safe_open(folder / "model.safetensors", "pt") as weights:
            return digest(weights.get_tensor("embeddings.LayerNorm.bias").half().numpy())
    except (OSError, SafetensorError):
        return None


def _unstated_prefix(encoder: str) -> str:
    """e5's authors ask for theirs on the model card alone. A folder is known by that card or by its weights."""
    folder = Path(encoder)
    if not folder.is_dir():
        return E5_PREFIX if E5_NAME.search(folder.name) else ""
    card = folder / "README.md"
    if weights_mark(folder) in E5_WEIGHTS or (card.is_file() and b'"query: "' in card.read_bytes()):
        return E5_PREFIX
    if E5_NAME.search(folder.name):
        message = (
            f"{folder} is named like an e5 model, but is not one that we know. If it is, set prefix={E5_PREFIX!r}."
        )
        warnings.warn(message, stacklevel=1)
    return ""


def stated(encoder: str, model_type: str) -> Stated:
    """How an encoder's authors mean it to be used."""
    modules = _json(encoder, "modules.json")
    if not modules:
        pooling = "cls" if model_type == "dpr" else _pooling(pooling_config(encoder))
        return Stated(pooling if model_type in BERT_LIKE else "modules", _unstated_prefix(encoder))

    whole = _json(encoder, "config_sentence_transformers.json") or {}
    body = _json(encoder, "sentence_bert_config.json") or {}
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    is_plain = kinds in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
    is_plain = is_plain and model_type in BERT_LIKE and not (body.get("do_lower_case") or whole.get("truncate_dim"))
    pooling = _pooling(pooling_config(encoder, modules[1]["path"])) if is_plain else "modules"
    prompt = (whole.get("prompts") or {}).get(whole.get("default_prompt_name"))
    return Stated(pooling, prompt or _unstated_prefix(encoder), body.get("max_seq_length"))


def sentence_transformer(
    settings: EncoderSettings, prefix: str, device: torch.device
) -> Callable[[Sequence[str]], Tensor]:
    """A function from texts to their vectors (n, width). A long text loses its end."""
    from sentence_transformers import SentenceTransformer  # late, since it takes seconds and plain encoders do without

    try:
        model = SentenceTransformer(settings.encoder, device=str(device)).float()
        model.max_seq_length = min(limit for limit in (model.max_seq_length, settings.max_tokens) if limit > 0)
        model.encode(["A text."], prompt=prefix, show_progress_bar=False)
    except Exception as error:  # its modules and the architectures under them raise errors of every kind
        raise FewlabelError(
            f"sentence-transformers cannot run the encoder {Path(settings.encoder).name!r} ({first_line(error)}). "
            "Choose another, or encode the texts yourself and give CESTClassifier the embeddings."
        ) from error

    def encode(texts: Sequence[str]) -> Tensor:
        size = 1 if device.type == "cpu" else 32  # on a CPU, padding costs more than batches save
        return torch.from_numpy(model.encode(list(texts), prompt=prefix, batch_size=size, show_progress_bar=False))

    return encode
