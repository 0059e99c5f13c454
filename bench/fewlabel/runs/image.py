"""One run of paper 2: a method, a scenario and a seed on an image set."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel import keys
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES
from fewlabel.data.splits import Split
from fewlabel.encoders.settings import folder_revision
from fewlabel.interface.flat import IMAGE_METHODS, Settings, configured
from fewlabel.later.detectors import rank_weights
from fewlabel.later.networks import perturbed
from fewlabel.later.openmatch import OpenSetNetwork, outlier_chance
from fewlabel.novel.weights import distance_weights
from fewlabel.runs import image_data, image_work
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
    if revision := "pretrained" in settings and folder_revision(settings["pretrained"]):
        settings["pretrained_files"] = revision
    return Run(KIND, dataset, name, 0, settings, asked={"algorithm": asked})


def _loop_settings(spec: ImageSpec, split: Split) -> Settings:
    return image_data.loop_settings(spec, len(split.labelled), len(split.pure), len(split.dirty))


def _weights(run: Run[ImageSpec], split: Split, pool: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor | None]:
    """The weight of each image of the pool, and the strangeness that it comes from, if it does."""
    if weigh := run.functions.get("weighting"):
        images = np.asarray(sources.load(run.dataset).train)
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


def set_up(run: Run[ImageSpec], device: torch.device) -> Problem:
    setup, data, split = run.spec.setup, sources.load(run.dataset), split_of(run)
    pool = split.dirty if setup.is_dirty else split.pure
    if setup.scenario == "exclude":  # a method that alters its images still does so, with the labelled ones
        pool = pool[:1] if setup.algorithm == "pseudo_label" and not run.spec.loop.a else split.labelled
    weights, strangeness = _weights(run, split, pool, device)

    train_images = np.asarray(data.train)
    spread, centre = torch.std_mean(pixels(train_images[split.labelled], device))  # the same in every scenario

    def standard(images: np.ndarray) -> Tensor:
        values = pixels(images, device)
        return values.sub_(centre).div_(spread) if setup.standardise else values

    labels = torch.from_numpy(data.train_labels[split.labelled]).to(device)
    seen = Data(standard(train_images[split.labelled]), labels, standard(train_images[pool]), weights.to(device))
    network = image_data.network_for(setup.algorithm, train_images.shape[1] > 1, data.known, setup.width)
    student = perturbed(network, setup.input_noise, setup.dropout)
    student.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if setup.scored_on == "test":
        rows, images, truth = split.test, np.asarray(data.test), data.test_labels
    else:
        rows, images, truth = split.validation, train_images, data.train_labels
    return Problem(student, seen, split, pool, strangeness, rows, standard(images[rows]), truth[rows])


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


def source_files(run: Run) -> list[str]:
    """The paper's two methods use none of the later ones."""
    is_later = run.settings.get("algorithm", "pseudo_label") not in THE_PAPERS
    later = ["later/*"] if is_later else ["later/detectors.py", "later/features.py", "later/networks.py"]
    own = ["runs/image*", "!runs/image_work.py", "runs/detector.py", "runs/inside.py", "runs/plane.py"]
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
    models=("pretrained",),
    stacking=Stacking(can_stack, train_stack, room_of),
)
