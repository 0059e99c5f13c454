"""The settings of the self-training loop, part by part, and the ones that make it each method of the paper."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fewlabel.settings import Amount, Count, Dropped, Positive, Share, Tree, When, settings_part


@settings_part
class Network:
    """The head, which turns a text's vector into the features h, and h into logits."""

    #: The width of h.
    hidden: Positive = 128
    #: The dropout on the vector that the head reads.
    input_dropout: Dropped = 0.3
    #: The dropout on h.
    hidden_dropout: Dropped = 0.1


@settings_part
class Optimiser:
    """How gradient steps are taken."""

    #: Texts in a batch, which is also the number of nodes in a graph.
    batch_size: Annotated[int, Field(ge=2)] = 32
    #: The optimiser of the head is "sgd" (with momentum) or "adamw".
    head_optimizer: Literal["sgd", "adamw"] = "sgd"
    #: The weight decay of SGD. It is divided by the number of classes.
    weight_decay: Annotated[Amount | None, When(head_optimizer="sgd")] = 1.5
    #: The head's learning rate, for the first teacher and for UDA.
    teacher_lr: Amount = 0.03
    #: The learning rate of the encoder's trainable layers.
    encoder_lr: Amount | None = 1e-5
    #: Whether each teacher's and student's learning rates fall in a straight line to 0.
    falling_rate: bool = True
    #: Whether the optimiser takes one step for a whole pass, in place of one for each batch.
    step_per_pass: bool | None = False
    #: Whether a pass is cut into batches of about one size. If not, it has full batches and a remainder.
    even_batches: bool | None = True


@settings_part
class Teacher:
    """How long the first teacher trains."""

    #: Steps in which the head trains alone, before the encoder joins in.
    warmup_steps: Count = 0
    #: The first teacher trains for this many steps, or for `teacher_epochs` if that is longer.
    teacher_steps: Positive = 100
    #: Passes over the labelled texts.
    teacher_epochs: Count = 10


@settings_part
class Draw:
    """Step 3: how S is drawn from the scored texts."""

    #: "bald" prefers texts that the teacher is certain of, and "bald_by_class" does so within each class.
    #: "uniform" draws at random, and "threshold" takes the confident texts.
    sampling: Literal["bald", "bald_by_class", "uniform", "threshold"] = "bald"
    #: The least probability of a pseudo-label in S.
    threshold: Annotated[Share | None, When(sampling="threshold")] = 0.9
    #: Whether S gets equally many texts of each class, whatever the sampling.
    by_class: bool = False
    #: Whether a small class is repeated to fill its share of S. If not, it gives fewer texts.
    repeats_small_class: bool = True
    #: Whether a text may be drawn into one S more than once.
    replacement: bool = False


@settings_part
class Selecting:
    """Steps 1 to 3: pseudo-labels, their certainty, and the set S."""

    #: How many unlabelled texts are pseudo-labelled in an iteration.
    scored: Positive = 2000
    #: The share of those that is drawn into S.
    selected_share: Annotated[float, Field(ge=0.001, le=1)] = 0.5
    #: Whether S is smaller when the pool has fewer than `scored` texts left.
    shrinks: bool = True
    #: Whether a text of an earlier S may be pseudo-labelled again.
    texts_return: bool = True
    #: Whether the `scored` texts are drawn from the whole pool. Those that may not return are then dropped.
    from_whole_pool: Annotated[bool | None, When(texts_return=False)] = False
    draw: Draw | None = Draw()  # None where a reader's own sampler takes its place
    #: T of eq. 4, the number of passes with dropout that measure the teacher's certainty.
    passes: Annotated[
        Annotated[int, Field(ge=2)] | None,
        When(sampling=("bald", "bald_by_class"), graph="reliable", variance_weights=True),
    ] = 10
    #: Whether a pseudo-label's loss is weighted by how little it varies over those passes, as in UST.
    variance_weights: bool = False
    #: Whether all nodes count as equally reliable, as if the variances of eq. 11 were 0.
    equal_reliability: Annotated[bool | None, When(graph="reliable")] = False
    #: The share of pseudo-labels that is made wrong on purpose, for Figure 4.
    label_noise: Share = 0.0


@settings_part
class Phce:
    """The robust loss, in place of cross-entropy."""

    #: Whether PHCE replaces cross-entropy.
    robust_loss: bool = True
    #: PHCE stops growing steeper where the label's probability is under 1 / tau (eq. 16).
    tau: Annotated[float, Field(ge=1)] = 10.0
    #: Whether PHCE trains the students. If not, it only scores their checkpoints.
    phce_trains: bool = True


@settings_part
class Contrast:
    """The contrastive term R."""

    #: R uses the "reliable" edges, the "full" graph of a batch, or "none".
    graph: Literal["reliable", "full", "none"] = "reliable"
    #: The edges of each sign that a node keeps.
    k: Annotated[Positive | None, When(graph="reliable")] = 2
    #: m of eq. 13, the distance to which texts of different classes are pushed apart.
    margin: Amount = 1.0
    #: lambda, the weight of R.
    lam: Amount = 0.75
    #: Whether the edges are chosen and averaged as in the authors' code, and not as in eq. 13.
    authors_graph: bool = False


@settings_part
class Student:
    """Step 4."""

    #: How many students are trained. 0 stops at the first teacher.
    iterations: Count = 10
    #: Passes over S in an iteration.
    student_epochs: Positive = 1
    #: The learning rate of a student's head.
    student_lr: Amount = 0.015
    #: The learning rate of a student's encoder, as a share of `encoder_lr`.
    student_encoder_share: Amount | None = 1.0
    #: The weight of the labelled texts in the student's loss. The paper has 0.
    labelled_weight: Amount = 0.5
    phce: Annotated[Phce | None, When(robust_loss=True)] = Phce()
    contrast: Annotated[Contrast | None, When(graph=("reliable", "full"))] = Contrast()


@settings_part
class Checks:
    """The checkpoints within one teacher's or student's training."""

    #: The steps from one checkpoint to the next.
    check_every: Positive = 20
    #: The first teacher has no checkpoint before this step.
    first_check: Count = 0
    #: If above 0, training stops after so many checkpoints with no gain.
    patience: Count = 0


@settings_part
class Contest:
    """The choice among the iterations."""

    #: If above 0, the run stops after so many iterations with no gain.
    iteration_patience: Count = 0
    #: Whether the first teacher may be kept, if it beats its students.
    teacher_competes: bool = True


@settings_part
class Stopping:
    """It acts only where there are validation labels."""

    #: The best checkpoint is chosen by its validation "accuracy" or its "loss".
    chosen_by: Literal["accuracy", "loss"] = "accuracy"
    #: If above 0, the validation loss is the mean over batches of so many texts, of which the last may be smaller.
    validation_batch: Count = 0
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
