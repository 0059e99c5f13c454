import math

import pytest
import torch
from torch.nn.functional import cross_entropy

from fewlabel.teaching.code_exercises import CODE_EXERCISES
from fewlabel.teaching.exercises import EXERCISES, feedback


@pytest.mark.parametrize(
    ("name", "answer", "said"),
    [
        *(("largest_loss", right, "**Right") for right in (3.303, 3.3, math.log(10) + 1, torch.tensor([3.3]))),
        ("largest_loss", 2.303, "goes on rising"),
        ("largest_loss", 0.5, "Too low"),
        ("largest_loss", "ln 10", "one number"),
        ("largest_loss", ..., "in place of the dots"),
        ("seeds_to_separate", 12, "Too high"),
        ("more_noise", "Lower.", "**Right"),
        ("more_noise", "higher", "Not quite"),
        ("more_noise", "yes", "one of"),
    ],
)
def test_an_answer_is_told_what_is_wrong_with_it(name, answer, said):
    assert said in feedback(name, answer)


@pytest.mark.parametrize("name", EXERCISES)
def test_no_slip_passes_for_the_answer(name):
    assert "**Right" in feedback(name, EXERCISES[name]["answer"])
    for value, cause in EXERCISES[name].get("slips", []):
        assert cause in feedback(name, value)


# What a student might write from the notebooks' equations, with none of the library's code.


def bald(p, log=torch.xlogy):
    return -log(p.mean(0), p.mean(0)).sum(1) + log(p, p).sum(2).mean(0)


def phce(logits, labels, tau):
    log_p = logits.log_softmax(1).gather(1, labels[:, None])[:, 0]
    return torch.where(log_p.exp() > 1 / tau, -log_p, 1 + math.log(tau) - tau * log_p.exp())


def phce_without_its_1(logits, labels, tau):
    return phce(logits, labels, tau) - (cross_entropy(logits, labels, reduction="none") > math.log(tau)).float()


def naive_phce(logits, labels, tau):
    p = logits.softmax(1)[range(len(labels)), labels]
    return torch.where(p > 1 / tau, -p.log(), 1 + math.log(tau) - tau * p)


def contrastive(h, edges, margin):
    costs = [(h[i] - h[j]).square().mean() for i, j in edges.positive.nonzero()]
    costs += [max(0, margin - (h[i] - h[j]).square().mean().sqrt()) ** 2 for i, j in edges.negative.nonzero()]
    return sum(costs) / len(costs)


def contrastive_with_root_of_0(h, edges, margin):
    d = (h[:, None] - h).square().mean(2).sqrt()
    return torch.cat([d[edges.positive] ** 2, (margin - d[edges.negative]).relu() ** 2]).mean()


def consistency(student, teacher, w):
    return sum(w[j] * (student[j].softmax(0) - teacher[j].softmax(0)).norm() ** 2 for j in range(len(w))) / (2 * len(w))


def average(teacher, student, step, eta):
    kept = min(step / (step + 1), eta)
    return kept * teacher + (1 - kept) * student


def weights(unlabelled, labelled, beta):
    d = torch.cdist(unlabelled, labelled).amin(1)
    return (-beta * d / d.max()).exp()


def confident_loss(logits, threshold):
    p = logits.softmax(1).amax(1)
    return -p[p >= threshold].log().sum() / len(p)


SOLUTIONS = {
    "entropy": lambda z: z.logsumexp(1) - (z.softmax(1) * z).sum(1),
    "confident_loss": confident_loss,
    "bald": bald,
    "phce": phce,
    "contrastive": contrastive,
    "surest": lambda guesses, size: guesses.probabilities.amax(1).argsort()[-size:].tolist(),
    "consistency": lambda student, teacher, w: consistency(student, teacher.detach(), w),
    "linear_ramp": lambda t, a, start, end: a * min(max(t - start, 0) / (end - start), 1),
    "gaussian_ramp": lambda t, a, end: a * math.exp(-5 * (1 - min(t, end) / end) ** 2),
    "moving_average": lambda *arguments: average(*arguments).detach(),
    "weights": weights,
}


@pytest.mark.parametrize("name", CODE_EXERCISES)
def test_a_students_own_solution_passes_and_each_usual_slip_is_named(name):
    assert feedback(name, SOLUTIONS[name]).startswith("**Right")
    assert "in place of the dots" in feedback(name, lambda *_: ...)
    for cause, slip in CODE_EXERCISES[name].slips.items():
        assert feedback(name, slip) == f"**Not quite.** {cause}"


@pytest.mark.parametrize(
    ("name", "function", "said"),
    [
        ("consistency", consistency, "a gradient reaches `teacher_logits`"),
        ("moving_average", average, "a gradient reaches `student`"),
        ("phce", lambda z, y, tau: phce(z, y, tau).detach(), "no gradient reaches `logits`"),
        ("entropy", lambda z: -(z.softmax(1).detach() * z.log_softmax(1)).sum(1), "`logits`"),
        ("phce", lambda z, y, tau: 2 * phce(z, y, tau) - phce(z, y, tau).detach(), "gradient of `logits` is wrong"),
        ("contrastive", contrastive_with_root_of_0, "infinite slope"),
        ("phce", naive_phce, "rounded to 0"),
        ("bald", lambda p: bald(p, lambda x, y: x * y.log()), "0 log 0"),
        ("phce", lambda z, y, tau: cross_entropy(z, y, reduction="none"), "plain cross-entropy"),
        ("bald", lambda p: p.var(0), "should have the shape (8,). Yours has the shape (8, 3)"),
        ("linear_ramp", lambda *_: 7, "`epoch` = 0, `a` = 1, `start` = 1, `end` = 3, the result should be 0."),
        ("phce", phce_without_its_1, "branch. There your result is too low by a constant, 1."),
        ("phce", phce_without_its_1, "`logits` = [[0, 3]], `labels` = [0], `tau` = 5, the"),
        ("phce", lambda z, y, tau: -phce(z, y, tau), "Your result has the wrong sign."),
        ("bald", lambda p: bald(p) + 0.25, "Your result is too high by a constant, 0.25."),
        ("consistency", lambda s, t, w: 3 * consistency(s, t, w), "Your result is 3 times what it should be."),
        ("linear_ramp", lambda *given: SOLUTIONS["linear_ramp"](*given) / 2, "Your result is 0.5 times"),
        ("contrastive", lambda *given: contrastive(*given) ** 2, "=[[False, True], [True, False]], negative="),
        ("surest", lambda guesses, size: list(range(size)), "the result should be [1]. Yours is [0]."),
        ("bald", lambda p: 1 / 0, "raised `ZeroDivisionError"),
        ("bald", lambda p: None, "returns nothing"),
        ("bald", lambda p: "yes", "not a `str`"),
        ("surest", "yes", "your function itself"),
    ],
)
def test_a_function_is_told_what_is_wrong_with_it(name, function, said):
    told = feedback(name, function)
    assert said in told and "**Right" not in told


def test_a_function_that_changes_its_input_spoils_no_later_check():
    assert "Not quite" in feedback("bald", lambda p: p.zero_().sum((0, 2)))
    assert "**Right" in feedback("bald", bald)
