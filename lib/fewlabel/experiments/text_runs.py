"""One run of paper 1: a method, a label budget and a seed on a text set."""

import math
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.cest.loop import Selection, self_train
from fewlabel.cest.model import Centre, Head, Inputs, TextModel
from fewlabel.cest.pretraining import pretrain
from fewlabel.cest.settings import METHODS, STUDENT_SETTINGS, Settings
from fewlabel.cest.training import Labelled
from fewlabel.data import sources
from fewlabel.data.splits import draw_labels, fixed_sample
from fewlabel.encoders.settings import EncoderSettings, folder_revision
from fewlabel.errors import FewlabelError, check_choice, first_line
from fewlabel.experiments.runs import VERSIONS, Outcome, Run
from fewlabel.runtime.cache import Arrays, cached
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.files import digest
from fewlabel.settings import Checked, choice, number, switch


@dataclass(frozen=True)
class TextSettings(Checked):
    pool_size: int = number(2000, 0)  # a fixed sample of the training texts; 0 takes all
    test_size: int = number(1000, 0)
    labels_per_class: int = number(30, 1)
    all_labels: bool = switch(False)  # the whole pool is labelled
    validation_per_class: int = number(0, 0)  # further labels, which choose checkpoints
    scored_on: str = choice(
        "test", "pool"
    )  # a tuning run is scored on the pool's hidden labels, and reads no test text
    classifier: str = choice("head", "logistic_regression")
    logistic_c: float = number(10.0, 1e-6)
    centre: bool = switch(True)
    encoder_dropout: float = number(0.1, 0, 0.95)  # in the trainable layers
    mlm_steps: int = number(0, 0)  # of further pre-training on the pool; it needs trainable_layers = "all"
    tsne: bool = switch(False)  # keep a t-SNE map of the scored texts' h


def specify(dataset: str, method: str, seed: int, changes: dict[str, Any]) -> Run:
    """Check the settings, and leave out those that the run does not read, so that equal runs get one key."""
    check_choice("method", method, [*METHODS, "logistic_regression"])
    own = METHODS.get(method, {"classifier": method, "iterations": 0}) | {"all_labels": method == "full"}
    changes = changes | own
    setup, loop = TextSettings().updated(changes), Settings().updated(changes)
    settings = asdict(setup) | asdict(EncoderSettings().updated(changes)) | asdict(loop)
    if setup.mlm_steps and settings["trainable_layers"] != "all":
        raise FewlabelError("Further pre-training changes every layer: set trainable_layers=all, or mlm_steps=0.")
    if revision := folder_revision(settings["encoder"]):
        settings["encoder_files"] = revision
    unread = ["labels_per_class"] if setup.all_labels else []
    if method == "logistic_regression":
        settings |= {"trainable_layers": 0, "mlm_steps": 0, "validation_per_class": 0, "centre": True}
        unread += [name for name in asdict(loop) if name != "iterations"]
    else:
        unread += ["logistic_c", *(() if settings["iterations"] else STUDENT_SETTINGS)]
    return Run("text", dataset, method, seed, {key: value for key, value in settings.items() if key not in unread})


class Texts(NamedTuple):
    """A set's fixed pool and test sample, as far as the frozen layers take them."""

    encoder: Any
    pool: Any  # pooled vectors or `Sequences`, as is `test`, which a tuning run does not have
    test: Any
    test_labels: Tensor
    cpu_seconds: float


def _pool_rows(dataset: str, size: int) -> np.ndarray:
    return fixed_sample(len(sources.load(dataset).train), size)


def _draw(run: Run) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The pool's labels, and its labelled, validation and unlabelled rows."""
    setup, data = TextSettings().updated(run.settings), sources.load(run.dataset)
    labels = data.train_labels[_pool_rows(run.dataset, setup.pool_size)]
    per_class = 1 if setup.all_labels else setup.labels_per_class
    labelled, validation, unlabelled = draw_labels(
        labels, data.classes, per_class, run.seed, setup.validation_per_class
    )
    if setup.all_labels:
        labelled, unlabelled = np.concatenate([labelled, unlabelled]), unlabelled[:0]
    if not len(unlabelled) and (run.settings["iterations"] or setup.scored_on == "pool"):
        raise FewlabelError(f"The labels use up the whole pool of {run.dataset}. Raise pool_size, or ask for fewer.")
    return torch.tensor(labels), torch.tensor(labelled), torch.tensor(validation), torch.tensor(unlabelled)


@lru_cache(maxsize=4)
def _open(settings: EncoderSettings, _files: str | None) -> Any:
    """The encoder, or the error that opening it gave: an unreachable host is waited for only once."""
    from fewlabel.encoders.encoder import Encoder

    try:
        return Encoder(settings)
    except FewlabelError as error:
        return error


_recent: dict[str, Texts] = {}


def texts_of(run: Run, jobs: int = 0) -> Texts:
    """Encode the pool and the test sample, or read them from the cache. `jobs` also shows progress."""
    setup, settings = TextSettings().updated(run.settings), EncoderSettings().updated(run.settings)
    test_size = setup.test_size if setup.scored_on == "test" else None
    key = digest(run.fingerprint, asdict(settings), run.settings.get("encoder_files"), setup.pool_size, test_size)
    if key not in _recent:
        encoder, data = _open(settings, run.settings.get("encoder_files")), sources.load(run.dataset)
        if isinstance(encoder, FewlabelError):
            raise encoder

        def states(texts: Any, rows: np.ndarray, part: str) -> Inputs:
            title = f"Encoding {run.dataset} ({part})" if jobs else ""
            return encoder.states([texts[row] for row in rows], jobs=max(jobs, 1), title=title)

        before, test_rows = encoder.cpu_seconds, fixed_sample(len(data.test), setup.test_size)
        pool = states(data.train, _pool_rows(run.dataset, setup.pool_size), "pool")
        test = None if test_size is None else states(data.test, test_rows, "test")
        encoder.release()
        if settings.trainable_layers or len(_recent) > 20:  # token states are large: keep one set's at a time
            _recent.clear()
        _recent[key] = Texts(
            encoder, pool, test, torch.tensor(data.test_labels[test_rows]), encoder.cpu_seconds - before
        )
    return _recent[key]


def _pretrained(run: Run, texts: Any, device: torch.device) -> tuple[Any, dict[str, list[float]]]:
    """The encoder after further pre-training, which is done once for all of a set's seeds and methods."""
    from transformers import AutoModelForMaskedLM

    steps, batch_size, encoder = run.settings["mlm_steps"], run.settings["batch_size"], texts.encoder

    def fit() -> Arrays:
        with seeded(0):
            try:
                model = encoder.model(AutoModelForMaskedLM).to(device)
            except FewlabelError as error:
                raise FewlabelError(
                    f"{first_line(error)} It must be a masked language model, or mlm_steps=0."
                ) from error
            losses = pretrain(model, encoder.tokenizer, texts.pool.items, steps, batch_size)
        return {"losses": np.array(losses)} | {
            f"w.{k}": v.cpu().numpy() for k, v in model.base_model.state_dict().items()
        }

    pool = [run.fingerprint, run.settings["pool_size"], run.settings["max_tokens"], encoder.prefix]
    arrays = cached("pretrained", digest(VERSIONS["text"], encoder.revision, pool, steps, batch_size), fit)
    with seeded(0):
        model = encoder.model()
    model.load_state_dict({k[2:]: torch.from_numpy(v) for k, v in arrays.items() if k.startswith("w.")}, strict=False)
    return model, {"mlm_losses": [float(part.mean()) for part in np.array_split(arrays["losses"], 10) if len(part)]}


def prepare(run: Run, jobs: int) -> None:
    _draw(run)  # refuses a budget that the pool cannot meet, before anything is encoded
    texts_of(run, jobs)


def cost(run: Run) -> float:
    loop, layers = Settings().updated(run.settings), run.settings["trainable_layers"]
    passes = loop.passes if loop.sampling != "uniform" else 0
    steps = (
        loop.teacher_steps + loop.iterations * loop.student_epochs * loop.scored * loop.selected_share / loop.batch_size
    )
    forward_passes = 3 * steps * loop.batch_size + loop.iterations * loop.scored * (1 + passes)
    each = 0.1 if layers == "all" else 0.015 * layers or 1e-5
    return 0.2 + forward_passes * each + 5 * run.settings["tsne"]


def train(run: Run, device: torch.device) -> Outcome:
    setup, texts = TextSettings().updated(run.settings), texts_of(run)
    labels, labelled, validation, unlabelled = _draw(run)
    pool, test = texts.pool, texts.test
    facts: dict[str, Any] = {"model_revision": texts.encoder.revision, "encoding_cpu_seconds": texts.cpu_seconds}

    weights = None
    if setup.mlm_steps:
        weights, losses = _pretrained(run, texts, device)
        facts |= losses
    with seeded(run.seed):  # loading a model may draw random numbers
        body = texts.encoder.top(weights)
    classes = len(sources.load(run.dataset).classes)
    model = TextModel(Head(texts.encoder.config.hidden_size, classes, Settings().updated(run.settings)), body).to(
        device
    )
    if body is None:
        if setup.centre:
            centre = Centre(pool.mean(0))
            pool, test = centre(pool), None if test is None else centre(test)
    else:
        for module in body.modules():
            if isinstance(module, nn.Dropout):
                module.p = setup.encoder_dropout
        if setup.centre:
            sample = pool[torch.arange(min(len(pool), 500))]
            model.body = nn.Sequential(body, Centre(model.vectors(sample).mean(0))).to(device)

    scored = Labelled(pool[unlabelled], labels[unlabelled]) if test is None else Labelled(test, texts.test_labels)
    facts |= {"labelled": len(labelled), "validation_labels": len(validation), "unlabelled": len(unlabelled)}
    facts |= {"pool": len(pool), "scored_texts": len(scored.labels)}
    known = Labelled(pool[labelled], labels[labelled])
    if setup.classifier == "logistic_regression":
        return Outcome({"accuracy": _logistic_regression(known, scored, setup.logistic_c)}, facts=facts)

    latest: dict[str, Tensor] = {}

    def observe(model: TextModel, chosen: Selection | None) -> dict[str, float]:
        logits, latest["h"] = model.read(scored.inputs)
        seen = {f"{setup.scored_on}_accuracy": _percent(logits.argmax(1) == scored.labels)}
        if chosen is not None:
            seen["pseudo_label_accuracy"] = _percent(chosen.labels == labels[unlabelled][chosen.rows])
        return seen

    held_out = Labelled(pool[validation], labels[validation]) if len(validation) else None
    history = self_train(model, known, pool[unlabelled], Settings().updated(run.settings), held_out, observe)
    h, truth = latest["h"][:2000].numpy(), scored.labels[:2000].numpy()
    scores = {"accuracy": history[-1][f"{setup.scored_on}_accuracy"], "separation": _separation(h, truth)}
    return Outcome(scores, history, facts, _tsne(h, truth) if setup.tsne else {})


def _percent(correct: Tensor) -> float:
    return 100 * correct.double().mean().item()


def _logistic_regression(known: Any, scored: Any, c: float) -> float:
    from sklearn.linear_model import LogisticRegression

    length = math.sqrt(known.inputs.shape[1])  # C is stated for vectors of length 1
    fitted = LogisticRegression(C=c, max_iter=1000).fit(known.inputs.numpy() / length, known.labels.numpy())
    return 100 * fitted.score(scored.inputs.numpy() / length, scored.labels.numpy())


def _separation(h: np.ndarray, labels: np.ndarray) -> float | None:
    """The silhouette of the true classes in h, from -1 to 1. It is not defined for one class, or for one text each."""
    from sklearn.metrics import silhouette_score

    return float(silhouette_score(h, labels)) if 1 < len(set(labels)) < len(labels) else None


def _tsne(h: np.ndarray, labels: np.ndarray) -> Arrays:
    from sklearn.manifold import TSNE

    points = TSNE(perplexity=min(30, (len(h) - 1) / 3), max_iter=500, random_state=0).fit_transform(h)
    return {"points": points.astype(np.float16), "labels": labels.astype(np.int16)}
