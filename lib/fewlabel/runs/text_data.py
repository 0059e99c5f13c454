"""What the text runs of a set share: its pool and test sample, their encoded states, and UDA's altered copies."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from fewlabel.cest.pretraining import blocks_of, pretrain
from fewlabel.data import sources
from fewlabel.data.splits import draw_labels, fixed_sample
from fewlabel.encoders.encoder import Encoder, opened
from fewlabel.encoders.layers import layer_stack
from fewlabel.encoders.settings import STATES_VERSION, EncoderSettings
from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import cache_dir, digest, write_text
from fewlabel.settings import Checked, choice, number, switch
from fewlabel.sweep.run import Run
from fewlabel.uda import augment

VERSION = 1  # of the text runs, and of what is cached for them
TRANSLATED_AT_ONCE = 200


@dataclass(frozen=True)
class TextSettings(Checked):
    pool_size: int = number(2000, 0)  # a fixed sample of the training texts; 0 takes all
    test_size: int = number(1000, 0)
    labels_per_class: int = number(30, 1)
    all_labels: bool = switch(False)  # the whole pool is labelled
    validation_per_class: int = number(0, 0)  # further labels, which choose checkpoints
    # A tuning run reads no test text. It is scored on the pool's hidden labels, or on other training texts.
    scored_on: str = choice("test", "pool", "held_out")
    equal_shares: bool = switch(False)  # a control: the model's guesses on the pool are moved to equal class shares
    classifier: str = choice("head", "logistic_regression", "uda")
    logistic_c: float = number(10.0, 1e-6)
    centre: bool = switch(True)
    encoder_dropout: float = number(0.1, 0, 0.95)  # in the trainable layers
    mlm_steps: int = number(0, 0)  # of further pre-training of the trainable layers, on the pool,
    mlm_epochs: int = number(0, 0)  # or so many passes over it, if that is longer
    mlm_block: int = number(512, 8)  # tokens in each row of a batch, which holds texts end to end
    tsne: bool = switch(False)  # keep a t-SNE map of the scored texts' h


class States(NamedTuple):
    """Some texts, as far as the frozen layers take them: pooled vectors, or `Sequences`."""

    inputs: Any
    cpu_seconds: float  # what they cost when they were first encoded


def pool_rows(dataset: str, size: int) -> np.ndarray:
    return fixed_sample(len(sources.load(dataset).train), size)


def draw(run: Run) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The pool's labels, and its labelled, validation and unlabelled rows."""
    setup, data = TextSettings().updated(run.settings), sources.load(run.dataset)
    labels = data.train_labels[pool_rows(run.dataset, setup.pool_size)]
    per_class = 1 if setup.all_labels else setup.labels_per_class
    labelled, validation, unlabelled = draw_labels(
        labels, data.classes, per_class, run.seed, setup.validation_per_class
    )
    if setup.all_labels:
        labelled, unlabelled = np.concatenate([labelled, unlabelled]), unlabelled[:0]
    if not len(unlabelled) and (
        run.settings.get("iterations") or setup.classifier == "uda" or setup.scored_on == "pool"
    ):
        raise FewlabelError(f"The labels use up the whole pool of {run.dataset}. Raise pool_size, or ask for fewer.")
    return torch.tensor(labels), torch.tensor(labelled), torch.tensor(validation), torch.tensor(unlabelled)


def test_rows(run: Run) -> np.ndarray:
    return fixed_sample(len(sources.load(run.dataset).test), run.settings["test_size"])


def test_labels(run: Run) -> Tensor:
    return torch.tensor(sources.load(run.dataset).test_labels[test_rows(run)])


def held_out_rows(run: Run) -> np.ndarray:
    """Training texts that no pool holds: as many as the run has test texts, from the far end of the fixed order."""
    rest = pool_rows(run.dataset, 0)[run.settings["pool_size"] :]
    if not run.settings["pool_size"] or not 0 < run.settings["test_size"] <= len(rest):
        raise FewlabelError(f"{run.dataset} has too few texts beside its pool. Lower pool_size or test_size.")
    return rest[-run.settings["test_size"] :]


def parts_of(run: Run) -> list[str]:
    """The lists of texts that a run reads."""
    parts = ["pool"]
    if run.settings["scored_on"] != "pool":
        parts.append(run.settings["scored_on"])
    if "augmentation" in run.settings:
        parts.append("altered")
    return parts


def unmixed(run: Run) -> list[Run]:
    """The run itself or, if its set is a mixture, a copy for each set that this is made of."""
    names = sources.SOURCES[run.dataset].parts
    if not names:
        return [run]
    return [
        replace(run, dataset=name, fingerprint=sources.fingerprint(name) if run.fingerprint else "") for name in names
    ]


def lists_of(run: Run) -> list[tuple[Run, str]]:
    return [(each, part) for each in unmixed(run) for part in parts_of(run)]


def count(run: Run, part: str) -> int:
    """About how many texts a part has, without reading them."""
    return (
        run.settings["test_size" if part in ("test", "held_out") else "pool_size"] or sources.SOURCES[run.dataset].size
    )


def part_key(run: Run, part: str) -> str:
    read = [*asdict(EncoderSettings()), "encoder_files", "test_size" if part in ("test", "held_out") else "pool_size"]
    read += ["augmentation", "replaced_share", "translator", "translator_files"] if part == "altered" else []
    return digest(run.dataset, run.fingerprint, part, {name: run.settings.get(name) for name in read})


def encoded_mark(run: Run, part: str) -> Path:
    """A file that says that a part is in the cache. If it is wrong, a worker encodes the part."""
    return cache_dir() / "states" / f"{part_key(run, part)}.{STATES_VERSION}.done"


_unreachable: dict[str, FewlabelError] = {}


def encoder_of(run: Run) -> Encoder:
    """A host that cannot be reached is waited for only once."""
    key = digest(asdict(settings := EncoderSettings().updated(run.settings)), run.settings.get("encoder_files"))
    if key not in _unreachable:
        try:
            return opened(settings)
        except FewlabelError as error:
            _unreachable[key] = error
    raise _unreachable[key]


def _texts(run: Run, part: str) -> list[Any]:
    data, settings = sources.load(run.dataset), run.settings
    if part == "test":
        return [data.test[row] for row in test_rows(run)]
    if part == "held_out":
        return [data.train[row] for row in held_out_rows(run)]
    pool: list[Any] = [data.train[row] for row in pool_rows(run.dataset, settings["pool_size"])]
    if part == "pool":
        return pool
    if settings["augmentation"] == "tfidf":
        return augment.replace_dull_words(pool, settings["replaced_share"])

    def translated(texts: list[str]) -> list[str]:
        name = settings["translator"]
        key = digest(VERSION, settings.get("translator_files", name), texts)
        stored = cached("translated", key, lambda: {"texts": np.array(augment.back_translate(texts, name))})
        return stored["texts"].tolist()

    starts = range(0, len(pool), TRANSLATED_AT_ONCE)
    copies = [text for start in starts for text in translated(pool[start : start + TRANSLATED_AT_ONCE])]
    augment.load_translator.cache_clear()
    return copies


_recent: dict[tuple[str, bool], tuple[str, States]] = {}


def states_of(run: Run, part: str, jobs: int = 0, inner: bool = False) -> States:
    """Encode one of `parts_of(run)`, or read it from the cache. `jobs` also shows progress."""
    key = part_key(run, part), inner
    if key not in _recent:
        for other, (dataset, states) in list(_recent.items()):  # token states are large: keep one set's at a time
            if len(_recent) > 40 or (dataset != run.dataset and not isinstance(states.inputs, Tensor)):
                del _recent[other]
        encoder = encoder_of(run)
        before, title = encoder.cpu_seconds, f"Encoding {run.dataset} ({part})" if jobs else ""
        inputs = encoder.states(_texts(run, part), inner=inner, jobs=max(jobs, 1), title=title)
        encoder.release()
        _recent[key] = run.dataset, States(inputs, encoder.cpu_seconds - before)
        write_text(encoded_mark(run, part), "")
    return _recent[key][1]


def encode(run: Run, jobs: int) -> None:
    """Fill the cache with the texts that a run reads. Token states are large, so none stays in this process."""
    for part in parts_of(run):
        if run.settings["trainable_layers"] == "all" or not encoded_mark(run, part).exists():
            states_of(run, part, jobs)
            if run.settings["trainable_layers"] not in (0, "all"):
                _recent.clear()


def pretrained(run: Run, device: torch.device) -> tuple[Any, dict[str, list[float]]]:
    """The encoder after further pre-training, which is done once for all of a set's seeds and methods."""
    setup, encoder = TextSettings().updated(run.settings), encoder_of(run)

    def fit() -> Arrays:
        with seeded(0):
            try:
                model = encoder.model(transformers.AutoModelForMaskedLM).to(device)
            except FewlabelError as error:
                raise FewlabelError(
                    f"{first_line(error)} It must be a masked language model, or mlm_steps=0."
                ) from error
            if encoder.cut:  # the layers below stay as they are, and so do their cached states
                model.requires_grad_(False)
                layer_stack(model)[encoder.cut :].requires_grad_(True)
            length = min(setup.mlm_block, encoder.most_tokens)
            blocks = blocks_of(encoder.tokens(_texts(run, "pool")).items, length)
            losses = pretrain(model, encoder.tokenizer, blocks, setup.mlm_steps, setup.mlm_epochs)
        return {"losses": np.array(losses)} | {
            f"w.{k}": v.cpu().numpy() for k, v in model.base_model.state_dict().items()
        }

    pool = [run.fingerprint, encoder.prefix, run.pick("pool_size", "max_tokens", "kept_tokens")]
    arrays = cached(
        "pretrained",
        digest(VERSION, encoder.revision, encoder.cut, pool, run.pick("mlm_steps", "mlm_epochs", "mlm_block")),
        fit,
    )
    with seeded(0):
        model = encoder.model()
    model.load_state_dict({k[2:]: torch.from_numpy(v) for k, v in arrays.items() if k.startswith("w.")}, strict=False)
    return model, {"mlm_losses": [float(part.mean()) for part in np.array_split(arrays["losses"], 10) if len(part)]}


def tokens_a_text(run: Run) -> int:
    return min(sources.SOURCES[run.dataset].tokens, run.settings["max_tokens"])


def seconds_a_text(run: Run, exact: bool) -> float:
    """A rough guess at one core's time for one text's way through the whole encoder, in float32 if `exact`."""
    small = any(word in run.settings["encoder"].lower() for word in ("small", "mini", "tiny"))
    return tokens_a_text(run) / (330 if exact else 800) / (3.3 if small else 1)


def seconds_to_encode(run: Run, texts: int) -> float:
    """The same guess for so many texts, through the run's own backend."""
    return texts * seconds_a_text(run, exact=run.settings["backend"] == "torch")
