"""One run of paper 1: a method, a label budget and a seed on a text set."""

import math
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from torch import Tensor, nn

from fewlabel.cest.certainty import bald, sampling_probabilities
from fewlabel.cest.controls import even_out
from fewlabel.cest.graph import reliable_subgraph, similarity_graph
from fewlabel.cest.loop import Steps, self_train
from fewlabel.cest.model import Centre, Centred, Head, TextModel
from fewlabel.cest.selection import Selection, annotate
from fewlabel.cest.settings import METHODS, STUDENT_SETTINGS, Settings
from fewlabel.cest.training import Labelled
from fewlabel.data import sources
from fewlabel.encoders.settings import EncoderSettings, folder_revision
from fewlabel.errors import FewlabelError, check_choice
from fewlabel.runs import text_data
from fewlabel.runs.teachers import shared_teacher
from fewlabel.runs.text_data import TextSettings, draw, encoder_of, parts_of, states_of
from fewlabel.runtime.batching import batches
from fewlabel.runtime.cache import Arrays
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.gpu import resident
from fewlabel.sweep.run import Kind, Outcome, Run
from fewlabel.uda.settings import UdaSettings
from fewlabel.uda.training import train_uda

EVENED_ON = 2000  # texts of the pool, for the control with equal shares
BALD_EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)  # between the bins of the histogram in a run's history


def specify(dataset: str, method: str, seed: int, changes: dict[str, Any], last: dict[str, Any] | None = None) -> Run:
    """Check the settings, and leave out those that the run does not read, so that equal runs get one key.

    The method's own settings replace `changes`, and `last` replaces those.
    """
    check_choice("method", method, [*METHODS, "equal_shares", "logistic_regression", "uda"])
    own = METHODS.get(method, {"classifier": method, "iterations": 0}) | {"all_labels": method == "full"}
    if method == "equal_shares":
        own = {"iterations": 0, "equal_shares": True}
    changes = changes | own | (last or {})
    setup, loop = TextSettings().updated(changes), Settings().updated(changes)
    settings = asdict(setup) | asdict(EncoderSettings().updated(changes)) | asdict(loop)
    pretrains = setup.mlm_steps or setup.mlm_epochs
    if pretrains and not settings["trainable_layers"]:
        raise FewlabelError("Further pre-training needs layers to train: raise trainable_layers, or set mlm_steps=0.")
    if revision := folder_revision(settings["encoder"]):
        settings["encoder_files"] = revision
    unread = ["labels_per_class"] if setup.all_labels else []
    if not pretrains or method == "logistic_regression":
        unread.append("mlm_block")
    if loop.sampling.startswith("bald") and loop.by_class:  # two ways to say one thing
        settings |= {"sampling": "bald_by_class", "by_class": False}
    if loop.sampling != "threshold":
        unread.append("threshold")
    if method == "logistic_regression":
        settings |= {"mlm_steps": 0, "mlm_epochs": 0, "validation_per_class": 0, "centre": True}
        if settings["trainable_layers"] == "all":  # any other number only says which cached states it starts from
            settings["trainable_layers"] = 0
        unread += [name for name in asdict(loop) if name != "iterations"]
    else:
        unread.append("logistic_c")
        if not settings["iterations"]:
            unread += STUDENT_SETTINGS
    if method == "uda":
        settings |= asdict(UdaSettings().updated(changes))
        unread += ["warmup_steps", "teacher_steps", "teacher_epochs", "check_every"]
        unread += ["translator" if settings["augmentation"] == "tfidf" else "replaced_share"]
        if settings["augmentation"] != "tfidf" and (revision := folder_revision(settings["translator"])):
            settings["translator_files"] = revision
    return Run(KIND, dataset, method, seed, {key: value for key, value in settings.items() if key not in unread})


def prepare(run: Run, jobs: int) -> None:
    draw(run)  # refuses a budget that the pool cannot meet, before anything is encoded
    text_data.encode(run, jobs)


def cost(run: Run) -> float:
    loop, uda = Settings().updated(run.settings), UdaSettings().updated(run.settings)
    if run.settings["classifier"] == "uda":
        trained = uda.rounds * uda.steps_per_round * loop.batch_size * (1 + uda.unlabelled_ratio)
        read = trained
    else:
        drawn = loop.iterations * loop.student_epochs * loop.scored * loop.selected_share
        trained = loop.teacher_steps * loop.batch_size + round(drawn * (2 if loop.labelled_weight else 1))
        passes = 1 if loop.sampling in ("uniform", "threshold") else 1 + loop.passes
        read = loop.iterations * loop.scored * passes
    layers = 12 if run.settings["trainable_layers"] == "all" else run.settings["trainable_layers"]
    tokens = text_data.tokens_a_text(run)
    if 0 < layers < 12 and run.settings["pooling"] == "cls":  # the last layer costs about two tokens' worth
        layers -= 1 - 2 / tokens
    a_text = layers / 12 * text_data.seconds_a_text(run, exact=True)
    in_encoder = a_text * (6 * trained + read)  # padding doubles a batch
    drawing_a_map = 5 if run.settings["tsne"] else 0
    return 0.1 + 5e-5 * trained + 8e-6 * read + in_encoder + drawing_a_map


def _model(run: Run, inputs: dict[str, Any], device: torch.device) -> tuple[TextModel, dict[str, Any]]:
    """The model at its first step, and facts about it. With no trainable layer, `inputs` are centred in place."""
    setup, encoder, weights = TextSettings().updated(run.settings), encoder_of(run), None
    facts: dict[str, Any] = {"model_revision": encoder.revision}
    if setup.mlm_steps or setup.mlm_epochs:
        weights, losses = text_data.pretrained(run, device)
        facts |= losses
    with seeded(run.seed):  # loading a model may draw random numbers
        body = encoder.top(weights)
    head = Head(encoder.config.hidden_size, len(sources.load(run.dataset).classes), Settings().updated(run.settings))
    model = TextModel(head, body).to(device)
    if body is None:
        if setup.centre:  # altering the texts shifts them all one way, so the copies have a centre of their own
            centres = {name: Centre(vectors.mean(0)) for name, vectors in inputs.items()}
            centres["test"] = centres["held_out"] = centres["pool"]
            inputs |= {name: centres[name](vectors) for name, vectors in inputs.items()}
        return model, facts
    for module in body.modules():
        if isinstance(module, nn.Dropout):
            module.p = setup.encoder_dropout
    if setup.centre:
        sample = inputs["pool"][torch.arange(min(len(inputs["pool"]), 500))]
        model.body = Centred(body, Centre(model.vectors(sample).mean(0))).to(device)
    return model, facts


def trains_layers(run: Run) -> bool:
    return run.settings["trainable_layers"] != 0


def train(run: Run, device: torch.device) -> Outcome:
    setup, loop = TextSettings().updated(run.settings), Settings().updated(run.settings)
    labels, labelled, validation, unlabelled = draw(run)
    states = {part: states_of(run, part) for part in parts_of(run)}
    inputs = {part: each.inputs for part, each in states.items()}
    model, facts = _model(run, inputs, device)
    pool = inputs["pool"]
    known = Labelled(pool[labelled], labels[labelled])
    if "test" in inputs:
        scored = Labelled(inputs["test"], text_data.test_labels(run))
    elif "held_out" in inputs:
        truth = sources.load(run.dataset).train_labels[text_data.held_out_rows(run)]
        scored = Labelled(inputs["held_out"], torch.tensor(truth))
    else:
        scored = Labelled(pool[unlabelled], labels[unlabelled])
    facts |= {"encoding_cpu_seconds": sum(each.cpu_seconds for each in states.values())}
    facts |= {"labelled": len(labelled), "validation_labels": len(validation), "unlabelled": len(unlabelled)}
    facts |= {"pool": len(pool), "scored_texts": len(scored.labels)}
    if setup.classifier == "logistic_regression":
        known, scored = (each._replace(inputs=model.vectors(each.inputs)) for each in (known, scored))
        return Outcome({"accuracy": _logistic_regression(known, scored, setup.logistic_c)}, facts=facts)

    latest: dict[str, Tensor] = {}

    def observe(model: TextModel, chosen: Selection | None) -> dict[str, Any]:
        logits, latest["h"] = model.read(scored.inputs)
        seen = {f"{setup.scored_on}_accuracy": _percent(logits.argmax(1) == scored.labels)}
        seen["largest_guess_share"] = logits.argmax(1).bincount().max().item() / len(logits)
        return seen if chosen is None else seen | _inside(chosen, labels[unlabelled], model.head.classes, loop)

    held_out = Labelled(pool[validation], labels[validation]) if len(validation) else None
    known, others = known._replace(inputs=resident(known.inputs, device)), resident(pool[unlabelled], device)
    if setup.classifier == "uda":
        altered, uda = resident(inputs["altered"][unlabelled], device), UdaSettings().updated(run.settings)
        history = train_uda(model, known, others, altered, loop, uda, held_out, observe)
    else:
        sampling = partial(annotate, sampler=run.functions.get("sampler"))
        steps = Steps(shared_teacher(run), sampling, run.functions.get("loss"))
        if setup.equal_shares:
            sample = others[torch.arange(min(len(unlabelled), EVENED_ON))]
            steps = steps._replace(new_teacher=partial(even_out, unlabelled=sample))
        history = self_train(model, known, others, loop, held_out, observe, steps)
    h, truth = latest["h"][:2000].numpy(), scored.labels[:2000].numpy()
    scores = {"accuracy": history[-1][f"{setup.scored_on}_accuracy"], "separation": _separation(h, truth)}
    return Outcome(scores, history, facts, _tsne(h, truth) if setup.tsne else {})


def _percent(correct: Tensor) -> float:
    return 100 * correct.double().mean().item()


def _inside(chosen: Selection, hidden_labels: Tensor, classes: int, loop: Settings) -> dict[str, Any]:
    """How often the pseudo-labels are right, in S and in the texts that it was drawn from, and what each part did."""
    guesses = chosen.drawn_from
    right = guesses.labels == hidden_labels[guesses.rows]
    seen: dict[str, Any] = {"guess_accuracy": _percent(right), "selected": len(chosen.rows)}
    if len(guesses.passes) > 1:
        gain = bald(guesses.passes)
        bins, count = torch.bucketize(gain, torch.tensor(BALD_EDGES)), len(BALD_EDGES) + 1
        seen["mean_bald"] = gain.mean().item()
        seen["bald_right"] = bins[right].bincount(minlength=count).tolist()
        seen["bald_wrong"] = bins[~right].bincount(minlength=count).tolist()
        # The share of the draw's probability that eq. 7 moves away from a uniform draw.
        seen["moved_share"] = (sampling_probabilities(gain) - 1 / len(gain)).abs().sum().item() / 2
    if len(chosen.rows):
        seen["pseudo_label_accuracy"] = _percent(chosen.labels == hidden_labels[chosen.rows])
        seen["class_shares"] = (chosen.labels.bincount(minlength=classes) / len(chosen.labels)).tolist()
    if len(chosen.rows) > 1 and loop.graph == "reliable":
        seen |= _wrong_edges(chosen, hidden_labels, loop)
    return seen


def _wrong_edges(chosen: Selection, hidden_labels: Tensor, loop: Settings) -> dict[str, float]:
    """The percentage of edges that have the wrong sign, in the whole graphs of S's batches and in their sub-graphs."""
    stream = batches(len(chosen.rows), loop.batch_size, torch.Generator().manual_seed(0))
    wrong: dict[str, list[Tensor]] = {"wrong_edges": [], "wrong_reliable_edges": []}
    for places in islice(stream, math.ceil(len(chosen.rows) / loop.batch_size)):
        batch = chosen.take(places)
        whole, truth = similarity_graph(batch.labels), similarity_graph(hidden_labels[batch.rows])
        for found, graph in zip(
            wrong.values(), (whole, reliable_subgraph(whole, batch.reliability, loop.k)), strict=True
        ):
            found += [truth.negative[graph.positive], truth.positive[graph.negative]]
    return {name: _percent(torch.cat(found)) for name, found in wrong.items()}


def _logistic_regression(known: Any, scored: Any, c: float) -> float:
    length = math.sqrt(known.inputs.shape[1])  # C is stated for vectors of length 1
    fitted = LogisticRegression(C=c, max_iter=1000).fit(known.inputs.numpy() / length, known.labels.numpy())
    return 100 * fitted.score(scored.inputs.numpy() / length, scored.labels.numpy())


def _separation(h: np.ndarray, labels: np.ndarray) -> float | None:
    """The silhouette of the true classes in h, from -1 to 1. It is not defined for one class, or for one text each."""
    return float(silhouette_score(h, labels)) if 1 < len(set(labels)) < len(labels) else None


def _tsne(h: np.ndarray, labels: np.ndarray) -> Arrays:
    points = TSNE(perplexity=min(30, (len(h) - 1) / 3), max_iter=500, random_state=0).fit_transform(h)
    return {"points": points.astype(np.float16), "labels": labels.astype(np.int16)}


NEUTRAL = {"student_encoder_share": 1.0, "falling_rate": True, "step_per_pass": False, "first_check": 0}
NEUTRAL |= {"chosen_by": "accuracy", "patience": 0, "iteration_patience": 0, "teacher_competes": True}
NEUTRAL |= {"by_class": False, "replacement": False, "texts_return": True, "phce_trains": True}
NEUTRAL |= {"equal_reliability": False, "equal_shares": False, "mlm_epochs": 0, "kept_tokens": "ends"}
KIND = Kind("text", text_data.VERSION, train, cost, prepare, NEUTRAL, "labels_per_class", fills_a_gpu=trains_layers)
