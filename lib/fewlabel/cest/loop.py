"""The one self-training loop (Figure 1). Every baseline, ablation and recipe is a setting of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fewlabel.cest.checkpoints import Iterations
from fewlabel.cest.losses import Loss
from fewlabel.cest.model import Inputs, Labelled, TextModel
from fewlabel.cest.selection import Guesses, Selection, annotate
from fewlabel.cest.settings import Settings
from fewlabel.cest.training import train_student, train_teacher

__all__ = ["Guesses", "Steps", "annotate", "self_train", "train_student", "train_teacher"]


class Steps(NamedTuple):
    """The parts of the loop that a caller may replace with functions of its own."""

    first_teacher: Callable[[TextModel, Labelled, Settings, Labelled | None], dict[str, float]] = train_teacher
    annotate: Callable[..., Selection] = annotate
    loss: Loss | None = None
    new_teacher: Callable[[TextModel], None] = lambda model: None  # may adjust each model before it is used


def self_train(
    model: TextModel,
    labelled: Labelled,
    unlabelled: Inputs,
    settings: Settings,
    validation: Labelled | None = None,
    observe: Callable[[TextModel, Selection | None], dict[str, Any]] = lambda *_: {},
    steps: Steps = Steps(),
) -> list[dict[str, Any]]:
    """Train `model` in place, and return one entry for the first teacher and one for each iteration.

    Parameters
    ----------
    model
        A `TextModel`. Unless it was made with `centre=False`, its vectors are centred on the pool's mean.
    labelled, unlabelled
        The inputs with their labels, and the pool.
    settings
        A `fewlabel.cest.settings.Settings`.
    validation
        Further labelled inputs, which choose the weights that are kept. Without them, the last weights stand.
    observe
        Called with the model and the set S after each iteration. What it returns joins that entry and steers nothing.
    steps
        Functions that replace steps of the loop.
    """
    model.centre_on(unlabelled)
    iterations = Iterations(model, len(unlabelled), settings, validation)
    for iteration in iterations:
        if iteration == 0:
            # The first teacher learns from the labelled texts.
            chosen, losses = None, steps.first_teacher(model, labelled, settings, validation)
        else:
            # Steps 1 to 3: the teacher pseudo-labels the pool, measures its certainty, and draws the set S.
            chosen = steps.annotate(model, unlabelled, settings.selection, among=iterations.open_rows())
            # Step 4: the student, which starts from the teacher's weights, learns from S.
            losses = train_student(model, labelled, unlabelled, chosen, settings, validation, steps.loss)
        # Step 5: the model that has just been trained is the next teacher.
        iterations.finish(chosen)
        steps.new_teacher(model)
        iterations.history.append({"iteration": iteration, **losses, **observe(model, chosen)})
    model.eval()
    return iterations.history
