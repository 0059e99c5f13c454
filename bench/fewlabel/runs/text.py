"""One run of paper 1: a method, a label budget and a seed on a text set."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from fewlabel import keys
from fewlabel.cest.loop import Steps, self_train, train_teacher
from fewlabel.cest.model import CENTRED_ON, Centre, Head, Inputs, Labelled, TextModel
from fewlabel.cest.selection import Selection, annotate
from fewlabel.cest.settings import Settings
from fewlabel.encoders.settings import folder_revision
from fewlabel.errors import FewlabelError, check_choice, check_number
from fewlabel.later.shares import even_out
from fewlabel.runs import text_data, text_scores, text_work
from fewlabel.runs.text_data import draw, parts_of, states_of
from fewlabel.runs.text_settings import ALL_METHODS, TextSpec
from fewlabel.runtime.devices import random_state, seeded, set_random_state
from fewlabel.runtime.gpu import resident
from fewlabel.runtime.sequences import Sequences
from fewlabel.settings import Flat
from fewlabel.sweep.run import Kind, Outcome, Run
from fewlabel.sweep.source import SHARED
from fewlabel.uda.training import train_uda

EVENED_ON = 2000  # texts of the pool, for the control with equal shares


def specify(dataset: str, method: str, changes: Flat, last: Flat | None = None) -> Run[TextSpec]:
    """A run with the settings of its parts, so that equal runs get one key.

    The method's own settings replace `changes`, and `last` replaces those.
    """
    check_choice("method", method, ALL_METHODS)
    spec = TextSpec(keys.KEYED_IF_ABSENT, **changes | ALL_METHODS[method] | (last or {}))
    if spec.method.classifier == "logistic_regression" and spec.encoder.trainable_layers == "all":
        # Any other number of layers only says which cached states it starts from.
        spec = spec.changed(trainable_layers=0, pooling=spec.encoder.pooling.removeprefix("padded_"))
    settings = dict(spec.read)
    check_number("labels_per_class", settings.get("labels_per_class", 1), 1)
    if method == "pretrained" and not spec.pretraining:
        raise FewlabelError("The method 'pretrained' needs further pre-training: set mlm_steps or mlm_epochs.")
    for name in ("encoder", "translator"):
        if revision := name in settings and folder_revision(settings[name]):
            settings[f"{name}_files"] = revision
    return Run(KIND, dataset, method, 0, settings, whole=text_data.needs_whole_set(dataset, spec.setup.pool_size))


def check_functions(run: Run[TextSpec]) -> None:
    """Refuse a reader's function that this run would never call."""
    method, own = run.spec.method, vars(run.spec.own) if run.spec.own else {}
    has_own_loop = bool(own.get("own_train"))
    has_students = method.classifier == "head" and run.spec.loop.student and not has_own_loop
    needs = {
        "sampler": (has_students, "our self-training loop"),
        "loss": (has_students, "our self-training loop"),
        "view": (method.classifier == "uda" or has_own_loop, "UDA or a `train` of your own"),
        "train": (method.classifier != "logistic_regression", "a network"),
    }
    for role, (is_called, needed) in needs.items():
        if own.get(f"own_{role}") and not is_called:
            raise FewlabelError(f"{run.method} would ignore its {role}, which needs {needed}. Change `like`.")


class TextData(NamedTuple):
    """What a method may see. `altered[rows]` are changed copies of `unlabelled[rows]`, if it has a view."""

    labelled: Labelled
    unlabelled: Inputs
    altered: Inputs | None
    validation: Labelled | None


class Problem(NamedTuple):
    model: TextModel
    data: TextData
    unlabelled_rows: Tensor  # in the pool
    hidden_labels: Tensor  # of those
    scored: Labelled
    facts: dict[str, Any]


def _model(run: Run[TextSpec], inputs: dict[str, Any], device: torch.device) -> tuple[TextModel, dict[str, Any]]:
    """The model at its first step, and facts about it. With no trainable layer, `inputs` are centred in place."""
    setup, encoder = run.spec.setup, text_data.encoder_of(run)
    facts: dict[str, Any] = {"model_revision": encoder.revision}
    if run.spec.pretraining:
        facts |= text_data.pretrained_of(run).facts
    with seeded(run.seed):  # loading a model may draw random numbers
        body = encoder.top()
    head = Head(encoder.config.hidden_size, len(text_data.data_of(run).classes), run.spec.loop or Settings())
    model = TextModel(head, body, centre=setup.centre and body is not None).to(device)
    if body is None:
        if setup.centre:  # altering the texts shifts them all one way, so the copies have a centre of their own
            means = {part: inputs[part if part == "altered" else "pool"].mean(0) for part in inputs}
            inputs |= {part: Centre(means[part])(vectors) for part, vectors in inputs.items()}
        return model, facts
    for module in body.modules():
        if isinstance(module, nn.Dropout) and setup.encoder_dropout is not None:
            module.p = setup.encoder_dropout
    model.centre_on(inputs["pool"][torch.arange(min(len(inputs["pool"]), CENTRED_ON))])  # the same for every seed
    return model, facts


def set_up(run: Run[TextSpec], device: torch.device) -> Problem:
    labels, labelled, validation, unlabelled = draw(run)
    states = {part: states_of(run, part) for part in parts_of(run)}
    inputs, scored_on = {part: each.inputs for part, each in states.items()}, run.spec.setup.scored_on
    inputs = {part: each.to(device) if isinstance(each, Sequences) else each for part, each in inputs.items()}
    model, facts = _model(run, inputs, device)
    pool = inputs["pool"]

    def labelled_part(rows: Tensor) -> Labelled:
        return Labelled(resident(pool[rows], device), labels[rows])

    data = TextData(
        labelled_part(labelled),
        labelled_part(unlabelled).inputs,
        resident(inputs["altered"][unlabelled], device) if "altered" in inputs else None,
        labelled_part(validation) if len(validation) else None,
    )
    if scored_on == "pool":
        scored = Labelled(data.unlabelled, labels[unlabelled])
    else:
        scored = Labelled(resident(inputs[scored_on], device), torch.tensor(text_data.labels_of(run, scored_on)))
    facts |= {"encoding_cpu_seconds": sum(each.cpu_seconds for each in states.values())}
    facts |= {"labelled": len(labelled), "validation_labels": len(validation), "unlabelled": len(unlabelled)}
    facts |= {"pool": len(pool), "scored_texts": len(scored.labels)}
    return Problem(model, data, unlabelled, labels[unlabelled], scored, facts)


def fit(run: Run[TextSpec], problem: Problem, watch: Callable[[Selection | None], None] = lambda _: None) -> Outcome:
    """Train the problem's model in place. `watch` is called after each iteration."""
    (model, data, _, hidden_labels, scored, facts), spec = problem, run.spec
    if spec.method.logistic_c is not None:
        return Outcome({"accuracy": _logistic_regression(problem, spec.method.logistic_c)}, facts=facts)
    latest: dict[str, Tensor] = {}

    def score(model: TextModel) -> dict[str, Any]:
        logits, latest["h"] = model.read(scored.inputs)
        seen = {f"{spec.setup.scored_on}_accuracy": text_scores.percent(logits.argmax(1) == scored.labels)}
        return seen | {"largest_guess_share": logits.argmax(1).bincount().max().item() / len(logits)}

    def observe(model: TextModel, chosen: Selection | None = None) -> dict[str, Any]:
        seen = score(model) if spec.method.scored_each_iteration else {}
        watch(chosen)
        return seen if chosen is None else seen | text_scores.of_selection(chosen, hidden_labels, spec.loop)

    if own_loop := run.functions.get("train"):
        returned = own_loop(model, data, spec.loop)
        history = [*(returned if isinstance(returned, list) else []), observe(model)]
    elif spec.uda and data.altered is not None:
        history = train_uda(
            model, data.labelled, data.unlabelled, data.altered, spec.loop, spec.uda, data.validation, observe
        )
    else:
        history = self_train(
            model, data.labelled, data.unlabelled, spec.loop, data.validation, observe, _steps(run, data)
        )
    if not spec.method.scored_each_iteration:
        history[-1] |= score(model)
    h, truth = latest["h"][:2000].numpy(), scored.labels[:2000].numpy()
    scores = {"accuracy": history[-1][f"{spec.setup.scored_on}_accuracy"]}
    scores["separation"] = text_scores.separation(h, truth)
    return Outcome(scores, history, facts, text_scores.tsne(h, truth) if spec.method.tsne else {})


def _steps(run: Run[TextSpec], data: TextData) -> Steps:
    steps = Steps(first_teacher=partial(_shared_teacher, run))
    if sampler := run.functions.get("sampler"):
        steps = steps._replace(annotate=partial(annotate, sampler=partial(_checked_places, sampler)))
    if loss := run.functions.get("loss"):
        steps = steps._replace(loss=partial(_checked_losses, loss))
    if run.spec.method.equal_shares:
        sample = data.unlabelled[torch.arange(min(len(data.unlabelled), EVENED_ON))]
        steps = steps._replace(new_teacher=partial(even_out, unlabelled=sample))
    return steps


def _checked_places(sampler: Callable[..., Any], guesses: Any, size: int) -> Tensor:
    given = sampler(guesses, size)
    places = given if isinstance(given, Tensor) else torch.tensor(copy.copy(given))  # a reversed array is copied
    is_whole = not (places.is_floating_point() or places.dtype == torch.bool) or not places.numel()
    if not is_whole or places.ndim != 1:
        raise FewlabelError(
            f"A sampler must give a row of places, as integers; got {places.dtype} {tuple(places.shape)}."
        )
    if (outside := places[(places < 0) | (places >= len(guesses.rows))]).numel():
        raise FewlabelError(f"A sampler must give places from 0 to {len(guesses.rows) - 1}; got {int(outside[0])}.")
    return places.long()


def _checked_losses(loss: Callable[..., Any], logits: Tensor, labels: Tensor) -> Tensor:
    each = loss(logits, labels)
    if each.shape not in (labels.shape, ()):  # any other shape would be broadcast against the weights
        raise FewlabelError(f"A loss must give one value for each text; got the shape {tuple(each.shape)}.")
    return each


_teachers: dict[tuple[Any, ...], tuple[Any, ...]] = {}  # the latest one, under its key


def _shared_teacher(
    run: Run[TextSpec], model: TextModel, labelled: Labelled, settings: Settings, validation: Labelled | None
) -> dict[str, float]:
    """All methods of a seed start from one first teacher, so a worker recalls its weights and the random state."""
    spec, stopping = run.spec, settings.stopping and replace(settings.stopping, contest=None)
    key: tuple[Any, ...] = (run.fingerprint, run.seed, run.settings.get("encoder_files"), spec.setup, spec.encoder)
    key += (spec.pretraining, settings.network, settings.optimiser, settings.teacher, stopping, model.device)
    if key not in _teachers:
        _teachers.clear()
        losses = train_teacher(model, labelled, settings, validation)
        _teachers[key] = copy.deepcopy(model.state_dict()), random_state(), losses
    weights, state, losses = _teachers[key]
    model.load_state_dict(weights)
    set_random_state(state)
    return losses


def _logistic_regression(problem: Problem, c: float) -> float:
    known, scored = problem.data.labelled, problem.scored
    x, scored_x = (problem.model.vectors(each.inputs).numpy() for each in (known, scored))
    length = math.sqrt(x.shape[1])  # C is stated for vectors of length 1
    fitted = LogisticRegression(C=c, max_iter=1000).fit(x / length, known.labels.numpy())
    return 100 * fitted.score(scored_x / length, scored.labels.numpy())


def train(run: Run[TextSpec], device: torch.device) -> Outcome:
    return fit(run, set_up(run, device))


def prepare(run: Run[TextSpec], jobs: int) -> None:
    draw(run)  # refuses a budget that the pool cannot meet, before anything is encoded
    text_data.encode(run, jobs)


def trains_encoder(run: Run[TextSpec]) -> bool:
    return run.spec.encoder.trainable_layers != 0


def source_files(run: Run) -> list[str]:
    own = ["cest/*", "later/shares.py", "runs/text*", "!runs/text_work.py", "runs/pretrained.py", "runs/inside.py"]
    return [*SHARED, *own, "encoders/*", "runtime/sequences.py", *["uda/*"] * (run.settings.get("classifier") == "uda")]


KIND = Kind(
    "text",
    text_data.VERSION,
    train,
    prepare=prepare,
    neutral=keys.NEUTRAL_FOR_TEXTS,
    grouped_by="labels_per_class",
    fills_a_gpu=trains_encoder,
    spec=TextSpec,
    work=text_work.work,
    sources=source_files,
    models=("encoder", "translator"),
)
