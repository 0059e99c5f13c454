"""Moving a classifier's guesses to given class shares, which serves as a control for CEST."""

import torch
from torch import Tensor

from fewlabel.cest.model import Inputs, TextModel

SWEEPS = 20  # over the classes. Two classes need only one


def shift_to_guess_shares(logits: Tensor, shares: Tensor) -> Tensor:
    """What to add to each class's logits (n, C), so that it is the likeliest for its share of the rows."""
    classes = logits.shape[1]
    shift = torch.zeros(classes)
    for _ in range(SWEEPS):
        for own in range(classes):
            shifted = logits + shift
            lead = shifted[:, own] - shifted[:, torch.arange(classes) != own].amax(1)
            shift[own] -= lead.quantile(1 - shares[own])
    return shift


@torch.no_grad()
def even_out(model: TextModel, unlabelled: Inputs) -> None:
    """Move the model's biases until its predictions for these texts have equal class shares. Nothing is trained."""
    logits, _ = model.read(unlabelled)
    shift = shift_to_guess_shares(logits, torch.ones(logits.shape[1]) / logits.shape[1])
    model.head.classifier[-1].get_parameter("bias").add_(shift.to(model.device))
