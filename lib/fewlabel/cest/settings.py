"""The settings of the self-training loop, part by part, and the ones that make it each method of the paper."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fewlabel.settings import Amount, Count, Dropped, Neutral, Positive, Share, Tree, When, settings_part


@settings_part
class Network:
    """The head, which turns a text's vector into the features h, and h into logits."""

    hidden: Positive = 128  # the width of h
    input_dropout: Dropped = 0.3  # on the vector that the head reads
    hidden_dropout: Dropped = 0.1  # on h


@settings_part
class Optimiser:
    batch_size: Annotated[int, Field(ge=2)] = 32  # also the number of nodes in a graph
    head_optimizer: Literal["sgd", "adamw"] = "sgd"
    weight_decay: Annotated[Amount | None, When(head_optimizer="sgd")] = 1.5  # it is divided by the number of classes
    teacher_lr: Amount = 0.03  # the head's learning rate, for the first teacher and for UDA
    encoder_lr: Amount | None = 1e-5  # that of the trainable layers
    falling_rate: Annotated[bool, Neutral(True)] = True  # each teacher's and student's rates fall linearly to 0
    step_per_pass: Annotated[bool | None, Neutral(False)] = False  # one step for a whole pass, and not for each batch


@settings_part
class Teacher:
    """How long the first teacher trains."""

    warmup_steps: Count = 0  # the head alone, before trainable layers join in
    teacher_steps: Positive = 100  # it trains for this many steps,
    teacher_epochs: Count = 10  # or for this many epochs if that is longer


@settings_part
class Draw:
    """Step 3: how S is drawn from the scored texts."""

    sampling: Literal["bald", "bald_by_class", "uniform", "threshold"] = "bald"
    threshold: Annotated[Share | None, When(sampling="threshold")] = 0.9  # the least probability of a pseudo-label in S
    by_class: Annotated[bool, Neutral(False)] = False  # whatever the sampling, S gets equally many texts of each class
    repeats_small_class: Annotated[bool, Neutral(True)] = True  # to fill its share; or else it gives fewer
    replacement: Annotated[bool, Neutral(False)] = False  # a text may be drawn into one S more than once


@settings_part
class Selecting:
    """Steps 1 to 3: pseudo-labels, their certainty, and the set S."""

    scored: Positive = 2000  # unlabelled texts pseudo-labelled in an iteration
    selected_share: Annotated[float, Field(ge=0.001, le=1)] = 0.5  # the share of those that is drawn into S
    shrinks: Annotated[bool, Neutral(True)] = True  # S is smaller when the pool has fewer than `scored` texts left
    texts_return: Annotated[bool, Neutral(True)] = True  # a text of an earlier S may be scored again
    draw: Draw | None = Draw()  # None where a reader's own sampler takes its place
    passes: Annotated[  # T of eq. 4
        Annotated[int, Field(ge=2)] | None,
        When(sampling=("bald", "bald_by_class"), graph="reliable", variance_weights=True),
    ] = 10
    variance_weights: bool = False  # UST's
    # The variances of eq. 11 are taken to be 0.
    equal_reliability: Annotated[bool | None, When(graph="reliable"), Neutral(False)] = False
    label_noise: Share = 0.0  # for Figure 4: the share of pseudo-labels flipped on purpose


@settings_part
class Phce:
    """The robust loss, in place of cross-entropy."""

    robust_loss: bool = True
    tau: Annotated[float, Field(ge=1)] = 10.0  # eq. 16
    phce_trains: Annotated[bool, Neutral(True)] = True  # or else it only scores the students' checkpoints


@settings_part
class Contrast:
    """The contrastive term R."""

    graph: Literal["reliable", "full", "none"] = "reliable"
    k: Annotated[Positive | None, When(graph="reliable")] = 2  # edges of each sign that a node keeps
    margin: Amount = 1.0  # m of eq. 13
    lam: Amount = 0.75  # lambda, the weight of R


@settings_part
class Student:
    """Step 4."""

    iterations: Count = 10  # 0 stops at the first teacher
    student_epochs: Positive = 1  # passes over S in an iteration
    student_lr: Amount = 0.015  # for the head
    student_encoder_share: Annotated[Amount | None, Neutral(1.0)] = 1.0  # the layers' rate, as a share of encoder_lr
    labelled_weight: Amount = 0.5  # of the labelled texts in the student's loss; 0 in the paper
    phce: Annotated[Phce | None, When(robust_loss=True)] = Phce()
    contrast: Annotated[Contrast | None, When(graph=("reliable", "full"))] = Contrast()


@settings_part
class Checks:
    """The checkpoints within one teacher's or student's training."""

    check_every: Positive = 20  # steps between them
    first_check: Annotated[Count, Neutral(0)] = 0  # the first teacher has none before this step
    patience: Annotated[Count, Neutral(0)] = 0  # above 0, training stops after so many with no gain


@settings_part
class Contest:
    """The choice among the iterations."""

    iteration_patience: Annotated[Count, Neutral(0)] = 0  # above 0, the run stops after so many with no gain
    teacher_competes: Annotated[bool, Neutral(True)] = True  # with its students, to be the model that is kept


@settings_part
class Stopping:
    """It acts only where there are validation labels."""

    chosen_by: Annotated[Literal["accuracy", "loss"], Neutral("accuracy")] = "accuracy"  # what makes a checkpoint best
    checks: Checks | None = Checks()
    contest: Annotated[Contest | None, When("iterations")] = Contest()


class Settings(Tree):
    """The defaults are CEST by its equations, on a frozen encoder. `docs/cest.md` says how they were chosen."""

    network: Network
    optimiser: Optimiser
    teacher: Teacher
    selection: Annotated[Selecting | None, When("iterations")]
    student: Annotated[Student | None, When("iterations")]
    stopping: Stopping | None


_PLAIN = {"robust_loss": False, "graph": "none"}

METHODS: dict[str, dict[str, Any]] = {
    "supervised": {"iterations": 0},
    "self_training": {**_PLAIN, "sampling": "uniform"},
    "self_training_by_class": {**_PLAIN, "sampling": "uniform", "by_class": True},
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
