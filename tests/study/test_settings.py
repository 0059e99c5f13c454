"""A setting reaches the run's record, or the call is refused."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fewlabel import FewlabelError
from fewlabel.cest.settings import Settings
from fewlabel.methods import IMAGE_METHODS
from fewlabel.report.sweeps import told_apart
from fewlabel.study.own import ImageMethod, TextMethod, Weighting
from fewlabel.study.profile import OURS
from fewlabel.study.study import SETTING_NAMES, Study

# Another valid value of every setting. A new setting fails the first test until it has one here.
OTHER = {
    **dict.fromkeys("hidden batch_size teacher_steps teacher_epochs warmup_steps check_every first_check".split(), 7),
    **dict.fromkeys("patience iteration_patience iterations scored passes student_epochs k tau rounds".split(), 7),
    **dict.fromkeys("steps_per_round unlabelled_ratio mlm_steps mlm_epochs mlm_block validation_per_class".split(), 7),
    **dict.fromkeys("labels_per_class trainable_layers steps_per_epoch vae_steps logistic_c beta ramp_end".split(), 7),
    **dict.fromkeys("pool_size test_size max_tokens mlm_batch_tokens labels pool_images validation_images".split(), 70),
    **dict.fromkeys("epochs labelled_batch unlabelled_batch".split(), 70),
    **dict.fromkeys("input_dropout hidden_dropout encoder_dropout weight_decay encoder_lr teacher_lr".split(), 0.07),
    **dict.fromkeys("selected_share threshold student_lr student_encoder_share labelled_weight margin".split(), 0.07),
    **dict.fromkeys("lam label_noise replaced_share consistency_weight confidence temperature mlm_share".split(), 0.07),
    **dict.fromkeys("mlm_lr mlm_warmup mlm_dropout novel_share width input_noise dropout lr gamma a eta".split(), 0.07),
    **dict.fromkeys("radius fairness caution".split(), 0.07),
    **dict.fromkeys("step_per_pass by_class replacement variance_weights equal_reliability mixed_pool".split(), True),
    **dict.fromkeys("mlm_word_vectors scored_each_epoch equal_steps constant_weight own_start".split(), True),
    **dict.fromkeys("falling_rate teacher_competes texts_return robust_loss phce_trains centre shrinks".split(), False),
    **dict.fromkeys("repeats_small_class standardise divide_by_max mean_over_classes".split(), False),
    **dict.fromkeys("authors_graph from_whole_pool target_dropout samples_both".split(), True),
    **{"even_batches": False, "validation_batch": 7, "rising_steps": 7, "mlm_texts": "all"},
    **dict.fromkeys("encoder translator pretrained prefix".split(), "another"),
    **{"head_optimizer": "adamw", "chosen_by": "loss", "sampling": "uniform", "graph": "full", "recipe": "equations"},
    **{"backend": "torch", "pooling": "mean", "kept_tokens": "start", "augmentation": "back_translation"},
    **{"annealing": "log", "optimizer": "adam", "scored_network": "teacher", "detector": "random_walk"},
    **{"space": "edges", "first_epoch": 1, "ramp_start": 1},
    **{"known": "2,3", "imbalance": 7, "sample_images": 700, "backbone": "another"},
}
TEXT_METHODS = ["supervised", "self_training", "threshold", "ust", "cest", "uda", "logistic_regression"]
IMAGE_ROWS = ["exclude", "include_pure", "include_dirty", "with_weights_vae", "with_weights_other"]


def test_every_setting_has_another_value():
    assert sorted(OTHER) == SETTING_NAMES


def equal_weights(unlabelled, labelled):
    return torch.ones(len(unlabelled))


@settings(max_examples=400)
@given(
    st.sampled_from(SETTING_NAMES),
    st.sampled_from(["keyword", "list", "override", "own"]),
    st.one_of(
        st.sampled_from(TEXT_METHODS),
        st.tuples(st.sampled_from(list(IMAGE_METHODS)), st.sampled_from(IMAGE_ROWS)),
    ),
)
def test_a_setting_reaches_the_record_and_moves_nothing_else_or_is_refused(name, way, method):
    def ask(**values):
        is_text = isinstance(method, str)
        study = Study(seeds=1, datasets="sst2" if is_text else "mnist", overrides=values if way == "override" else {})
        keywords = {"keyword": values, "list": {each: [values[each]] for each in values}}.get(way, {})
        if is_text:
            (run,) = study.text_runs(
                TextMethod("Mine", like=method, settings=values) if way == "own" else method, **keywords
            )
        else:
            row = Weighting("Mine", equal_weights, values) if way == "own" else method[1]
            (run,) = study.image_runs(method[0], row, **keywords)
        study.check_overrides()
        return run

    before = ask()
    try:
        after = ask(**{name: OTHER[name]})
    except FewlabelError as error:
        # One that the run does read may be refused only if the method fixes it, or if it clashes with another.
        is_fixed = "sets it to" in str(error) or way == "override"
        assert name not in before.read or is_fixed or "ramp must fit" in str(error)
        return
    assert after.settings[name] == getattr(after.spec, "values")[name] == OTHER[name]  # noqa: B009
    assert (after.key != before.key) == (before.read.get(name) != OTHER[name]) and after.read[name] == OTHER[name]
    if name == "backbone":  # it brings the profile's settings for a linear layer
        return
    # A switch brings its part's settings, or takes them away. None that both runs have may move.
    assert {
        each for each in before.settings.keys() & after.settings.keys() if before.settings[each] != after.settings[each]
    } <= {name}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (
            lambda s: s.image_runs("pseudo_label", "include_dirty", novel_share=[0.25, 0.75]),
            "only with mixed_pool=True",
        ),
        (lambda s: s.image_runs("pseudo_label", "include_dirty", beta=7), "beta=7. It acts only with scenario="),
        (lambda s: s.image_runs("pseudo_label", "include_pure", eta=0.5), "does not read eta"),
        (lambda s: s.image_runs("openmatch", "include_pure", ramp_end=20), "does not read ramp_end"),
        (lambda s: s.text_runs("self_training", tau=2), "only with robust_loss=True"),
        (lambda s: s.text_runs("ust", graph="full"), "sets it to 'none' itself"),
        (lambda s: s.text_runs("cest", patience=3), "does not read patience"),
        (lambda s: s.text_runs("pretrained", mlm_steps=0), "needs further pre-training"),
        (lambda s: s.text_runs("cest", tau="5"), "tau must be a number of at least 1; got '5'"),
        (lambda s: s.text_runs("cest", tau=None), "tau needs a value"),
        (lambda s: s.text_runs("cest", by_class="false"), "by_class should be a valid boolean"),
        (lambda s: s.image_runs("pseudo_label", on=["minst"]), "Did you mean 'mnist'"),
        (lambda s: s.text_runs(TextMethod("Mine", loss=lambda logits, labels, scale: 0)), "missing .* 'scale'"),
    ],
)
def test_what_would_be_ignored_is_refused_with_its_reason(ask, message):
    with pytest.raises(FewlabelError, match=message):
        ask(Study())


def test_a_calls_seeds_and_sets_replace_the_studys():
    study = Study(seeds=10, datasets="mnist")
    assert [run.seed for run in study.image_runs("pseudo_label", "exclude", seeds=2)] == [0, 1]
    assert {run.dataset for run in study.text_runs("cest", sets="sst2")} == {"sst2"}
    shares = study.image_runs("fixmatch", "include_dirty", seeds=1, mixed_pool=True, novel_share=np.array([0.25, 0.75]))
    assert [run.settings["novel_share"] for run in shares] == [0.25, 0.75]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[methods.fixmatch]", "[methods.fix_match]", "Did you mean 'fixmatch'"),
        ("authors = true", 'authors = "false"', "authors should be a valid boolean"),
        ("[images.mnist]", "[images.minst]", "Did you mean 'mnist'"),
        ('text_sets = ["ag_news"', 'text_sets = ["agnews"', "Did you mean 'ag_news'"),
        ("passes = 4", 'passes = "4"', "passes must be a whole number"),
        ("a = 0.3\n", 'scenario = "exclude"\n', "a profile cannot set it"),
    ],
)
def test_a_slip_in_a_profile_is_named(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(OURS["laptop"].read_text().replace(old, new))
    with pytest.raises(FewlabelError, match=f"mine.toml.*{message}"):
        Study(tmp_path / "mine.toml")


def test_a_profiles_setting_reaches_the_record(tmp_path):
    (tmp_path / "mine.toml").write_text(OURS["laptop"].read_text().replace("[frozen]", "tau = 3\n[frozen]"))
    mine, ours = (
        Study(profile, datasets="sst2").text_runs("cest")[0] for profile in (tmp_path / "mine.toml", "laptop")
    )
    assert mine.settings == ours.settings | {"tau": 3}


def test_a_functions_parameter_is_not_our_setting_of_that_name(image_study, one_job):
    def flat(unlabelled, labelled, gamma):
        return torch.ones(len(unlabelled))

    asked = image_study.image_runs("pseudo_label", Weighting("RBF", flat, settings={"gamma": [0.01, 0.5]}))
    runs = image_study.collect(asked)
    assert runs["own_gamma"].tolist() == [0.01, 0.5] and runs["gamma"].tolist() == [0.95, 0.95]
    assert runs["history"][0] == runs["history"][1]
    (record,) = image_study.store.folder.glob(f"runs/mnist/*{runs['key'][1]}.json")
    assert json.loads(record.read_text())["parameters"] == {"gamma": 0.5}
    (run,) = Study(seeds=1, datasets="sst2").text_runs(
        TextMethod("Mine", lambda guesses, size, k: [k], settings={"k": 5})
    )
    assert (run.settings["k"], run.parameters) == (2, {"k": 5})


def test_a_functions_parameter_does_not_hide_our_setting_of_that_name(image_study, one_job):
    mine = Weighting("Mine", lambda unlabelled, labelled, gamma: torch.ones(len(unlabelled)), {"gamma": 2})
    runs = [run for gamma in (0.5, 0.9) for run in image_study.image_runs("pseudo_label", mine, gamma=gamma)]
    assert told_apart(image_study.collect(runs))["swept"].tolist() == ['{"gamma": 0.5}', '{"gamma": 0.9}']


def test_an_own_loop_is_handed_every_setting(image_study, text_study, one_job):
    def on_images(model, data, settings):
        return model, [{"eta": settings.eta}]

    def on_texts(model, data, settings):
        return [{"tau": settings.tau}]

    images = image_study.image_runs(ImageMethod("Mine", on_images), "exclude,include_pure", eta=0.5)
    assert [history[0]["eta"] for history in image_study.collect(images)["history"]] == [0.5, 0.5]
    texts = text_study.text_runs(TextMethod("Mine", like="supervised", train=on_texts, settings={"tau": 3}))
    assert text_study.collect(texts)["history"][0][0]["tau"] == 3


def test_a_method_has_only_the_parts_that_it_uses():
    assert Settings(iterations=0).student is Settings(robust_loss=False).student.phce is None
    assert Settings(graph="full").student.contrast.k is None and Settings(tau=5).student.phce.tau == 5.0
    assert Settings(iterations=0, tau=5).changed(iterations=2).student.phce.tau == 5
    with pytest.raises(AttributeError, match="frozen"):
        Settings().tau = 5
