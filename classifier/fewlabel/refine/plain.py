"""Logistic regression on the labelled texts alone: one part of a fit's logits, its rival, and its fallback."""

import copy
import warnings

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from fewlabel.refine.discriminant import Affine
from fewlabel.refine.vector_model import VectorModel

INVERSE_PENALTY = 30  # on unit vectors
NARROW = 384  # vectors narrower than an encoder's have fewer coordinates to overfit, and get less penalty
SCALE = 1.5  # on the logits, which that penalty leaves too timid


def regression(directions: Tensor, labels: Tensor, balanced: bool) -> Affine:
    inverse_penalty = INVERSE_PENALTY * max(NARROW / directions.shape[1], 1) ** 2
    fitted = LogisticRegression(C=inverse_penalty, class_weight="balanced" if balanced else None, tol=1e-3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted.fit(directions.numpy(), labels.numpy())
    weight, bias = torch.tensor(fitted.coef_.T).float(), torch.tensor(fitted.intercept_).float()
    if len(bias) == 1:  # for two classes it gives the second one's lead alone
        weight, bias = torch.cat([-weight, weight], 1) / 2, torch.cat([-bias, bias]) / 2
    return Affine(SCALE * weight, SCALE * bias)


def plain_model(blank: VectorModel, labelled: Tensor, labels: Tensor, balanced: bool) -> VectorModel:
    """The regression reads the last layer, centred on the labelled texts, so nothing of the pool reaches it."""
    model, width = copy.deepcopy(blank), labelled.shape[2]
    model.centre, model.shares = labelled[:, 0].mean(0), labels.bincount() / len(labels)
    model.weight[:width], bias = regression(model.directions(labelled)[:, :width], labels, balanced)
    model.bias = bias - model.shares.log()  # which the model adds, and the regression has learnt already
    model.sharpness = torch.zeros(())
    return model.eval()
