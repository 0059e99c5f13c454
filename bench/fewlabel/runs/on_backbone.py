"""`CESTClassifier` and its peers on a backbone's vectors, with the split and the pool of an image run."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from fewlabel.data.splits import hold_out
from fewlabel.estimators.cest import CESTClassifier
from fewlabel.runs import classifier, image, image_data, image_sets
from fewlabel.runs.image_settings import SplitSpec
from fewlabel.runs.peers import PEERS, PeerSettings, peer
from fewlabel.sweep.run import Kind, Outcome, Run


class EstimatorSpec(SplitSpec):
    peer: PeerSettings


def with_estimators(like: Run, estimators: Sequence[str], **settings: Any) -> Run:
    """One run that fits each of the `estimators` on the data of a backbone's run. The `settings` are the peers'."""
    read = {name for each in estimators for name in PEERS.get(each, ())} - {"inner_weight"}
    own = {name: value for name, value in EstimatorSpec(**settings).values.items() if name in read}
    shared = like.pick(*vars(like.spec.images), "backbone_files", "scenario", "scored_on")
    return replace(like, code=KIND, settings=shared | own | {"estimators": list(estimators)}, asked={})


def train(run: Run[EstimatorSpec], device: torch.device) -> Outcome:
    """The score of each estimator has its name. Ours also tells novel images from known ones among the scored."""
    data, split = image_sets.data_of(run), image_data.split_of(run)
    vectors, test_vectors = image_sets.vectors_of(run)
    pool = split.dirty if run.settings["scenario"] == "include_dirty" else split.pure
    x = vectors[np.concatenate([split.labelled, pool])]
    y = np.concatenate([data.train_labels[split.labelled], np.full(len(pool), -1)])
    if run.settings["scored_on"] == "test":
        scored, truth = test_vectors, data.test_labels
    else:
        held = hold_out(data, run.spec.images.validation_images)[0]
        scored, truth = vectors[held], data.train_labels[held]
    known, scores = truth < data.known, {}
    for name in run.settings["estimators"]:
        with warnings.catch_warnings(action="ignore"):  # awkward pools are the point
            if name in PEERS:
                guesses = peer(name, run.spec.peer, x[:, None]).fit(x[:, None], y).predict(scored[known, None])
            else:
                model = CESTClassifier(random_state=run.seed, **classifier.OURS[name]).fit(x, y)
                guesses = model.predict(scored[known])
                if name == "safe" and model.knows_novelty_:
                    scores["auroc"] = 100 * float(roc_auc_score(~known, model.novelty(scored)))
        scores[name] = 100 * float((guesses == truth[known]).mean())
        if run.spec.images.imbalance > 1:
            scores[f"{name}_balanced"] = 100 * float(balanced_accuracy_score(truth[known], guesses))
    return Outcome(scores, facts={"labelled": len(split.labelled), "unlabelled": len(pool)})


def source_files(run: Run) -> list[str]:
    own = ["runs/on_backbone.py", "runs/image_sets.py", "runs/image_data.py"]
    return [*classifier.source_files(run), *own]


KIND = Kind(
    "estimators", 2, train, prepare=image.prepare, spec=EstimatorSpec, sources=source_files, models=("backbone",)
)
