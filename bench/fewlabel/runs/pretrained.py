"""Further pre-training, done once for each pool and kept in the cache for all of its seeds and methods."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from fewlabel.cest.pretraining import Pretraining, blocks_of, pretrain
from fewlabel.encoders.encoder import Encoder, Tuning
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import pick_device, seeded
from fewlabel.runtime.files import digest
from fewlabel.training.resume import checkpoint_of, saving_to

CHANGE = "change."  # before a weight's name, in the cache's file


class Pretrained(NamedTuple):
    tuning: Tuning  # what it added to the encoder's weights
    facts: dict[str, Any]  # for the record of each run that starts from it


_latest: dict[str, Pretrained] = {}


def once(key: str, plain: Encoder, pool: list[str], settings: Pretraining, dataset: str, jobs: int) -> Pretrained:
    """Read it from the cache, or else train it on `jobs` cores. If that is interrupted, the next call goes on."""
    key = digest(key, plain.revision)
    if key not in _latest:
        _latest.clear()
        arrays = cached("pretrained", key, lambda: _train(key, plain, pool, settings, dataset, jobs))
        changes = {name.removeprefix(CHANGE): torch.from_numpy(arrays[name]) for name in arrays if CHANGE in name}
        tuning = Tuning.of(changes)
        facts = {
            "pretrained_weights": tuning.digest,
            "pretraining_tokens": int(arrays["tokens"]),
            "pretraining_cpu_seconds": float(arrays["all_cpu_seconds"]),
            "mlm_losses": [float(tenth.mean()) for tenth in np.array_split(arrays["losses"], 10) if len(tenth)],
        }
        _latest[key] = Pretrained(tuning, facts)
    return _latest[key]


def _rows(plain: Encoder, pool: list[str], block: int) -> list[Tensor]:
    """Each text as the classifier will read it or, as the authors have it, the whole texts cut into blocks."""
    if not block:
        return plain.tokens(pool).items
    whole = plain.tokenizer([plain.prefix + text for text in pool], verbose=False)["input_ids"]
    return blocks_of([torch.tensor(ids) for ids in whole], min(block, plain.most_tokens))


def _train(key: str, plain: Encoder, pool: list[str], settings: Pretraining, dataset: str, jobs: int) -> Arrays:
    if plain.pooling == "modules":
        raise FewlabelError(
            f"{plain.settings.encoder} has modules of its own, which further pre-training cannot reach. "
            "Set pooling to 'mean', or mlm_steps and mlm_epochs to 0."
        )
    if not any(name.endswith(("MaskedLM", "PreTraining")) for name in plain.config.architectures or []):
        message = f"{plain.settings.encoder} has no head for masked words, so a new one is trained."
        warnings.warn(message, stacklevel=1)
    device = pick_device()
    checkpoint = checkpoint_of(key, device)
    with seeded(0), threads(jobs), saving_to(checkpoint) as progress:
        try:
            model = plain.model(transformers.AutoModelForMaskedLM).to(device)
        except FewlabelError as error:
            raise FewlabelError(
                f"{first_line(error)} Further pre-training needs a masked language model; to do without it, set "
                "mlm_steps and mlm_epochs to 0."
            ) from error
        rows = _rows(plain, pool, settings.mlm_block)
        try:
            losses, tokens = pretrain(model, plain.tokenizer, rows, settings, f"Pre-training on {dataset}")
        except FloatingPointError as error:
            raise FewlabelError(str(error)) from error
        before = dict(plain.model().named_parameters())
    checkpoint.unlink(missing_ok=True)
    changes = {
        CHANGE + name: (weight.cpu() - before[name]).detach().half().numpy()
        for name, weight in model.base_model.named_parameters()
        if weight.requires_grad and name in before
    }
    noted = {"losses": losses, "tokens": tokens, "all_cpu_seconds": progress.times()["cpu_seconds"]}
    return changes | {name: np.array(value) for name, value in noted.items()}
