"""`train_cest` for a reader's own vectors or encoder: it checks the arguments, builds the model, and calls the loop."""

from collections.abc import Sized
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from fewlabel.cest.loop import Steps, self_train
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.selection import Selection, annotate
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.errors import FewlabelError, check_choice
from fewlabel.interface.offsets import set_offsets
from fewlabel.interface.train import weight_of_pool
from fewlabel.runtime.examples import as_inputs, as_labelled, checked_weights, first_two, float_type, loaded
from fewlabel.settings import Flat
from fewlabel.training.borrowed import Borrowed
from fewlabel.uda.augment import replace_dull_words
from fewlabel.uda.training import UdaSettings, train_uda

REPLACED_SHARE = 0.2  # of a text's words, in its altered copy for UDA

# With less weight on the labels, a student strays where the pool's clusters are not the classes. The head's
# probabilities are low, so a higher threshold would often keep one text alone.
DEFAULTS = {"labelled_weight": 1.5, "threshold": 0.6}
WITH_A_TRAINED_ENCODER = {"labelled_weight": 3.0}  # which can fit wrong pseudo-labels far better than a head can


def train_cest(
    labelled: Any,
    unlabelled: Any,
    *,
    encoder: nn.Module | None = None,
    validation: Any = None,
    method: str = "cest",
    weights: Any = None,
    altered: Any = None,
    progress: bool = True,
    **settings: Any,
) -> tuple[TextModel, list[dict[str, Any]]]:
    """Train a classifier by CEST. Returns it, and one entry for the first teacher and one for each iteration.

    The classifier is a small head on the vectors, which may have any scale: they are centred on the pool's mean and
    given one length. It runs on the encoder's device or, with no encoder, on that of the labelled vectors. Each
    teacher's class offsets are fitted to the labelled examples, so the classes may be unequal.

    Parameters
    ----------
    labelled
        A pair (inputs, labels), or a `Dataset` of such pairs. The labels are class numbers from 0 up.
    unlabelled
        The pool, as a tensor, an array, a list, a table or a `Dataset`.
    encoder
        A module that maps a batch of inputs, such as a list of texts, to vectors (n, width). It is trained in place, at
        the learning rate `encoder_lr`. If none of its parameters requires a gradient, each input is encoded just once.
        Frozen parts run in evaluation mode, and every part ends in the mode that it had. With no encoder, the inputs
        are the vectors.
    validation
        Further labelled inputs, which choose the weights that are kept. Without them, the last weights stand.
    method
        "cest", or one of its baselines: "supervised" (which does not train on the pool), "self_training", "threshold"
        or "ust".
    weights
        A weight for each example of the pool, by which its loss is multiplied. One of weight 0 is not read at all.
    altered
        For "uda", an altered copy of each example of the pool. By default a text has a fifth of its words replaced,
        and any other input is altered only by dropout.
    progress
        Whether a run of more than a few seconds shows a progress bar.
    **settings
        Any of `fewlabel.cest.settings`, such as `iterations=5` or `tau=2`. Two defaults differ here:
        `labelled_weight` is 1.5, or 3 if an encoder is trained, and `threshold` is 0.6.
    """
    check_choice("method", method, [*METHODS, "uda"])
    if not isinstance(encoder, nn.Module | None):
        raise FewlabelError(f"encoder must be a torch module or None; got {type(encoder).__name__}.")
    body, dtype = Borrowed(nn.Identity() if encoder is None else encoder), float_type(encoder)
    trained = {each for each in body.parameters() if each.requires_grad}

    first = labelled[0] if isinstance(labelled, tuple | list) and labelled else None
    device = next(
        (each.device for each in (*body.parameters(), first) if isinstance(each, Tensor)), torch.device("cpu")
    )
    inputs, labels = {"unlabelled": as_inputs("unlabelled", unlabelled, device, dtype)}, {}
    full, uda = _settings(method, settings, bool(trained), validation is not None, len(inputs["unlabelled"]))
    if uda or altered is not None:
        inputs["altered"] = as_inputs("altered", _altered(inputs["unlabelled"], altered, method), device, dtype)
    if weights is not None:
        weights = checked_weights("weights", weights, len(inputs["unlabelled"])).cpu()
        counted = weights.nonzero()[:, 0] if weights.any() else torch.arange(len(weights))
        inputs, weights = {name: each[counted] for name, each in inputs.items()}, weights[counted]
    for name, given in (("labelled", labelled), ("validation", validation)):
        if given is not None or name == "labelled":
            inputs[name], labels[name] = as_labelled(name, given, device, dtype)
    classes = int(labels["labelled"].max()) + 1
    if classes < 2:
        raise FewlabelError("labelled must have at least two classes.")
    if absent := set(range(classes)) - set(labels["labelled"].tolist()):
        raise FewlabelError(f"labelled has no example of class {min(absent)}. Number the classes from 0, with no gap.")
    if "validation" in labels and labels["validation"].max() >= classes:
        raise FewlabelError("validation has a class that labelled lacks.")

    body.expect(len(labels["labelled"]), full.batch_size)
    with body.lent(trained, widen=True):
        for name, each in inputs.items():
            body.try_on(each, f"encoder cannot read {name}")
        widths = {name: _vectors(name, first_two(each), body).shape[1] for name, each in inputs.items()}
        if len(set(widths.values())) > 1:
            raise FewlabelError(f"The vectors must have one width; got {widths}.")
        if not trained:
            inputs = {name: _vectors(name, each, body, progress) for name, each in inputs.items()}
        known = {name: Labelled(inputs[name], labels[name]) for name in labels}
        model = TextModel(Head(widths["labelled"], classes, full), body if trained else None).to(device)
        with tqdm(total=uda.rounds if uda else 1 + full.iterations, delay=3, disable=not progress) as bar:

            def advance(*_: Any) -> dict[str, Any]:
                bar.update()
                return {}

            def weighted(*given: Any, **named: Any) -> Selection:
                return annotate(*given, **named)._replace(pool_weights=weights)

            few, pool, held_out = known["labelled"], inputs["unlabelled"], known.get("validation")
            if uda:
                history = train_uda(model, few, pool, inputs["altered"], full, uda, held_out, advance, weights)
                set_offsets(model, few)
            else:
                steps = Steps(annotate=weighted, new_teacher=partial(set_offsets, labelled=few))
                history = self_train(model, few, pool, full, held_out, advance, steps)
    model.body = encoder
    return model, history


def _settings(
    method: str, given: Flat, trains_encoder: bool, validates: bool, pool_size: int
) -> tuple[Settings, UdaSettings | None]:
    """The loop's, and UDA's own if that is the method."""
    has = {"stopping": validates} | ({} if trains_encoder else {"encoder_lr": False, "student_encoder_share": False})
    defaults, uda = DEFAULTS | (WITH_A_TRAINED_ENCODER if trains_encoder else {}), None
    if method == "uda":
        given = {"consistency_weight": weight_of_pool(pool_size)} | given
        uda = UdaSettings(**{name: given.pop(name) for name in vars(UdaSettings()) if name in given})
        has |= dict.fromkeys(("teacher", "selection", "student", "checks", "contest"), False)
        has |= {"step_per_pass": False, "even_batches": False}
    full = Settings(has, **defaults | METHODS.get(method, {}) | given)
    if unread := given.keys() - full.read.keys():
        raise FewlabelError(f"With these arguments, {method} does not read {min(unread)}. Take it out.")
    return full, uda


def _altered(pool: Any, given: Any, method: str) -> Any:
    """The copies of the pool that UDA reads."""
    if method != "uda":
        raise FewlabelError(f"{method} has no use for altered, which only uda reads. Take it out.")
    if given is None:
        is_text = isinstance(loaded(first_two(pool)), list | tuple)
        return replace_dull_words(loaded(pool), REPLACED_SHARE) if is_text else getattr(pool, "source", pool)
    if not isinstance(given, Sized) or len(given) != len(pool):
        raise FewlabelError(f"altered must hold a copy of each of the pool's {len(pool):,} examples, in their order.")
    return given


@torch.no_grad()
def _vectors(name: str, inputs: Any, body: Borrowed, progress: bool = False) -> Tensor:
    """The vectors of the argument `name`, with dropout off."""
    blocks = []
    for block in tqdm(inputs.split(32), f"Encoding {name}", unit="batch", delay=3, disable=not progress):
        vectors = body.eval()(loaded(block))
        if not isinstance(vectors, Tensor) or vectors.ndim != 2 or len(vectors) != len(block):
            got = f"the shape {tuple(vectors.shape)}" if isinstance(vectors, Tensor) else f"a {type(vectors).__name__}"
            is_absent = isinstance(body.network, nn.Identity)
            needed = f"With no encoder, {name} must hold" if is_absent else "encoder must give"
            raise FewlabelError(f"{needed} vectors, as a tensor (n, width); for {len(block)} inputs it gives {got}.")
        if not vectors.isfinite().all():
            raise FewlabelError(f"The vectors of {name} hold NaN or infinite values.")
        blocks.append(vectors)
    return torch.cat(blocks)
