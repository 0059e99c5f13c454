"""What takes the place of self-training if each class has one label.

No label can then be held out, so nothing shows how far a class strays, or how common it is. Self-training needs both,
or it forces novel texts into the known classes. Label spreading needs neither.
"""

import numpy as np
import torch
from torch.nn.functional import normalize, one_hot

from fewlabel.refine.harm import density_rank
from fewlabel.refine.plain import plain_model
from fewlabel.refine.problem import Problem
from fewlabel.refine.spreading import label_spreading
from fewlabel.refine.vector_model import VectorModel

# These were chosen on hidden labels of training texts and pictures, with seeds from 100.
FULL_WEIGHT_AT = 0.8  # the quantile of what arrives at a text, from which it counts in full
SCALE, PLAIN_SCALE = 10, 2  # from cosines to logits, and on the regression's logits
RANKS, WEIGHTS = (0.4, 0.55), (0.5, 0.9)  # as `density_rank` rises, so does the means' weight beside the regression


def spread_model(problem: Problem) -> VectorModel:
    """How near each class's mean is, mixed with a regression on the labels, which limits a foreign pool's harm.

    Each text of the pool joins the class of which the most arrives, and weighs less in its mean if that is little.
    """
    classes, centre = len(problem.labels), problem.blank.novelty.mean
    vectors = torch.cat([problem.labelled[problem.labels.argsort()], problem.sample])[:, 0]
    directions = normalize(vectors - centre)
    arriving, guesses = label_spreading(directions, classes)(torch.eye(len(vectors), classes)).max(1)
    weights = (arriving / arriving.quantile(FULL_WEIGHT_AT).clamp(min=1e-9)).clamp(max=1)
    guesses[:classes], weights[:classes] = torch.arange(classes), 1
    belief = float(np.interp(density_rank(vectors[:classes], vectors[classes:]), RANKS, WEIGHTS))
    means = belief * SCALE * normalize((one_hot(guesses).T * weights) @ directions).T

    # The regression's directions start from the labels' own centre, so the bias moves them to that of the means.
    model = plain_model(problem.blank, problem.labelled, problem.labels, balanced=False)
    model.scale((1 - belief) * PLAIN_SCALE)
    length = (vectors - model.centre).norm(dim=1).mean().clamp(min=1e-9)
    model.weight[: len(means)] += means
    model.bias += (model.centre - centre) / length @ means

    shares = guesses.bincount() / len(guesses)  # they are reported, but too uncertain to change a prediction
    model.bias, model.shares = model.bias + (model.shares / shares).log(), shares
    return model
