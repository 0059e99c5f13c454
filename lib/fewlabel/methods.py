"""The methods, for use in plain PyTorch. `docs/pytorch.md` has whole programs."""

from fewlabel.cest.interface import train_cest
from fewlabel.novel.fixmatch import FixMatch
from fewlabel.novel.flexmatch import FlexMatch
from fewlabel.novel.freematch import FreeMatch
from fewlabel.novel.interface import predict, train
from fewlabel.novel.loop import Batch, Method
from fewlabel.novel.mean_teacher import MeanTeacher
from fewlabel.novel.openmatch import OpenMatch
from fewlabel.novel.pi_model import PiModel
from fewlabel.novel.pseudo_label import PseudoLabel
from fewlabel.novel.softmatch import SoftMatch
from fewlabel.novel.vat import VAT
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance

__all__ = [
    "VAT",
    "Batch",
    "FixMatch",
    "FlexMatch",
    "FreeMatch",
    "MeanTeacher",
    "Method",
    "OpenMatch",
    "PiModel",
    "PseudoLabel",
    "SoftMatch",
    "distance_weights",
    "nearest_labelled_distance",
    "predict",
    "train",
    "train_cest",
]

IMAGE_METHODS: dict[str, Method] = {
    kind.like: kind()
    for kind in (PseudoLabel, MeanTeacher, FixMatch, OpenMatch, PiModel, VAT, FlexMatch, FreeMatch, SoftMatch)
}
