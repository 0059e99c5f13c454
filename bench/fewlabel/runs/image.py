"""One run of paper 2: a method, a scenario and a seed on an image set."""

import copy
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score
from torch import Tensor, nn
from torch.nn.functional import dropout

from fewlabel import keys
from fewlabel.data.catalogue import SOURCES
from fewlabel.data.splits import Split
from fewlabel.encoders.settings import folder_revision
from fewlabel.interface.flat import IMAGE_METHODS, Settings, configured
from fewlabel.later.detectors import rank_weights
from fewlabel.later.networks import perturbed
from fewlabel.later.openmatch import OpenSetNetwork, outlier_chance
from fewlabel.novel.weights import distance_weights
from fewlabel.runs import image_data, image_sets, image_work
from fewlabel.runs.image_data import auroc, pixels, split_of
from fewlabel.runs.image_settings import THE_PAPERS, ImageSpec
from fewlabel.runtime.devices import seeded
from fewlabel.runtime.examples import checked_weights
from fewlabel.settings import Flat
from fewlabel.sweep.by_value import OwnFunction
from fewlabel.sweep.run import Kind, Outcome, Run, Stacking
from fewlabel.sweep.source import SHARED
from fewlabel.training import loop as single
from fewlabel.training.data import Data, predict
from fewlabel.training.loop import History, Observer
from fewlabel.training.method import Method
from fewlabel.training.stack import Member, fit_stack
from fewlabel.training.views import weak_view


def specify(dataset: str, name: str, changes: Flat) -> Run[ImageSpec]:
    """A run with the settings of its parts, so that equal runs get one key."""
    flat = ImageSpec.checked(changes)
    asked, has = flat["algorithm"], {}
    if (
        flat["scenario"] == "exclude"
        and asked in THE_PAPERS
        and not (flat["own_algorithm"] or flat["own_unlabelled_loss"])
    ):
        # With no pool, both are supervised training.
        changes, has = changes | {"algorithm": "pseudo_label", "a": 0}, {"pseudo_label": bool(flat["own_method"])}
    spec = ImageSpec(has, **changes)
    settings = spec.read | keys.further_for_images(dataset, asked, spec)
    for model in KIND.models:
        if revision := settings.get(model) and folder_revision(settings[model]):
            settings[f"{model}_files"] = revision
    return Run(KIND, dataset, name, 0, settings, asked={"algorithm": asked})


def _loop_settings(spec: ImageSpec, split: Split) -> Settings:
    return image_data.loop_settings(spec, len(split.labelled), len(split.pure), len(split.dirty))


def _weights(run: Run[ImageSpec], split: Split, pool: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor | None]:
    """The weight of each image of the pool, and the strangeness that it comes from, if it does."""
    if weigh := run.functions.get("weighting"):
        images = np.asarray(image_sets.data_of(run).train)
        given = weigh(pixels(images[pool], device), pixels(images[split.labelled], device))
        weights = checked_weights(f"The weights of {run.method}", given, len(pool)).cpu()
        return weights, -weights
    if other := run.spec.by_detector:
        strangeness = image_data.strangeness_of(run, split, [other.detector], device)[other.detector]
        return rank_weights(strangeness, other.beta), strangeness
    if (papers := run.spec.by_distance) is None:
        return torch.ones(len(pool)), None
    distances = image_data.distances_of(run, split, run.spec.setup.scenario.removeprefix("with_weights_"), device)
    weights = distance_weights(distances, papers.beta, papers.divide_by_max)
    return weights.mean().expand(len(pool)) if papers.constant_weight else weights, distances


class Problem(NamedTuple):
    student: nn.Module
    data: Data
    split: Split
    pool: np.ndarray  # the rows of `data.unlabelled`
    strangeness: Tensor | None
    scored_rows: np.ndarray
    scored_images: Tensor
    scored_labels: np.ndarray


Inputs = Callable[[np.ndarray], Tensor]  # from rows to what the network reads


def _on_pixels(run: Run[ImageSpec], split: Split, device: torch.device) -> tuple[Inputs, Inputs, nn.Module]:
    """The training inputs, the test inputs, and the network."""
    setup, data = run.spec.setup, image_sets.data_of(run)
    train_images = np.asarray(data.train)
    spread, centre = torch.std_mean(pixels(train_images[split.labelled], device))  # the same in every scenario

    def standard(images: np.ndarray, rows: np.ndarray) -> Tensor:
        values = pixels(images[rows], device)
        return values.sub_(centre).div_(spread) if setup.standardise else values

    network = image_data.network_for(setup.algorithm, train_images.shape[1] > 1, data.known, setup.width or 1)
    return partial(standard, train_images), partial(standard, np.asarray(data.test)), network


def _on_a_backbone(run: Run[ImageSpec], split: Split, device: torch.device) -> tuple[Inputs, Inputs, nn.Module]:
    """The same. The vectors are centred on the labelled ones, so that all scenarios read the same inputs."""
    train, test = (each.to(device) for each in image_data.backbone_inputs(run, split.labelled))
    outputs = image_sets.data_of(run).known * IMAGE_METHODS[run.spec.setup.algorithm].outputs_a_class
    layer = nn.Linear(train.shape[1], outputs)
    for weights in layer.parameters():  # a few labels could not undo random ones
        nn.init.zeros_(weights)
    return train.__getitem__, test.__getitem__, nn.Sequential(layer)


def set_up(run: Run[ImageSpec], device: torch.device) -> Problem:
    setup, data, split = run.spec.setup, image_sets.data_of(run), split_of(run)
    pool = split.dirty if setup.is_dirty else split.pure
    if setup.scenario == "exclude":  # a method that alters its images still does so, with the labelled ones
        pool = pool[:1] if setup.algorithm == "pseudo_label" and not run.spec.loop.a else split.labelled
    weights, strangeness = _weights(run, split, pool, device)

    train_inputs, test_inputs, network = (_on_a_backbone if run.spec.images.backbone else _on_pixels)(
        run, split, device
    )
    labels = torch.from_numpy(data.train_labels[split.labelled]).to(device)
    seen = Data(train_inputs(split.labelled), labels, train_inputs(pool), weights.to(device))
    student = perturbed(network, setup.input_noise, setup.dropout)
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if setup.scored_on == "test":
        rows, inputs, truth = split.test, test_inputs, data.test_labels
    else:
        rows, inputs, truth = split.validation, train_inputs, data.train_labels
    return Problem(student, seen, split, pool, strangeness, rows, inputs(rows), truth[rows])


def _scores(run: Run[ImageSpec], problem: Problem, labeller: nn.Module) -> dict[str, float]:
    def accuracy(network: nn.Module) -> float:
        logits = predict(network, problem.scored_images)
        if not logits.isfinite().all():
            raise FloatingPointError("The trained network's outputs are not finite: lower lr or a.")
        return 100 * float((logits.argmax(1).cpu().numpy() == problem.scored_labels).mean())

    if run.spec.setup.scored_network is None:
        return {"accuracy": accuracy(labeller)}
    both = {"student_accuracy": accuracy(problem.student), "teacher_accuracy": accuracy(labeller)}
    return both | {"accuracy": both[f"{run.spec.setup.scored_network}_accuracy"]}


def _method(run: Run[ImageSpec], loop: Settings) -> Method:
    """A reader's own is copied whole, so that each run starts with the same modules."""
    given: Any = run.functions.get("algorithm", IMAGE_METHODS[run.spec.setup.algorithm])
    method = copy.deepcopy(given.function if isinstance(given, OwnFunction) else given)
    if own_loss := run.functions.get("unlabelled_loss"):
        method = method.changed(unlabelled_loss=own_loss)
    if run.spec.images.backbone and method.weak is weak_view:  # a vector cannot be shifted, so it loses coordinates
        method = method.changed(weak=partial(dropout, p=0.1), strong=partial(dropout, p=0.5))
    return configured(method, loop)


def _observer(run: Run[ImageSpec], problem: Problem, watch: Callable[[nn.Module], None] | None = None) -> Observer:
    def observe(labeller: nn.Module) -> dict[str, float]:
        if watch:
            watch(labeller)
        return _scores(run, problem, labeller) if run.spec.setup.scored_each_epoch else {}

    return observe


def fit(
    run: Run[ImageSpec], problem: Problem, watch: Callable[[nn.Module], None] | None = None
) -> tuple[Outcome, nn.Module]:
    """The outcome, and the network that was scored. `watch` sees the one that sets the targets, after each epoch."""
    loop, observe = _loop_settings(run.spec, problem.split), _observer(run, problem, watch)
    if own_method := run.functions.get("method"):
        trained, history = own_method(problem.student, problem.data, loop)
        observe(trained)
    else:
        trained, history = single.fit(_method(run, loop), problem.student, problem.data, loop, observe)
    return _outcome(run, problem, trained.eval(), history)


def _outcome(run: Run[ImageSpec], problem: Problem, trained: nn.Module, history: History) -> tuple[Outcome, nn.Module]:
    setup, (student, data, split, pool, strangeness, *_) = run.spec.setup, problem
    scores, loop = _scores(run, problem, trained), _loop_settings(run.spec, split)
    if setup.scored_network == "student":
        trained = student.eval()
    if run.spec.images.imbalance > 1 or SOURCES[run.dataset].own:
        guesses = predict(trained, problem.scored_images).argmax(1).cpu()
        with warnings.catch_warnings(action="ignore"):  # a small test set may lack a class
            scores["balanced_accuracy"] = 100 * float(balanced_accuracy_score(problem.scored_labels, guesses))
    if run.spec.images.mixed_pool and strangeness is None:
        strangeness = _own_doubt(trained, data.unlabelled)
    if strangeness is not None and len(split.pure) and len(split.novel):
        scores["auroc"] = auroc(strangeness, split)
    if setup.is_dirty and len(split.pure):
        scores["known_weight"] = data.weights[: len(split.pure)].mean().item()
    facts = {
        "steps": loop.epochs * loop.steps_per_epoch,
        "labelled": len(split.labelled),
        "unlabelled": 0 if setup.scenario == "exclude" else len(pool),
        "validation_labels": len(split.validation),
        "scored_images": len(problem.scored_rows),
        "mean_weight": data.weights.mean().item(),
    }
    if SOURCES[run.dataset].own and setup.scenario != "exclude":
        facts |= image_data.left_out(run, split)
    return Outcome(scores, history, facts), trained


@torch.no_grad()
def _own_doubt(network: nn.Module, images: Tensor) -> Tensor:
    """With no weights, the network is its own detector: by OpenMatch's heads, or else by its confidence."""
    if isinstance(network, OpenSetNetwork):
        return torch.cat([outlier_chance(*network.heads(block)) for block in images.split(200)]).cpu()
    return -predict(network, images).cpu().double().log_softmax(1).amax(1)


def train(run: Run[ImageSpec], device: torch.device) -> Outcome:
    return fit(run, set_up(run, device))[0]


def can_stack(run: Run[ImageSpec]) -> bool:
    """Any `Method` may try. A reader's whole loop is not one."""
    return "method" not in run.functions


def room_of(run: Run[ImageSpec]) -> int:
    """A seed's memory in a stack, where that of the paper's methods on network A is 1."""
    return (1 + SOURCES[run.dataset].colour) * (1 + (run.spec.setup.algorithm not in THE_PAPERS))


def train_stack(runs: list[Run[ImageSpec]], device: torch.device) -> list[Outcome | FloatingPointError]:
    problems, members, first = [], [], runs[0]
    for run in runs:
        with seeded(run.seed):
            problems.append(problem := set_up(run, device))
            loop = _loop_settings(run.spec, problem.split)
            members.append(Member(_method(run, loop), problem.student, problem.data, loop, _observer(run, problem)))
    replay = first.spec.setup.algorithm in THE_PAPERS and not (first.functions or first.edited)  # those were measured
    outcomes: list[Outcome | FloatingPointError] = []
    for run, problem, (trained, history) in zip(runs, problems, fit_stack(members, replay), strict=True):
        try:
            if not math.isfinite(sum(entry["supervised"] + entry["unsupervised"] for entry in history)):
                raise FloatingPointError("The loss is no longer finite: lower lr or a.")
            outcomes.append(_outcome(run, problem, trained.eval(), history)[0])
        except FloatingPointError as error:
            outcomes.append(error)
    return outcomes


def prepare(run: Run, jobs: int) -> None:
    split_of(run)  # refuses a budget that the data cannot meet
    if run.spec.images.backbone:
        image_sets.vectors_of(run, jobs)


def source_files(run: Run) -> list[str]:
    """The paper's two methods use none of the later ones."""
    is_later = run.settings.get("algorithm", "pseudo_label") not in THE_PAPERS
    later = ["later/*"] if is_later else ["later/detectors.py", "later/features.py", "later/networks.py"]
    own = ["runs/image*", "!runs/image_work.py", "runs/detector.py", "runs/inside.py", "runs/plane.py"]
    own += ["encoders/pictures.py", "encoders/onnx_int8.py"] if run.settings.get("backbone") else []
    return [*SHARED, *own, "novel/*", "training/*", "interface/flat.py", *later, "!later/shares.py"]


KIND = Kind(
    "image",
    image_data.VERSION,
    train,
    prepare=prepare,
    neutral=keys.NEUTRAL_FOR_IMAGES,
    spec=ImageSpec,
    work=image_work.work,
    sources=source_files,
    models=("pretrained", "backbone"),
    stacking=Stacking(can_stack, train_stack, room_of),
)
