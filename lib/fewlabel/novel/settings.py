"""The settings that the methods for images share."""

from dataclasses import dataclass

from fewlabel.errors import FewlabelError
from fewlabel.settings import Checked, choice, number, switch


@dataclass(frozen=True)
class Settings(Checked):
    """The defaults are a short run by the paper's equations."""

    epochs: int = number(25, 1)
    steps_per_epoch: int = number(16, 0)  # 0: one pass over the unlabelled data, as the authors have it
    first_epoch: int = number(0, 0, 1)  # the ramps' t in the first epoch. The authors count from 1
    labelled_batch: int = number(50, 1)
    unlabelled_batch: int = number(50, 1)
    optimizer: str = choice("sgd", "rmsprop", "adam")
    lr: float = number(0.1, 0)
    gamma: float = number(0.95, 0, 1)  # the rate in epoch t is lr * gamma ** t
    a: float = number(1.0, 0)  # the full weight of the unlabelled loss
    ramp_start: int = number(4, 0)  # Pseudo-Label's T1, and where OpenMatch starts to use pseudo-labels
    ramp_end: int = number(15, 0)  # Pseudo-Label's T2, and Mean Teacher's T
    eta: float = number(0.95, 0, 1)  # the decay of Mean Teacher's average
    own_start: bool = switch(False)  # its teacher starts from random weights of its own, as in the authors' code
    mean_over_classes: bool = switch(False)  # as there too, in place of eq. 6's half of the sum over the classes
    confidence: float = number(0.95, 0, 1)  # FixMatch's threshold

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.ramp_start <= self.ramp_end <= self.epochs:
            raise FewlabelError(
                "The ramp must fit in the run: ramp_start <= ramp_end <= epochs; "
                f"got {self.ramp_start}, {self.ramp_end} and {self.epochs}."
            )
