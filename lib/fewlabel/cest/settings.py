"""The settings of the self-training loop, and the ones that make it each method of the paper."""

from dataclasses import dataclass
from typing import Any

from fewlabel.settings import Checked, choice, number, switch


@dataclass(frozen=True)
class Settings(Checked):
    """The defaults are CEST on a frozen encoder. `docs/cest.md` says how they were chosen."""

    hidden: int = number(128, 1)  # the width of h
    input_dropout: float = number(0.3, 0, 0.95)  # on the vector that the head reads
    hidden_dropout: float = number(0.1, 0, 0.95)  # on h
    batch_size: int = number(32, 2)  # also the number of nodes in a graph
    head_optimizer: str = choice("sgd", "adamw")
    weight_decay: float = number(1.5, 0)  # of the head under SGD, before it is divided by the number of classes
    encoder_lr: float = number(1e-5, 0)  # for trainable encoder layers

    warmup_steps: int = number(0, 0)  # the head alone, before trainable layers join in
    teacher_steps: int = number(100, 1)  # the first teacher trains for this many steps,
    teacher_epochs: int = number(10, 0)  # or for this many epochs if that is longer
    teacher_lr: float = number(0.03, 0)  # for the head
    check_every: int = number(20, 1)  # steps between checkpoints, where there are validation labels

    iterations: int = number(10, 0)  # 0 stops at the first teacher
    scored: int = number(2000, 1)  # unlabelled texts pseudo-labelled in an iteration
    selected_share: float = number(0.5, 0.001, 1)  # the share of those that is drawn into S
    passes: int = number(10, 2)  # T of eq. 4
    sampling: str = choice("bald", "bald_by_class", "uniform", "threshold")
    threshold: float = number(0.9, 0, 1)  # under that sampling, the least probability of a pseudo-label in S
    student_epochs: int = number(1, 1)  # passes over S in an iteration
    student_lr: float = number(0.015, 0)  # for the head
    student_encoder_share: float = number(1.0, 0)  # the student's rate for trainable layers, as a share of encoder_lr
    labelled_weight: float = number(0.5, 0)  # of the labelled texts in the student's loss; 0 in the paper

    robust_loss: bool = switch(True)  # PHCE in place of cross-entropy
    tau: float = number(10.0, 1)  # eq. 16
    variance_weights: bool = switch(False)  # UST's
    graph: str = choice("reliable", "full", "none")
    k: int = number(2, 1)  # edges of each sign that a node keeps
    margin: float = number(1.0, 0)  # m of eq. 13
    lam: float = number(0.75, 0)  # lambda, the weight of R

    label_noise: float = number(0.0, 0, 1)  # for Figure 4: the share of pseudo-labels flipped on purpose


# A run with no iterations reads none of these.
STUDENT_SETTINGS = [
    *("scored", "selected_share", "passes", "sampling", "threshold", "student_epochs", "student_lr"),
    *("labelled_weight", "robust_loss", "tau", "variance_weights", "graph", "k", "margin", "lam", "label_noise"),
    "student_encoder_share",
]

_PLAIN = {"robust_loss": False, "graph": "none"}

METHODS: dict[str, dict[str, Any]] = {
    "full": {"iterations": 0},  # given every label of the pool
    "supervised": {"iterations": 0},
    "self_training": {**_PLAIN, "sampling": "uniform"},
    "threshold": {**_PLAIN, "sampling": "threshold"},
    "ust": {**_PLAIN, "sampling": "bald_by_class", "variance_weights": True},
    "cest": {},
    "cest_by_class": {"sampling": "bald_by_class"},  # as in the authors' code
    # Table 3 takes one more part away in each row, and so ends at standard self-training.
    "no_robust_loss": {"robust_loss": False},
    "no_reliable_subgraph": {"robust_loss": False, "graph": "full"},
    "no_smoothness": _PLAIN,
    "no_sampling": {**_PLAIN, "sampling": "uniform"},
}
