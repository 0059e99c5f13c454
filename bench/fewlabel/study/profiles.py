"""One code path, three sizes. A profile lists what it changes in the settings' defaults, which are `laptop`'s."""

from dataclasses import dataclass, field, replace
from typing import Any

from fewlabel.data.catalogue import SOURCES
from fewlabel.data.scenarios import RETUNED

Changes = dict[str, Any]
SMALL_ENCODER = "intfloat/e5-small-v2"

# Each piece of work's data set and sizes.
BENCHMARKS: dict[str, tuple[str, Changes]] = {
    "encode": (
        "ag_news",
        {"encoder": "intfloat/e5-base-v2", "backend": "onnx-int8", "texts": 300, "labels_per_class": 30},
    ),
    "cached_layers": ("sst2", {"encoder": SMALL_ENCODER, "max_tokens": 192, "texts": 64, "passes": 10}),
    "image_sweep": ("mnist", {"lr": 0.03, "a": 0.3, "steps_per_epoch": 16}),
    "nearest_labelled": ("synthetic", {"unlabelled": 50_000, "labelled": 3000, "pixels": 3072}),
    "pool_10x": ("synthetic", {"texts": 2000, "iterations": 5}),
    "predict_10x": (
        "sst2",
        {"encoder": SMALL_ENCODER, "backend": "onnx-int8", "max_tokens": 192, "texts": 800, "repeats": 2},
    ),
}
_TOKEN = {"repeats": 1, "own_processes": False}
_TOKEN_TEXTS = _TOKEN | {"encoder": SMALL_ENCODER, "backend": "torch", "max_tokens": 16}
TOKEN_BENCHMARKS: dict[str, tuple[str, Changes]] = {
    "encode": ("rotten_tomatoes", _TOKEN_TEXTS | {"texts": 12, "labels_per_class": 2}),
    "cached_layers": ("rotten_tomatoes", _TOKEN_TEXTS | {"texts": 8, "passes": 2}),
    "image_sweep": (
        "mnist_mini",
        _TOKEN
        | {"width": 0.2, "validation_images": 500, "steps_per_epoch": 1, "labelled_batch": 5, "unlabelled_batch": 5},
    ),
    "nearest_labelled": ("synthetic", _TOKEN | {"unlabelled": 2000, "labelled": 300, "pixels": 784}),
    "pool_10x": ("synthetic", _TOKEN | {"texts": 100, "iterations": 1, "teacher_steps": 10}),
    "predict_10x": ("rotten_tomatoes", _TOKEN_TEXTS | {"texts": 2}),
}


@dataclass(frozen=True)
class ImagePlan:
    """How one image set is run."""

    seeds: int
    tuning_seeds: int
    shared: Changes  # by both methods and all scenarios
    rates: tuple[tuple[str, float], ...]  # the optimisers and learning rates that are tried on the validation split
    a: dict[str, tuple[float, float]]  # by method: for every scenario, and as tuned again for a dirty pool
    beta: tuple[float, float] = (1, 1)  # for pixels, and for VAE codes
    by_method: dict[str, Changes] = field(default_factory=dict)
    one_baseline: bool = True  # Pseudo-Label's `exclude` serves both methods; or else each has one at its own budget

    def settings(self, algorithm: str, scenario: str) -> Changes:
        """What a run of this method and scenario changes in the defaults."""
        if scenario == "exclude" and self.one_baseline:
            algorithm = "pseudo_label"
        (usual_a, retuned_a), (pixel_beta, code_beta) = self.a[algorithm], self.beta
        chosen = {"algorithm": algorithm, "scenario": scenario, "a": usual_a}
        chosen["beta"] = code_beta if scenario == "with_weights_vae" else pixel_beta
        if scenario == RETUNED:
            chosen |= {"scenario": "include_dirty", "a": retuned_a}
        return self.shared | self.by_method.get(algorithm, {}) | chosen


@dataclass(frozen=True)
class Profile:
    text_sets: tuple[str, ...]
    text_seeds: int
    curve_seeds: int  # for CEST's Figure 5 and the flipped labels of its Figure 4, which need many runs a seed
    tuning_seeds: int
    text: Changes  # the texts, and the encoder that reads them
    label_counts: tuple[int, ...]  # CEST's Figure 5
    other_encoders: tuple[str, ...]  # compared with the profile's own on the pool's hidden labels
    top_layers: Changes  # the budget of the comparison between a frozen encoder and trained top layers
    images: dict[str, ImagePlan]
    sweep_set: str  # the set of paper 2's Figure 5,
    sweep_seeds: int
    sweep_a: tuple[float, ...] = (1, 10, 50)
    confound_set: str = "mnist"
    confound_seeds: int = 5
    a_grid: dict[str, tuple[float, ...]] = field(
        default_factory=lambda: {"pseudo_label": (0.3, 1, 3), "mean_teacher": (1, 10, 50)}
    )
    beta_grid: tuple[float, ...] = (1, 3, 10)
    novel_sets: tuple[str, ...] = ("dbpedia_14", "ag_news", "ag_news_with_dbpedia")  # for novel texts in the pool
    known_pool: int = 300
    many_classes: tuple[str, ...] = ("banking77",)
    map_seeds: int = 20  # the harm map in the plane
    map_cells: int = 5  # on each side of a quarter of it
    map_shares: tuple[float, ...] = (0.1, 0.25, 0.5, 0.75)
    widths: tuple[float, ...] = (0.125, 0.25, 0.5, 1)  # of the network, for the question of capacity
    open_seeds: int = 5  # for that, and for the other detectors
    spaces: tuple[str, ...] = ("pixels", "vae", "edges", "pretrained")  # that the detectors measure in
    small_encoder: str = SMALL_ENCODER  # for the comparison with SetFit,
    setfit_cases: tuple[tuple[str, int], ...] = ()  # on these sets, with so many labels per class
    benchmarks: dict[str, tuple[str, Changes]] = field(default_factory=lambda: BENCHMARKS)
    last_layer: Changes = field(default_factory=dict)  # laid over `text` in paper 1's runs, to train the encoder
    frozen_text: Changes | None = None  # in place of `text` for a frozen encoder, if that is not one
    all_label_seeds: int | None = None  # the most for the run with every label, which is long and varies little
    frozen_seeds: int = 10
    pool_seeds: int = 5  # for the classifier's hard pools, and the frozen encoder at other numbers of labels
    noisy_teacher: Changes = field(default_factory=dict)  # Mean Teacher's budget when it has input noise and dropout
    noisy_seeds: int = 5

    def image_plan(self, dataset: str) -> ImagePlan:
        """A reader's own set borrows the plan of a set like it, with 10 labels a class and a tenth for validation."""
        source = SOURCES[dataset]
        if not source.own:
            return self.images[dataset]
        alike = [plan for name, plan in self.images.items() if SOURCES[name].colour == source.colour]
        plan = (alike or list(self.images.values()))[0]
        sizes = {"labels": 10 * source.known, "validation_images": max(source.size // 10, source.classes, 10)}
        return replace(plan, shared=plan.shared | sizes)

    def text_settings(self, frozen: bool) -> Changes:
        """What a text run changes in the defaults: with a frozen sentence encoder, or with the paper's model."""
        if frozen:
            return self.text if self.frozen_text is None else self.frozen_text
        return self.text | self.last_layer


PAPER_SETS = ("ag_news", "dbpedia_14", "imdb", "amazon_electronics", "sst2")
RATES_A = (("sgd", 0.03), ("sgd", 0.1), ("adam", 1e-3))
RATES_B = (("rmsprop", 1e-4), ("rmsprop", 1e-3), ("adam", 1e-3), ("adam", 3e-3))
# BERT with its last layer trained. The rest are the defaults; `cest_defaults` compares these with their neighbours.
LAST_LAYER = {
    **{"encoder": "google-bert/bert-base-uncased", "trainable_layers": 1, "pooling": "cls", "max_tokens": 128},
    **{
        "encoder_lr": 2e-4,
        "student_encoder_share": 0.2,
        "encoder_dropout": 0.3,
        "teacher_steps": 50,
        "teacher_epochs": 6,
    },
    **{"iterations": 5, "scored": 800, "passes": 4, "rounds": 5, "steps_per_round": 18, "unlabelled_ratio": 2},
}
TOP_LAYERS = {
    **{"warmup_steps": 100, "teacher_steps": 8, "teacher_epochs": 0, "teacher_lr": 0.03, "encoder_lr": 3e-5},
    **{"iterations": 2, "scored": 384, "selected_share": 0.75, "passes": 3, "student_epochs": 1},
}

SMOKE = Profile(
    text_sets=("imdb_mini", "rotten_tomatoes"),
    text_seeds=2,
    curve_seeds=2,
    tuning_seeds=1,
    text={
        **{"encoder": SMALL_ENCODER, "backend": "torch", "max_tokens": 32, "pool_size": 200, "test_size": 100},
        **{"teacher_steps": 40, "iterations": 3, "passes": 4, "steps_per_round": 8},
    },
    frozen_seeds=2,
    pool_seeds=2,
    label_counts=(3, 10, 30),
    other_encoders=(),
    top_layers=TOP_LAYERS | {"warmup_steps": 40, "teacher_steps": 2, "iterations": 1, "scored": 32, "passes": 2},
    images={
        "mnist_mini": ImagePlan(
            seeds=5,
            tuning_seeds=1,
            shared={
                **{"width": 0.25, "validation_images": 500, "vae_steps": 150, "optimizer": "adam", "lr": 5e-3},
                **{"epochs": 6, "steps_per_epoch": 8, "ramp_start": 2, "ramp_end": 4, "eta": 0.8},
            },
            rates=(("adam", 1e-3), ("adam", 5e-3)),
            a={"pseudo_label": (1, 1), "mean_teacher": (1, 1)},
        )
    },
    sweep_set="mnist_mini",
    sweep_seeds=2,
    sweep_a=(1, 10),
    confound_set="mnist_mini",
    a_grid={"pseudo_label": (0.3, 1), "mean_teacher": (1, 10)},
    beta_grid=(1, 3),
    novel_sets=("rotten_tomatoes_with_imdb",),
    known_pool=60,
    many_classes=(),
    map_seeds=2,
    map_cells=2,
    map_shares=(0.5, 0.75),
    widths=(0.125, 0.25),
    open_seeds=2,
    spaces=("vae", "edges"),
    benchmarks=TOKEN_BENCHMARKS,
)

# Mean Teacher by the authors' recipe. Its average needs a longer run than Pseudo-Label's.
_TEACHER: Changes = {"scored_network": "student", "eta": 0.99, "ramp_end": 8}
_TEACHER_A = _TEACHER | {"steps_per_epoch": 32, "optimizer": "sgd", "lr": 0.1, "gamma": 1, "standardise": False}
_TEACHER_B = _TEACHER | {"steps_per_epoch": 40, "width": 0.25}

# The optimisers, a and beta below are the winners of `novel_tuning`, which a test holds them to.
LAPTOP = Profile(
    text_sets=PAPER_SETS,
    text_seeds=5,
    curve_seeds=3,
    tuning_seeds=2,
    text={},
    last_layer=LAST_LAYER,
    all_label_seeds=1,
    label_counts=(3, 10, 30),
    other_encoders=(),
    top_layers=TOP_LAYERS,
    images={
        "mnist": ImagePlan(
            seeds=30,
            tuning_seeds=5,
            shared={"labels": 50, "width": 0.4, "optimizer": "sgd", "lr": 0.1},
            rates=RATES_A,
            a={"pseudo_label": (0.3, 0.3), "mean_teacher": (1, 4)},
            beta=(3, 3),
            by_method={"mean_teacher": _TEACHER_A | {"labelled_batch": 25, "unlabelled_batch": 75}},
            one_baseline=False,
        ),
        "fashion_mnist": ImagePlan(
            seeds=30,
            tuning_seeds=5,
            shared={"labels": 100, "width": 0.4, "optimizer": "sgd", "lr": 0.1},
            rates=RATES_A,
            a={"pseudo_label": (0.3, 0.3), "mean_teacher": (1, 1)},
            beta=(1, 3),
            by_method={"mean_teacher": _TEACHER_A},
            one_baseline=False,
        ),
        "cifar10": ImagePlan(
            seeds=10,
            tuning_seeds=2,
            shared={"labels": 3000, "width": 0.5, "optimizer": "adam", "lr": 3e-3, "vae_steps": 800},
            rates=RATES_B,
            a={"pseudo_label": (0.3, 0.3), "mean_teacher": (1, 4)},
            beta=(3, 3),
            by_method={"mean_teacher": _TEACHER_B},
            one_baseline=False,
        ),
    },
    sweep_set="cifar10",
    sweep_seeds=3,
    confound_seeds=10,
    noisy_seeds=10,
    noisy_teacher={"a": 4},
    a_grid={"pseudo_label": (0.3, 1, 3), "mean_teacher": (1, 4, 20)},
    setfit_cases=(*((name, 10) for name in PAPER_SETS), ("banking77", 5), ("sst2", 30)),
)

_AUTHORS: Changes = {"epochs": 50, "steps_per_epoch": 0, "pool_images": 0, "vae_steps": 25_000}
_AUTHORS |= {"ramp_start": 2, "ramp_end": 30, "scored_network": "student"}
PAPER = Profile(
    text_sets=PAPER_SETS,
    text_seeds=3,
    curve_seeds=3,
    tuning_seeds=1,
    text={
        **{"encoder": "google-bert/bert-base-uncased", "backend": "torch", "trainable_layers": "all"},
        **{"pooling": "cls", "centre": False, "max_tokens": 256, "mlm_steps": 10_000},
        **{"pool_size": 0, "test_size": 0, "validation_per_class": 30},
        **{"encoder_dropout": 0.3, "input_dropout": 0.5, "hidden_dropout": 0.5},
        **{"head_optimizer": "adamw", "encoder_lr": 1e-5, "teacher_lr": 1e-3, "student_lr": 1e-5},
        **{"teacher_steps": 500, "teacher_epochs": 3, "check_every": 63, "student_epochs": 3, "labelled_weight": 0},
        **{"iterations": 30, "scored": 8000, "selected_share": 0.25, "passes": 30},
        **{"tau": 10, "k": 2, "margin": 1, "lam": 0.75, "batch_size": 32},
        **{"augmentation": "back_translation", "rounds": 50, "steps_per_round": 200, "unlabelled_ratio": 7},
        **{"annealing": "linear", "temperature": 0.4},
    },
    frozen_text={"pool_size": 0, "test_size": 0},
    frozen_seeds=3,
    pool_seeds=3,
    label_counts=(5, 10, 20, 30, 50, 100),
    other_encoders=(),
    top_layers={"mlm_steps": 0},
    images={
        "mnist": ImagePlan(
            seeds=50,
            tuning_seeds=3,
            shared=_AUTHORS | {"labels": 50, "optimizer": "sgd", "lr": 0.1, "gamma": 0.99},
            rates=RATES_A,
            a={"pseudo_label": (1, 1), "mean_teacher": (1, 1)},
            by_method={
                "mean_teacher": {"labelled_batch": 25, "unlabelled_batch": 75, "gamma": 1, "eta": 0.999, "ramp_end": 50}
            },
        ),
        "fashion_mnist": ImagePlan(
            seeds=50,
            tuning_seeds=3,
            shared=_AUTHORS | {"labels": 100, "optimizer": "sgd", "lr": 0.1, "gamma": 1},
            rates=RATES_A,
            a={"pseudo_label": (1, 1), "mean_teacher": (1, 1)},
            by_method={"mean_teacher": {"eta": 0.99, "ramp_end": 10}},
        ),
        "cifar10": ImagePlan(
            seeds=20,
            tuning_seeds=3,
            shared=_AUTHORS | {"labels": 3000, "optimizer": "rmsprop", "lr": 1e-4, "gamma": 0.99},
            rates=RATES_B,
            a={"pseudo_label": (1, 1), "mean_teacher": (50, 50)},
            by_method={
                "pseudo_label": {"ramp_start": 10, "ramp_end": 40},
                "mean_teacher": {"eta": 0.999, "ramp_end": 10},
            },
        ),
    },
    sweep_set="cifar10",
    sweep_seeds=20,
    confound_seeds=50,
    noisy_seeds=50,
    widths=(0.125, 0.25, 0.5, 1, 2, 4),
    open_seeds=50,
    known_pool=10_000,
)

PROFILES = {"smoke": SMOKE, "laptop": LAPTOP, "paper": PAPER}
