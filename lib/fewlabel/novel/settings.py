"""The settings of the methods for images: those that they share, and a part for each."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fewlabel.errors import FewlabelError
from fewlabel.settings import Amount, Count, Neutral, Positive, Share, Tree, settings_part

FirstEpoch = Annotated[int, Field(ge=0, le=1), Neutral(0)]  # t in the first epoch. The authors count from 1


@settings_part
class Training:
    epochs: Positive = 25
    steps_per_epoch: Count = 16  # 0: one pass over the unlabelled data, as the authors have it
    labelled_batch: Positive = 50
    unlabelled_batch: Positive = 50
    optimizer: Literal["sgd", "rmsprop", "adam"] = "sgd"
    lr: Amount = 0.1
    gamma: Share = 0.95  # the rate in epoch t is lr * gamma ** t
    a: Amount = 1.0  # the full weight of the unlabelled loss
    caution: Annotated[Amount, Neutral(0.0)] = 0.0  # above 0, that weight is low until the labels are learnt


@settings_part
class PseudoLabelSettings:
    first_epoch: FirstEpoch = 0
    ramp_start: Count = 4  # T1
    ramp_end: Count = 15  # T2


@settings_part
class MeanTeacherSettings:
    first_epoch: FirstEpoch = 0
    ramp_end: Count = 15  # T
    eta: Share = 0.95  # the decay of the average
    own_start: Annotated[bool, Neutral(False)] = False  # the teacher has first weights of its own, as the authors' has
    mean_over_classes: Annotated[bool, Neutral(False)] = False  # as theirs too, in place of eq. 6's half of the sum


@settings_part
class FixMatchSettings:
    confidence: Share = 0.95  # the threshold


@settings_part
class OpenMatchSettings(FixMatchSettings):
    first_epoch: FirstEpoch = 0
    ramp_start: Count = 4  # where it starts to use pseudo-labels


@settings_part
class PiModelSettings:
    ramp_end: Count = 15


@settings_part
class VatSettings:
    radius: Annotated[Amount, Neutral(0.3)] = 0.3  # of the perturbation, as a share of the inputs' standard deviation


@settings_part
class SoftMatchSettings:
    eta: Share = 0.95  # the decay of the moving averages


@settings_part
class FreeMatchSettings(SoftMatchSettings):
    fairness: Annotated[Amount, Neutral(0.01)] = 0.01  # the weight of its second term


class Settings(Tree):
    """The defaults are a short run by the paper's equations. Each method reads `training` and its own part."""

    training: Training
    pseudo_label: PseudoLabelSettings
    mean_teacher: MeanTeacherSettings
    fixmatch: FixMatchSettings
    openmatch: OpenMatchSettings
    pi_model: PiModelSettings
    vat: VatSettings
    flexmatch: FixMatchSettings
    freematch: FreeMatchSettings
    softmatch: SoftMatchSettings

    def __init__(self, has: Any = None, /, **given: Any) -> None:
        super().__init__(has, **given)
        if not self.ramp_start <= self.ramp_end <= self.epochs:
            raise FewlabelError(
                "The ramp must fit in the run: ramp_start <= ramp_end <= epochs; "
                f"got {self.ramp_start}, {self.ramp_end} and {self.epochs}."
            )
