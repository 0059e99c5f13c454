"""What the text runs of a set share: its pool and scored texts, their encoded states, and their altered copies."""

import random
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from fewlabel.cest.pretraining import Pretraining
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES, Dataset
from fewlabel.data.splits import draw_labels, fixed_sample
from fewlabel.encoders.encoder import Encoder, opened
from fewlabel.encoders.settings import STATES_VERSION
from fewlabel.errors import FewlabelError
from fewlabel.runs import pretrained
from fewlabel.runs.text_settings import TextSpec
from fewlabel.runtime.cache import cache_folder, cached
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import digest, write_text
from fewlabel.sweep.run import Run
from fewlabel.uda import augment, translate

VERSION = 1  # of the text runs, and of what is cached for them
TRANSLATED_AT_ONCE = 200
# Beside its own settings, these decide what a further pre-training starts from and reads.
PRETRAINED_ON = ("encoder", "encoder_files", "prefix", "pool_size", "max_tokens", "kept_tokens")


class States(NamedTuple):
    """Some texts, as far as the frozen layers take them: pooled vectors, or `Sequences`."""

    inputs: Any
    cpu_seconds: float  # what they cost when they were first encoded


def needs_whole_set(dataset: str, pool_size: int) -> bool:
    samples = [SOURCES[name].sample for name in SOURCES[dataset].parts or (dataset,)]
    return any(sample and not 0 < pool_size <= sample for sample in samples)


def data_of(run: Run) -> Dataset:
    return sources.load(run.dataset, run.whole)


def rows_of(run: Run[TextSpec], part: str) -> np.ndarray:
    """A part's rows: of the set's test texts for "test", and otherwise of its training texts."""
    data, setup = data_of(run), run.spec.setup
    if part == "test":
        return fixed_sample(len(data.test), setup.test_size)
    if part == "pretraining" and run.spec.mlm_texts == "all":
        rows = fixed_sample(len(data.train), 0)
        return rows[: -len(rows_of(run, "held_out"))] if setup.scored_on == "held_out" else rows
    if part != "held_out":
        return fixed_sample(len(data.train), setup.pool_size)
    rest = fixed_sample(len(data.train), 0)[setup.pool_size :]
    if not setup.pool_size or not 0 < setup.test_size <= len(rest):
        raise FewlabelError(f"{run.dataset} has too few texts beside its pool. Lower pool_size or test_size.")
    return rest[-setup.test_size :]


def labels_of(run: Run[TextSpec], part: str) -> np.ndarray:
    return (data_of(run).test_labels if part == "test" else data_of(run).train_labels)[rows_of(run, part)]


def texts_of(run: Run[TextSpec], part: str) -> list[str]:
    every = data_of(run).test if part == "test" else data_of(run).train
    texts = [str(every[row]) for row in rows_of(run, part)]
    return _altered(run, texts) if part == "altered" else texts


def _altered(run: Run[TextSpec], pool: list[str]) -> list[str]:
    if view := run.functions.get("view"):
        random.seed(0), np.random.seed(0)  # so that the copies are the same in every process
        with seeded(0):
            copies = [view(text) for text in pool]
        if odd := [copy for copy in copies if not isinstance(copy, str)]:
            raise FewlabelError(f"The view of {run.method} must give a text for a text; got {odd[0]!r}.")
        return copies
    if "replaced_share" in run.read:
        return augment.replace_dull_words(pool, run.read["replaced_share"])
    translator, both = run.read["translator"], run.read["samples_both"]

    def translated(texts: list[str]) -> list[str]:
        key = digest(VERSION, run.settings.get("translator_files", translator), texts, both)
        stored = cached(
            "translated", key, lambda: {"texts": np.array(translate.back_translate(texts, translator, 0, both))}
        )
        return stored["texts"].tolist()

    starts = range(0, len(pool), TRANSLATED_AT_ONCE)
    copies = [text for start in starts for text in translated(pool[start : start + TRANSLATED_AT_ONCE])]
    translate.load_translator.cache_clear()
    return copies


def draw(run: Run[TextSpec]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The pool's labels, and its labelled, validation and unlabelled rows."""
    setup, labels = run.spec.setup, labels_of(run, "pool")
    per_class = 1 if setup.labels_per_class is None else setup.labels_per_class
    labelled, validation, unlabelled = draw_labels(
        labels, data_of(run).classes, per_class, run.seed, setup.validation_per_class
    )
    if setup.all_labels:
        labelled, unlabelled = np.concatenate([labelled, unlabelled]), unlabelled[:0]
    reads_pool = run.read["iterations"] or run.spec.uda or run.spec.method.equal_shares
    if not len(unlabelled) and (reads_pool or setup.scored_on == "pool"):
        raise FewlabelError(f"The labels use up the whole pool of {run.dataset}. Raise pool_size, or ask for fewer.")
    return torch.tensor(labels), torch.tensor(labelled), torch.tensor(validation), torch.tensor(unlabelled)


def parts_of(run: Run[TextSpec]) -> list[str]:
    """The lists of texts that a run reads."""
    parts: list[str] = list(dict.fromkeys(["pool", run.spec.setup.scored_on]))
    return [*parts, "altered"] if run.spec.altering or "view" in run.functions else parts


def unmixed(run: Run[Any]) -> list[Run[Any]]:
    """The run itself or, if its set is a mixture, a copy for each set that this is made of."""
    return [
        replace(run, dataset=name, fingerprint=run.fingerprint and sources.fingerprint(name, run.whole))
        for name in SOURCES[run.dataset].parts
    ] or [run]


def part_key(run: Run[TextSpec], part: str) -> str:
    read = ["encoder_files", "test_size" if part in ("test", "held_out") else "pool_size"]
    read += ["augmentation", "replaced_share", "translator", "translator_files", "own_view"] * (part == "altered")
    read += ["samples_both"] * (part == "altered")
    weights = [pretraining_key(run)] if run.spec.pretraining else []
    what = run.dataset, run.fingerprint, part, asdict(run.spec.encoder), run.pick(*read)
    return digest(STATES_VERSION, *what, *weights)


def _mark(key: str) -> Path:
    """A file that says that something is in the cache. If it is wrong, a worker makes that again."""
    return cache_folder("states") / f"{key}.done"


def is_cached(key: str) -> bool:
    return _mark(key).exists()


_unreachable: dict[str, FewlabelError] = {}


def _plain_encoder(run: Run[TextSpec]) -> Encoder:
    """A host that cannot be reached is waited for only once."""
    key = digest(asdict(run.spec.encoder), run.settings.get("encoder_files"))
    if key not in _unreachable:
        try:
            return opened(run.spec.encoder)
        except FewlabelError as error:
            _unreachable[key] = error
    raise _unreachable[key]


def pretraining_key(run: Run[TextSpec]) -> str:
    """It leaves out which layers are trained afterwards, so all such runs share one pre-training."""
    pool, settings = run.pick(*PRETRAINED_ON), asdict(cast(Pretraining, run.spec.pretraining))
    if settings.pop("mlm_texts") == "all":
        pool["all_but"] = run.spec.test_size if run.spec.scored_on == "held_out" else 0
    return digest(VERSION, run.dataset, run.fingerprint, pool, settings)


def pretrained_of(run: Run[TextSpec], jobs: int = 1) -> pretrained.Pretrained:
    """Further pre-training on the run's pool, or on all training texts. No text that the run is tested on is read."""
    plain, pool, key = _plain_encoder(run), texts_of(run, "pretraining"), pretraining_key(run)
    found = pretrained.once(key, plain, pool, cast(Pretraining, run.spec.pretraining), run.dataset, jobs)
    write_text(_mark(key), "")
    return found


def encoder_of(run: Run[TextSpec]) -> Encoder:
    """The encoder that the run starts from."""
    return opened(run.spec.encoder, pretrained_of(run).tuning) if run.spec.pretraining else _plain_encoder(run)


_recent: dict[tuple[str, bool], tuple[str, States]] = {}


def states_of(run: Run[TextSpec], part: str, jobs: int = 0, inner: bool = False) -> States:
    """Encode one of `parts_of(run)`, or read it from the cache. `jobs` also shows progress."""
    key = part_key(run, part), inner
    if key not in _recent:
        pool = part_key(run, "pool")
        for other, (its_pool, states) in list(_recent.items()):  # token states are large: keep one pool's at a time
            if len(_recent) > 40 or (its_pool != pool and not isinstance(states.inputs, Tensor)):
                del _recent[other]
        encoder = encoder_of(run)
        before, title = encoder.cpu_seconds, f"Encoding {run.dataset} ({part})" if jobs else ""
        inputs = encoder.states(texts_of(run, part), inner=inner, jobs=max(jobs, 1), title=title)
        encoder.release()
        _recent[key] = pool, States(inputs, encoder.cpu_seconds - before)
        write_text(_mark(key[0]), "")
    return _recent[key][1]


def encode(run: Run[TextSpec], jobs: int) -> None:
    """Fill the cache with the texts that a run reads. Token states are large, so none stays in this process.

    Back-translation is left to the workers, which may have the GPUs that this machine lacks. So is further
    pre-training, if there are no frozen layers to run after it.
    """
    layers = run.spec.encoder.trainable_layers
    if layers == "all":
        _plain_encoder(run)  # refuses one that cannot be had
        return
    for part in parts_of(run):
        is_translated = part == "altered" and "translator" in run.read
        if not is_translated and not is_cached(part_key(run, part)):
            if run.spec.pretraining:
                pretrained_of(run, jobs)
            states_of(run, part, jobs)
            if layers:
                _recent.clear()
