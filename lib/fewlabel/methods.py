"""The methods, for use in plain PyTorch. `docs/pytorch.md` has whole programs."""

from fewlabel.interface.contrast import contrastive_loss
from fewlabel.interface.flat import IMAGE_METHODS
from fewlabel.interface.train import predict, train
from fewlabel.interface.train_cest import train_cest
from fewlabel.later.detectors import graph_distance, isolation_forest, local_outlier_factor, random_walk, rank_weights
from fewlabel.later.fixmatch import FixMatch
from fewlabel.later.flexmatch import FlexMatch
from fewlabel.later.freematch import FreeMatch
from fewlabel.later.openmatch import OpenMatch
from fewlabel.later.pi_model import PiModel
from fewlabel.later.softmatch import SoftMatch
from fewlabel.later.vat import VAT
from fewlabel.novel.mean_teacher import MeanTeacher
from fewlabel.novel.pseudo_label import PseudoLabel
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.training.batch import Batch
from fewlabel.training.method import LabelledOnly, Method

__all__ = [
    "IMAGE_METHODS",
    "LabelledOnly",
    "contrastive_loss",
    "graph_distance",
    "isolation_forest",
    "local_outlier_factor",
    "random_walk",
    "rank_weights",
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
