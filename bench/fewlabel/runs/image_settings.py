"""What describes a run of paper 2: its images, its network, its method and its weights."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from fewlabel.interface.flat import Settings
from fewlabel.settings import Amount, Count, Dropped, Flat, Positive, Share, Tree, When, settings_part

Algorithm = Literal[
    "pseudo_label", "mean_teacher", "fixmatch", "openmatch", "pi_model", "vat", "flexmatch", "freematch", "softmatch"
]
THE_PAPERS = ("pseudo_label", "mean_teacher")
START_AS_FIXMATCH = ("pi_model", "vat", "flexmatch", "freematch", "softmatch")  # in a profile
Scenario = Literal["exclude", "include_pure", "include_dirty", "with_weights_raw", "with_weights_vae"]
Detector = Literal["nearest", "isolation_forest", "local_outlier_factor", "graph_distance", "random_walk"]
SCENARIOS: tuple[str, ...] = get_args(Scenario)
OTHER_WEIGHTS = "with_weights_other"  # not in the paper: a dirty pool, weighted by one of `novel.detectors`


@settings_part
class Images:
    labels: Annotated[int, Field(ge=2)] = 50  # in all, equally many of each known class
    pool_images: Count = 10_000  # of known classes; a dirty pool adds as many novel ones. 0: all there are
    mixed_pool: bool | None = False  # a dirty pool is only as large as the pure one,
    novel_share: Annotated[Share | None, When(mixed_pool=True)] = 0.5  # and this share of it is novel
    validation_images: Annotated[int, Field(ge=10)] = 5000  # held out from all ten classes
    known: str = ""  # the known classes by name or number, such as "0,2,4". By default they are the set's first ones
    imbalance: Annotated[float, Field(ge=1)] = 1.0  # every other class is so many times rarer, except among the labels
    sample_images: Count = 0  # above 0, the set is cut to so many training images, and half as many test images
    backbone: str = (
        ""  # a vision model on the Hub or in a folder. It is frozen, and a linear layer learns on its vectors
    )


@settings_part
class ImageSettings:
    algorithm: Algorithm = "pseudo_label"
    scenario: Literal[Scenario, "with_weights_other"] = "exclude"
    scored_on: Literal["test", "validation"] = "test"  # a tuning run never sees the test images
    scored_each_epoch: bool = False  # for the history; the last epoch's score still stands
    width: Annotated[Annotated[float, Field(ge=0.01, le=16)] | None, When(backbone="")] = (
        1.0  # of the network; 1 is the paper's
    )
    standardise: Annotated[bool | None, When(backbone="")] = (
        True  # by the labelled images; or else pixels run from 0 to 1
    )
    input_noise: Amount = 0.0  # its standard deviation, in the units that the network reads
    dropout: Dropped = 0.0
    # Which of Mean Teacher's two networks is scored.
    scored_network: Annotated[Literal["teacher", "student"] | None, When(algorithm="mean_teacher")] = "teacher"
    equal_steps: bool = False  # with steps_per_epoch = 0: every scenario's epoch is as long as a pure pool's

    @property
    def is_dirty(self) -> bool:
        return self.scenario not in ("exclude", "include_pure")


@settings_part
class ByDistance:
    """The paper's weights."""

    beta: Amount = 1.0  # eq. 4
    divide_by_max: bool = True
    constant_weight: bool = False  # a control: every image gets the mean of the weights
    vae_steps: Annotated[Positive | None, When(scenario="with_weights_vae")] = 3000


@settings_part
class ByDetector:
    beta: Amount = 1.0
    detector: Detector = "nearest"
    space: Literal["vae", "pixels", "edges", "pretrained", "backbone"] = "vae"
    vae_steps: Annotated[Positive | None, When(space="vae")] = 3000
    pretrained: Annotated[str | None, When(space="pretrained")] = "microsoft/resnet-18"  # on the Hub, or a folder


@settings_part
class Own:
    """The hash of each function that a reader has brought. Their parameters are no settings of ours."""

    own_algorithm: str = ""
    own_unlabelled_loss: str = ""
    own_method: str = ""
    own_weighting: str = ""


class SplitSpec(Tree):
    """Of a run that trains nothing."""

    images: Images


class ImageSpec(SplitSpec):
    setup: ImageSettings
    loop: Settings
    by_distance: Annotated[ByDistance | None, When(scenario=SCENARIOS[-2:])]
    by_detector: Annotated[ByDetector | None, When(scenario=OTHER_WEIGHTS)]
    own: Own | None

    def __init__(self, has: Any = None, /, **given: Any) -> None:
        super().__init__(has, **{"ramp_start": 0, "ramp_end": 0} | given)  # a run with no ramp may be of any length

    @staticmethod
    def has(flat: Flat) -> dict[str, bool]:
        """A reader's own class or loop is handed every method's settings."""
        reads_all = bool(flat["own_algorithm"] or flat["own_method"])
        found = {name: name == flat["algorithm"] or reads_all for name in get_args(Algorithm)}
        found["own"] = any(flat[name] for name in vars(Own()))
        if flat["own_method"]:
            found["scored_network"] = False
        if flat["scenario"] in SCENARIOS[:2]:
            found |= {"mixed_pool": False, "novel_share": False}
        return found
