"""One run of paper 2: a method, a scenario and a seed on an image set."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES
from fewlabel.data.splits import Split
from fewlabel.encoders.settings import folder_revision
from fewlabel.methods import IMAGE_METHODS
from fewlabel.novel.networks import perturbed
from fewlabel.novel.openmatch import OpenSetNetwork, outlier_chance
from fewlabel.novel.settings import Settings
from fewlabel.novel.stacked_loop import Member, fit_stack
from fewlabel.novel.training import Data, History, check_finite, predict
from fewlabel.novel.weights import checked_weights, distance_weights, rank_weights
from fewlabel.runs import image_data, image_work
from fewlabel.runs.image_data import auroc, pixels, split_of
from fewlabel.runs.image_settings import ImageSpec, Own
from fewlabel.runtime.devices import seeded
from fewlabel.settings import Flat
from fewlabel.sweep.run import Kind, Outcome, Run, Stacking
from fewlabel.sweep.source import SHARED

THE_PAPERS = ("pseudo_label", "mean_teacher")


def specify(dataset: str, name: str, changes: Flat) -> Run[ImageSpec]:
    """A run with the settings of its parts, so that equal runs get one key."""
    spec = ImageSpec(**changes)
    asked, own = spec.setup.algorithm, spec.own or Own()
    is_plain = asked in THE_PAPERS and not (own.own_algorithm or own.own_unlabelled_loss)
    if spec.setup.scenario == "exclude" and is_plain:
        # With no pool, both are supervised training.
        spec = ImageSpec({"pseudo_label": bool(own.own_method)}, **changes | {"algorithm": "pseudo_label", "a": 0})
    elif asked == "openmatch":  # format 1 of the records keys its ramp_end, which it does not read
        spec = ImageSpec({"pseudo_label": True}, **changes)
    settings = dict(spec.read)
    if "vae_steps" in settings and SOURCES[dataset].colour:
        settings["vae_version"] = image_data.COLOUR_VAE_VERSION
    if asked in ("fixmatch", "openmatch") and (spec.setup.standardise or SOURCES[dataset].own):
        settings["views_version"] = 2  # the first took every batch's pixels to span 0 to 1
    if SOURCES[dataset].own:
        settings["split_version"] = 2  # the first held out equally many images of each class
    if (asked == "vat" or own.own_algorithm) and (spec.setup.dropout or spec.setup.input_noise):
        settings["vat_version"] = 2  # its passes share one draw of the noise. A reader's class may be built on VAT
    if asked == "openmatch" and (spec.by_distance or spec.by_detector or own.own_weighting):
        settings["openmatch_version"] = 2  # the weights act on all three terms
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


def fit(
    run: Run[ImageSpec], problem: Problem, watch: Callable[[nn.Module], None] | None = None
) -> tuple[Outcome, nn.Module]:
    """The outcome, and the network that was scored. `watch` sees the one that sets the targets, after each epoch."""

    def observe(labeller: nn.Module) -> dict[str, float]:
        if watch:
            watch(labeller)
        return _scores(run, problem, labeller) if run.spec.setup.scored_each_epoch else {}

    loop = _loop_settings(run.spec, problem.split)
    if own_method := run.functions.get("method"):
        trained, history = own_method(problem.student, problem.data, loop)
        observe(trained)
    else:
        method: Any = run.functions.get("algorithm", IMAGE_METHODS[run.spec.setup.algorithm])
        if own_loss := run.functions.get("unlabelled_loss"):
            method = method.changed(unlabelled_loss=own_loss)
        trained, history = method(problem.student, problem.data, loop, observe)
    return _outcome(run, problem, trained, history)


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
    """The paper's own methods can, on its own grey images, if their steps draw no random numbers."""
    setup, source = run.spec.setup, SOURCES[run.dataset]
    is_the_papers = setup.algorithm in THE_PAPERS and not (source.own or source.colour)
    return is_the_papers and not (run.functions or setup.input_noise or setup.dropout or setup.scored_each_epoch)


def train_stack(runs: list[Run[ImageSpec]], device: torch.device) -> list[Outcome | FloatingPointError]:
    problems, members = [], []
    for run in runs:
        with seeded(run.seed):
            problems.append(problem := set_up(run, device))
            method, loop = IMAGE_METHODS[run.spec.setup.algorithm], _loop_settings(run.spec, problem.split)
            members.append(Member(method, problem.student, problem.data, loop))
    outcomes: list[Outcome | FloatingPointError] = []
    for run, problem, (trained, history) in zip(runs, problems, fit_stack(members), strict=True):
        try:
            for epoch, means in enumerate(history):
                check_finite(epoch, means)
            outcomes.append(_outcome(run, problem, trained, history)[0])
        except FloatingPointError as error:
            outcomes.append(error)
    return outcomes


def prepare(run: Run, jobs: int) -> None:
    split_of(run)  # refuses a budget that the data cannot meet


def source_files(run: Run) -> list[str]:
    """The paper's two methods use none of the later ones."""
    is_later = run.settings.get("algorithm", "pseudo_label") not in THE_PAPERS
    later = [f"!novel/{name}.py" for name in IMAGE_METHODS if name not in THE_PAPERS and not is_later]
    own = ["runs/image*", "!runs/image_work.py", "runs/detector.py", "runs/inside.py", "runs/plane.py"]
    return [*SHARED, *own, "novel/*", "!novel/interface.py", "runtime/borrowed.py", *later]


KIND = Kind(
    "image",
    image_data.VERSION,
    train,
    prepare=prepare,
    neutral=ImageSpec.neutral(),
    spec=ImageSpec,
    work=image_work.work,
    sources=source_files,
    models=("pretrained",),
    stacking=Stacking(can_stack, train_stack),
)
