"""A look inside a run: it is trained once more, and what it made of each text or image is kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from fewlabel.cest.certainty import bald
from fewlabel.cest.selection import Selection
from fewlabel.data import sources
from fewlabel.data.catalogue import SOURCES, Dataset
from fewlabel.errors import FewlabelError
from fewlabel.runs import image, image_sets, text, text_data
from fewlabel.runs.text_settings import TextSpec
from fewlabel.runtime.cache import Arrays
from fewlabel.sweep.run import Outcome, Run
from fewlabel.training.data import predict
from fewlabel.training.resume import saving_to

EXAMPLES = 12  # texts that are stored with the record
latest_model: dict[str, nn.Module] = {}  # of this process, under its run's key. Weights are never stored


@dataclass(frozen=True)
class Inspection:
    """Classes are given by name. `row` numbers a text or an image in its part of the data set."""

    run: Run  #: that was inspected
    accuracy: float  #: of this training of the run
    recorded_accuracy: float | None  #: of its record, if it has one
    predictions: pd.DataFrame  #: each scored example's row, truth, prediction and confidence
    #: The row, truth, pseudo_label and weight of each example that an iteration or epoch looked at.
    #: Texts also have confidence, bald and kept (whether it was in S), and images have novel.
    pool: pd.DataFrame
    examples: pd.DataFrame  #: a few telling rows of the pool, each with its text or image as `input`
    _train_again: Callable[[], nn.Module] = field(repr=False)

    @property
    def model(self) -> nn.Module:
        """The trained model. If the rest came from a stored record, the run is trained again first."""
        return latest_model.get(self.run.key) or self._train_again()

    def inputs(self, rows: Iterable[int], test: bool = False) -> list[Any]:
        """The texts or images of some rows of `pool` or, with `test`, of `predictions`. This needs the data set."""
        return _inputs(self.run, rows, test and self.run.settings["scored_on"] == "test")


def _data_of(run: Run) -> Dataset:
    return sources.load(run.dataset, run.whole) if sources.is_text(run.dataset) else image_sets.data_of(run)


def _inputs(run: Run, rows: Iterable[int], test: bool = False) -> list[Any]:
    if sources.fingerprint(run.dataset, run.whole) != run.fingerprint:
        raise FewlabelError(f"Your copy of {run.dataset} is not the one behind this run. Inspect the run again.")
    data = _data_of(run)
    return [(data.test if test else data.train)[row] for row in rows]


def inside(run: Run) -> Run:
    """The run whose record holds the inside of this one."""
    if run.kind not in ("text", "image") or run.settings.get("classifier") == "logistic_regression":
        raise FewlabelError(f"Only a network's run from text_runs or image_runs can be inspected, not {run.method}.")
    train = _inside_text if run.kind == "text" else _inside_image
    return replace(run, code=replace(run.code, name=f"inside_{run.kind}", train=train, stacking=None))


def _outcome(run: Run, model: nn.Module, trained: Outcome, scored: tuple[Any, Any, Tensor], arrays: Arrays) -> Outcome:
    latest_model.clear()
    latest_model[run.key] = model
    (rows, truth, logits), classes = scored, _data_of(run).classes
    confidence, guesses = logits.cpu().softmax(1).max(1)
    columns = {"row": rows, "truth": np.asarray(truth), "prediction": guesses.numpy(), "confidence": confidence.numpy()}
    arrays |= {f"predictions.{name}": values for name, values in columns.items()} | {"classes": np.array(classes)}
    if not SOURCES[run.dataset].own:  # a results folder is served and merged, so it holds none of a reader's data
        arrays["examples.input"] = np.array(_inputs(run, arrays["examples.row"]))
    return Outcome(trained.scores, facts=trained.facts, arrays=arrays)


def _inside_text(run: Run[TextSpec], device: torch.device) -> Outcome:
    problem, steps = text.set_up(run, device), defaultdict(list)
    count, has_selections = len(problem.hidden_labels), run.spec.loop.student and "train" not in run.functions

    def watch(chosen: Selection | None) -> None:
        labels, (confidence, gain, weight) = torch.full((count,), -1), torch.full((3, count), torch.nan)
        if chosen is not None:
            guesses = chosen.drawn_from
            labels[guesses.rows], labels[chosen.rows] = guesses.labels, chosen.labels
            confidence[guesses.rows] = guesses.probabilities.amax(1)
            gain[guesses.rows] = bald(guesses.passes) if len(guesses.passes) > 1 else torch.nan
            weight = torch.zeros(count).index_add(0, chosen.rows, chosen.weights.float())
        elif has_selections:
            return  # the first teacher's guesses are those of iteration 1
        elif count:
            confidence, labels = problem.model.read(problem.data.unlabelled)[0].softmax(1).max(1)
        for name, values in {"pseudo_label": labels, "confidence": confidence, "bald": gain, "weight": weight}.items():
            steps[f"pool.{name}"].append(values.numpy())

    with saving_to(None):  # a checkpoint would lack what has been watched
        trained = text.fit(run, problem, watch)
    rows, truth = text_data.rows_of(run, "pool")[problem.unlabelled_rows], problem.hidden_labels.numpy()
    arrays = {name: np.stack(each) for name, each in steps.items()} | {"pool.row": rows, "pool.truth": truth}

    # The examples are the texts that were kept under a wrong label most often, and most surely.
    kept_wrongly = (arrays["pool.weight"] > 0) & (arrays["pool.pseudo_label"] != truth)
    harm = np.where(kept_wrongly, arrays["pool.confidence"], 0).sum(0)
    shown = np.argsort(-harm, kind="stable")[: min(EXAMPLES, np.count_nonzero(harm))]
    arrays["examples.row"] = rows[shown]
    scored_on = run.spec.setup.scored_on
    scored_rows = rows if scored_on == "pool" else text_data.rows_of(run, scored_on)
    scored = scored_rows, problem.scored.labels, problem.model.read(problem.scored.inputs)[0]
    return _outcome(run, problem.model, trained, scored, arrays)


def _inside_image(run: Run, device: torch.device) -> Outcome:
    problem, data, epochs = image.set_up(run, device), image_sets.data_of(run), []

    def watch(labeller: nn.Module) -> None:
        epochs.append(predict(labeller, problem.data.unlabelled).softmax(1).cpu().max(1))

    with saving_to(None):
        trained, model = image.fit(run, problem, watch)
    truth, (confidence, guesses) = data.train_labels[problem.pool], epochs[-1]
    arrays = {"pool.row": problem.pool, "pool.truth": truth, "pool.novel": truth >= data.known}
    arrays["pool.pseudo_label"] = np.stack([each.indices.short().numpy() for each in epochs])
    arrays["pool.weight"] = problem.data.weights.cpu().numpy()

    # The examples are, for each novel class and each known one, the image that was most surely taken for it.
    last = pd.DataFrame({"truth": truth, "guess": guesses, "confidence": confidence}, problem.pool)
    shown = last[truth >= data.known].groupby(["truth", "guess"])["confidence"].idxmax().to_numpy(int)
    arrays["examples.row"] = shown
    scored = problem.scored_rows, problem.scored_labels, predict(model, problem.scored_images)
    return _outcome(run, model, trained, scored, arrays)


def frames(run: Run, arrays: Arrays) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The predictions, the pool and the examples of an `Inspection`, from its record's arrays."""

    def part(prefix: str) -> Arrays:
        return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

    def named(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        return table.assign(**{name: pd.Categorical.from_codes(table[name], arrays["classes"]) for name in columns})

    step, columns = "iteration" if run.kind == "inside_text" else "epoch", part("pool.")
    shape = columns["pseudo_label"].shape
    columns = {step: 1 + np.arange(shape[0])[:, None], "row": columns["row"], "truth": columns["truth"]} | columns
    pool = pd.DataFrame({name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()})
    pool = named(pool[pool["pseudo_label"] >= 0].reset_index(drop=True), "truth", "pseudo_label")
    telling = pool
    if step == "iteration":
        pool["kept"] = pool["weight"] > 0
        telling = pool[pool["kept"] & (pool["pseudo_label"] != pool["truth"])]
    rows = arrays["examples.row"]
    inputs = arrays["examples.input"] if "examples.input" in arrays else _inputs(run, rows)
    examples = pd.DataFrame({"row": rows, "input": list(inputs)})
    examples = examples.merge(telling.drop_duplicates("row", keep="last"))
    return named(pd.DataFrame(part("predictions.")), "truth", "prediction"), pool, examples
