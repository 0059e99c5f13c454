"""What describes a run of paper 1: its parts, the methods, and the settings that make up its key."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fewlabel.cest.pretraining import Pretraining
from fewlabel.cest.settings import METHODS, Settings
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.settings import Count, Dropped, Flat, Share, Tree, When, settings_part
from fewlabel.uda.training import UdaSettings

NO_POOL = {"iterations": 0, "mlm_steps": 0, "mlm_epochs": 0}  # a baseline learns nothing from unlabelled texts
REGRESSION = {"classifier": "logistic_regression", "recipe": "equations", "validation_per_class": 0, "centre": True}
ALL_METHODS: dict[str, dict[str, Any]] = METHODS | {
    "full": NO_POOL | {"all_labels": True},
    "supervised": NO_POOL,
    "logistic_regression": NO_POOL | REGRESSION,
    "pretrained": {"iterations": 0},  # the first teacher of the methods that use the pool
    "equal_shares": {"iterations": 0, "equal_shares": True},
    "uda": {"iterations": 0, "classifier": "uda"},
}


@settings_part
class TextSettings:
    """The texts and labels, and the model at its first step."""

    pool_size: Count = 2000  # a fixed sample of the training texts; 0 takes all
    test_size: Count = 1000
    all_labels: bool = False  # the whole pool is labelled
    labels_per_class: Annotated[Count | None, When(all_labels=False)] = 30
    validation_per_class: Count = 0  # further labels, which choose checkpoints
    # A tuning run reads no test text. It is scored on the pool's hidden labels, or on other training texts.
    scored_on: Literal["test", "pool", "held_out"] = "test"
    centre: bool = True
    encoder_dropout: Dropped | None = 0.1  # in the trainable layers


@settings_part
class Method:
    """What is trained, and what is noted of it."""

    recipe: Literal["equations", "released"] = "equations"  # see `study/recipes.py`
    classifier: Literal["head", "logistic_regression", "uda"] = "head"
    logistic_c: Annotated[Annotated[float, Field(ge=1e-6)] | None, When(classifier="logistic_regression")] = 10.0
    equal_shares: bool = False  # a control: the guesses on the pool get equal class shares
    # Scoring only at the end saves time, and changes no score.
    scored_each_iteration: Annotated[bool | None, When("iterations", classifier="uda")] = True
    tsne: bool = False  # keep a t-SNE map of the scored texts' h


@settings_part
class Altering:
    """How UDA's altered copy of a text is made."""

    augmentation: Literal["tfidf", "back_translation"] = "tfidf"
    replaced_share: Annotated[Share | None, When(augmentation="tfidf")] = 0.2  # of a text's words
    # An instruction-tuned model that knows English and German.
    translator: Annotated[str | None, When(augmentation="back_translation")] = "google/flan-t5-base"
    samples_both: Annotated[bool | None, When(augmentation="back_translation")] = False  # translations


@settings_part
class Own:
    """The hash of each function that a reader has brought. Their parameters are no settings of ours."""

    own_sampler: str = ""
    own_loss: str = ""
    own_train: str = ""
    own_view: str = ""


class TextSpec(Tree):
    setup: TextSettings
    encoder: EncoderSettings
    pretraining: Annotated[Pretraining | None, When("mlm_steps", "mlm_epochs")]
    method: Method
    loop: Annotated[Settings, When(classifier=("head", "uda"))]
    uda: Annotated[UdaSettings | None, When(classifier="uda")]
    altering: Annotated[Altering | None, When(classifier="uda")]
    own: Own | None

    def __init__(self, has: Any = None, /, **given: Any) -> None:
        super().__init__(has, **given)
        if self.own and self.own.own_train and self.loop:  # a reader's loop is handed all of the loop's settings
            self.read.update(self.loop.values)

    @staticmethod
    def has(flat: Flat) -> dict[str, bool]:
        found = {"own": any(flat[name] for name in vars(Own())), "stopping": bool(flat["validation_per_class"])}
        if not flat["trainable_layers"] or flat["classifier"] == "logistic_regression":
            found |= {"encoder_lr": False, "student_encoder_share": False, "encoder_dropout": False}
        if flat["own_train"]:
            found |= {"uda": False}
        elif flat["classifier"] == "uda":
            found |= {"teacher": False, "checks": False, "step_per_pass": False, "even_batches": False}
        if flat["own_sampler"]:
            found |= {"draw": False, "passes": True}
        if flat["own_loss"]:
            found |= {"phce": False}
        if flat["own_view"]:
            found |= {"altering": False}
        return found
