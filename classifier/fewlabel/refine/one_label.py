"""What takes the place of self-training if each class has one label.

No label can then be held out, so nothing shows how far a class strays, or how common it is. Self-training needs both,
or it forces novel texts into the known classes. Label spreading needs neither.
"""

import copy

import torch
from torch.nn.functional import normalize, one_hot

from fewlabel.refine.problem import Problem
from fewlabel.refine.spreading import label_spreading
from fewlabel.refine.vector_model import VectorModel

# These were chosen on hidden labels of training texts and pictures, with seeds from 100.
FULL_WEIGHT_AT = 0.8  # the quantile of what arrives at a text, from which it counts in full
SCALE = 10  # from cosines to logits


def spread_model(problem: Problem) -> VectorModel:
    """Each text joins the class of which the most arrives, and weighs less if that is little. The nearest mean wins."""
    model, classes = copy.deepcopy(problem.blank), len(problem.labels)
    vectors = torch.cat([problem.labelled[problem.labels.argsort()], problem.sample])[:, 0]
    model.centre = model.novelty.mean
    directions = normalize(vectors - model.centre)
    arriving, guesses = label_spreading(directions, classes)(torch.eye(len(vectors), classes)).max(1)
    weights = (arriving / arriving.quantile(FULL_WEIGHT_AT).clamp(min=1e-9)).clamp(max=1)
    guesses[:classes], weights[:classes] = torch.arange(classes), 1
    members = one_hot(guesses) * weights[:, None]

    model.weight[: vectors.shape[1]] = SCALE * normalize(members.T @ directions).T
    model.shares, model.sharpness = guesses.bincount() / len(guesses), torch.zeros(())
    model.bias = -model.shares.log()  # which the model adds. One label per class is too little to trust them
    return model.eval()
