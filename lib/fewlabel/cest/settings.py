"""The settings of the self-training loop, and the ones that make it each method of the paper."""

from dataclasses import dataclass
from typing import Any

from fewlabel.settings import Checked, choice, number, switch


@dataclass(frozen=True)
class Settings(Checked):
    """The defaults are CEST by its equations, on a frozen encoder. `docs/cest.md` says how they were chosen."""

    hidden: int = number(128, 1)  # the width of h
    input_dropout: float = number(0.3, 0, 0.95)  # on the vector that the head reads
    hidden_dropout: float = number(0.1, 0, 0.95)  # on h
    batch_size: int = number(32, 2)  # also the number of nodes in a graph
    head_optimizer: str = choice("sgd", "adamw")
    weight_decay: float = number(1.5, 0)  # of the head under SGD, before it is divided by the number of classes
    encoder_lr: float = number(1e-5, 0)  # for trainable encoder layers
    falling_rate: bool = switch(True)  # each teacher's and student's rates fall linearly to 0
    step_per_pass: bool = switch(False)  # one step for each whole pass over the texts, and not for each batch

    warmup_steps: int = number(0, 0)  # the head alone, before trainable layers join in
    teacher_steps: int = number(100, 1)  # the first teacher trains for this many steps,
    teacher_epochs: int = number(10, 0)  # or for this many epochs if that is longer
    teacher_lr: float = number(0.03, 0)  # for the head

    # These act only where there are validation labels.
    check_every: int = number(20, 1)  # steps between checkpoints
    first_check: int = number(0, 0)  # the first teacher has no checkpoint before this step
    chosen_by: str = choice("accuracy", "loss")  # what makes a checkpoint the best
    patience: int = number(0, 0)  # above 0, a teacher or student stops after so many checkpoints with no gain
    iteration_patience: int = number(0, 0)  # above 0, the run stops after so many iterations with no gain
    teacher_competes: bool = switch(True)  # with its students, to be the model that is kept

    iterations: int = number(10, 0)  # 0 stops at the first teacher
    scored: int = number(2000, 1)  # unlabelled texts pseudo-labelled in an iteration
    selected_share: float = number(0.5, 0.001, 1)  # the share of those that is drawn into S
    passes: int = number(10, 2)  # T of eq. 4
    sampling: str = choice("bald", "bald_by_class", "uniform", "threshold")
    threshold: float = number(0.9, 0, 1)  # under that sampling, the least probability of a pseudo-label in S
    by_class: bool = switch(False)  # whatever the sampling, S gets equally many texts of each pseudo-class
    replacement: bool = switch(False)  # a text may be drawn into one S more than once
    texts_return: bool = switch(True)  # a text of an earlier S may be scored again
    student_epochs: int = number(1, 1)  # passes over S in an iteration
    student_lr: float = number(0.015, 0)  # for the head
    student_encoder_share: float = number(1.0, 0)  # the student's rate for trainable layers, as a share of encoder_lr
    labelled_weight: float = number(0.5, 0)  # of the labelled texts in the student's loss; 0 in the paper

    robust_loss: bool = switch(True)  # PHCE in place of cross-entropy
    phce_trains: bool = switch(True)  # or else it only scores the students' checkpoints
    tau: float = number(10.0, 1)  # eq. 16
    variance_weights: bool = switch(False)  # UST's
    graph: str = choice("reliable", "full", "none")
    equal_reliability: bool = switch(False)  # the variances of eq. 11 are taken to be 0
    k: int = number(2, 1)  # edges of each sign that a node keeps
    margin: float = number(1.0, 0)  # m of eq. 13
    lam: float = number(0.75, 0)  # lambda, the weight of R

    label_noise: float = number(0.0, 0, 1)  # for Figure 4: the share of pseudo-labels flipped on purpose

    def idle(self) -> set[str]:
        """The settings that make no difference, given the others."""
        reads_variance = self.graph == "reliable" or self.variance_weights
        conditions = {
            "weight_decay": self.head_optimizer == "sgd",
            "passes": reads_variance or self.sampling.startswith("bald"),
            "threshold": self.sampling == "threshold",
            "by_class": self.sampling != "bald_by_class",
            **dict.fromkeys(("tau", "phce_trains"), self.robust_loss),
            **dict.fromkeys(("margin", "lam"), self.graph != "none"),
            **dict.fromkeys(("k", "equal_reliability"), self.graph == "reliable"),
        }
        return {name for name, is_read in conditions.items() if not is_read}


# A run with no iterations reads none of these.
STUDENT_SETTINGS = [
    *("scored", "selected_share", "passes", "sampling", "threshold", "by_class", "replacement", "texts_return"),
    *("student_epochs", "student_lr", "student_encoder_share", "labelled_weight", "label_noise"),
    *("robust_loss", "phce_trains", "tau", "variance_weights", "graph", "equal_reliability", "k", "margin", "lam"),
    *("iteration_patience", "teacher_competes"),
]

_PLAIN = {"robust_loss": False, "graph": "none"}

METHODS: dict[str, dict[str, Any]] = {
    "full": {"iterations": 0},  # given every label of the pool
    "supervised": {"iterations": 0},
    "self_training": {**_PLAIN, "sampling": "uniform"},
    "threshold": {**_PLAIN, "sampling": "threshold"},
    "ust": {**_PLAIN, "sampling": "bald_by_class", "by_class": False, "variance_weights": True},
    "cest": {},
    "cest_by_class": {"sampling": "bald_by_class", "by_class": False},  # as in the authors' code
    "cest_whole_pool": {"by_class": False},  # as in eq. 7
    # Table 3 takes one more part away in each row, and so ends at standard self-training.
    "no_robust_loss": {"robust_loss": False},
    "no_reliable_subgraph": {"robust_loss": False, "graph": "full"},
    "no_smoothness": _PLAIN,
    "no_sampling": {**_PLAIN, "sampling": "uniform"},
}
