"""`train_cest` for a reader's own vectors or encoder: it checks the arguments, builds the model, and calls the loop."""

from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from fewlabel.cest.loop import self_train
from fewlabel.cest.model import Head, Labelled, TextModel
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.errors import FewlabelError, check_choice, first_line
from fewlabel.runtime.examples import as_inputs, as_labelled, first_two, loaded


def train_cest(
    labelled: Any,
    unlabelled: Any,
    *,
    encoder: nn.Module | None = None,
    validation: Any = None,
    method: str = "cest",
    progress: bool = True,
    **settings: Any,
) -> tuple[TextModel, list[dict[str, Any]]]:
    """Train a classifier by CEST. Returns it, and one entry for the first teacher and one for each iteration.

    The classifier is a small head on the vectors, which may have any scale: they are centred on the pool's mean and
    given one length. It runs on the encoder's device or, with no encoder, on that of the labelled vectors.

    Parameters
    ----------
    labelled
        A pair (inputs, labels), or a `Dataset` of such pairs. The labels are class numbers from 0 up.
    unlabelled
        The pool, as a tensor, an array, a list or a `Dataset`.
    encoder
        A module that maps a batch of inputs, such as a list of texts, to vectors (n, width). It is trained in place, at
        the learning rate `encoder_lr`. If none of its parameters requires a gradient, each input is encoded just once.
        With no encoder, the inputs are the vectors.
    validation
        Further labelled inputs, which choose the weights that are kept. Without them, the last weights stand.
    method
        "cest", or one of its baselines: "supervised" (which does not train on the pool), "self_training", "threshold"
        or "ust".
    progress
        Whether a run of more than a few seconds shows a progress bar.
    **settings
        Any of `fewlabel.cest.settings`, such as `iterations=5` or `tau=2`.
    """
    check_choice("method", method, METHODS)
    if not isinstance(encoder, nn.Module | None):
        raise FewlabelError(f"encoder must be a torch module or None; got {type(encoder).__name__}.")
    parameters = [] if encoder is None else list(encoder.parameters())
    is_trained = any(each.requires_grad for each in parameters)
    has = {"stopping": validation is not None} | (
        {} if is_trained else {"encoder_lr": False, "student_encoder_share": False}
    )
    full = Settings(has, **METHODS[method] | settings)
    if unread := settings.keys() - full.read.keys():
        raise FewlabelError(f"With these arguments, {method} does not read {min(unread)}. Take it out.")

    first = labelled[0] if isinstance(labelled, tuple) and labelled else None
    device = next((each.device for each in (*parameters, first) if isinstance(each, Tensor)), torch.device("cpu"))
    inputs, labels = {"unlabelled": as_inputs("unlabelled", unlabelled, device)}, {}
    for name, given in (("labelled", labelled), ("validation", validation)):
        if given is not None or name == "labelled":
            inputs[name], labels[name] = as_labelled(name, given, device)
    classes = int(labels["labelled"].max()) + 1
    if classes < 2:
        raise FewlabelError("labelled must have at least two classes.")
    if absent := set(range(classes)) - set(labels["labelled"].tolist()):
        raise FewlabelError(f"labelled has no example of class {min(absent)}. Number the classes from 0, with no gap.")
    if "validation" in labels and labels["validation"].max() >= classes:
        raise FewlabelError("validation has a class that labelled lacks.")
    widths = {name: _vectors(name, first_two(each), encoder).shape[1] for name, each in inputs.items()}
    if len(set(widths.values())) > 1:
        raise FewlabelError(f"The vectors must have one width; got {widths}.")

    if not is_trained:
        inputs = {name: _vectors(name, each, encoder, progress) for name, each in inputs.items()}
    known = {name: Labelled(inputs[name], labels[name]) for name in labels}
    model = TextModel(Head(widths["labelled"], classes, full), encoder if is_trained else None).to(device)
    with tqdm(total=1 + full.iterations, unit="iteration", delay=3, disable=not progress) as bar:

        def advance(*_: Any) -> dict[str, Any]:
            bar.update()
            return {}

        history = self_train(model, known["labelled"], inputs["unlabelled"], full, known.get("validation"), advance)
    model.body = encoder
    return model.eval(), history


@torch.no_grad()
def _vectors(name: str, inputs: Any, encoder: nn.Module | None, progress: bool = False) -> Tensor:
    """The vectors of the argument `name`, with dropout off."""
    blocks = []
    for block in tqdm(inputs.split(32), f"Encoding {name}", unit="batch", delay=3, disable=not progress):
        try:
            vectors = loaded(block) if encoder is None else encoder.eval()(loaded(block))
        except (TypeError, RuntimeError) as error:
            raise FewlabelError(f"encoder cannot read {name}: {first_line(error)}") from error
        if not isinstance(vectors, Tensor) or vectors.ndim != 2 or len(vectors) != len(block):
            got = f"the shape {tuple(vectors.shape)}" if isinstance(vectors, Tensor) else f"a {type(vectors).__name__}"
            needed = f"With no encoder, {name} must hold" if encoder is None else "encoder must give"
            raise FewlabelError(f"{needed} vectors, as a tensor (n, width); for {len(block)} inputs it gives {got}.")
        if not vectors.isfinite().all():
            raise FewlabelError(f"The vectors of {name} hold NaN or infinite values.")
        blocks.append(vectors)
    return torch.cat(blocks)
