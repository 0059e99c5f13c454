"""The exercises in code: our solution of each, the inputs that it is tried on, and the usual mistakes."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fewlabel.cest import certainty, losses
from fewlabel.cest.graph import Graph, contrastive, reliable_subgraph, similarity_graph
from fewlabel.cest.selection import Guesses
from fewlabel.novel.mean_teacher import consistency_loss, ema_decay, gaussian_ramp, update_teacher
from fewlabel.novel.pseudo_label import linear_ramp
from fewlabel.novel.weights import distance_weights, nearest_labelled_distance
from fewlabel.teaching.code_check import CodeExercise


def _random(*shape: int, scale: float = 2.0, seed: int = 0) -> Tensor:
    return scale * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def _tensor(*rows: object) -> Tensor:
    return torch.tensor(rows, dtype=torch.float32)


EVEN, UNEVEN = _tensor([0, 0]), _tensor([0, 3])  # logits of one example
LOGITS, OTHER_LOGITS = _random(8, 3).requires_grad_(), _random(8, 3, seed=1).requires_grad_()
SURE_LOGITS = torch.tensor([[200.0, 0.0, -200.0], [0.0, 1.0, 2.0]], requires_grad=True)
LABELS, WEIGHTS = torch.arange(8) % 3, torch.linspace(0.1, 1, 8)
PASSES = _random(5, 8, 3).softmax(-1)
BITS = "Your result is in bits. Use the natural logarithm."
SUM_FOR_MEAN = "You add up over the batch. Take the mean, so that the loss does not grow with the size of the batch."


def entropy(logits: Tensor) -> Tensor:
    log_p = logits.log_softmax(1)  # finite even where the probability itself is rounded to 0
    return -(log_p.exp() * log_p).sum(1)


ENTROPY = CodeExercise(
    entropy,
    cases=[(LOGITS,)],
    small=[(EVEN,), (UNEVEN,)],
    hint="Turn each row into probabilities, and then add up over the classes.",
    slips={
        "The sign is wrong. Entropy is never negative.": lambda logits: -entropy(logits),
        BITS: lambda logits: entropy(logits) / math.log(2),
        "You average over the classes, where the equation adds up.": lambda logits: entropy(logits) / logits.shape[1],
        "Your softmax runs down the batch. It should run along each row.": lambda logits: (
            -(logits.softmax(0) * logits.log_softmax(0)).sum(1)
        ),
    },
    hard_cases={
        "It fails on a very confident prediction: a probability is rounded to 0, whose logarithm is infinite. "
        "Use `log_softmax`.": (SURE_LOGITS,)
    },
)


def confident_loss(logits: Tensor, threshold: float) -> Tensor:
    confidence, pseudo_labels = logits.detach().softmax(1).max(1)
    return ((confidence >= threshold) * cross_entropy(logits, pseudo_labels, reduction="none")).mean()


def _share_kept(logits: Tensor, threshold: float) -> Tensor:
    return (logits.softmax(1).amax(1) >= threshold).float().mean()


CONFIDENT_LOSS = CodeExercise(
    confident_loss,
    cases=[(LOGITS, 0.8), (OTHER_LOGITS, 0.6)],
    small=[(UNEVEN, 0.8), (EVEN, 0.8), (_tensor([0, 0], [0, 3]), 0.8)],
    hint="A point under the threshold adds 0 to the sum, but still counts in n.",
    slips={
        "You divide by the number of confident points. Divide by the number of all points, so that the loss is small "
        "while few are confident.": lambda logits, threshold: (
            confident_loss(logits, threshold) / _share_kept(logits, threshold)
        ),
        "The mask does not pick out single points. Either the cross-entropy is averaged before you mask it, or a mask "
        "of shape (n, 1) is broadcast against losses of shape (n,).": lambda logits, threshold: (
            confident_loss(logits, 0) * _share_kept(logits, threshold)
        ),
        "You compare the logits with the threshold. Compare the probabilities.": lambda logits, threshold: (
            (logits.amax(1) >= threshold) * -logits.log_softmax(1).amax(1)
        ).mean(),
        SUM_FOR_MEAN: lambda logits, threshold: confident_loss(logits, threshold) * len(logits),
    },
    hard_cases={
        "It fails when no point reaches the threshold. The loss should then be 0.": (0.1 * LOGITS.detach(), 0.9)
    },
)

BALD = CodeExercise(
    certainty.bald,
    cases=[(PASSES,)],
    small=[(_tensor([[0.5, 0.5]], [[0.5, 0.5]]),), (_tensor([[0.9, 0.1]], [[0.1, 0.9]]),)],
    hint="Axis 0 runs over the passes, and the last axis over the classes.",
    slips={
        "The sign is wrong. Take the entropy of the mean, and subtract the mean entropy.": lambda p: -certainty.bald(p),
        BITS: lambda p: certainty.bald(p) / math.log(2),
        "That is only the entropy of the mean. Subtract the mean entropy of the passes.": lambda p: certainty.entropy(
            p.mean(0)
        ),
        "You add the passes' mean entropy, where it should be subtracted.": lambda p: (
            certainty.entropy(p.mean(0)) + certainty.entropy(p).mean(0)
        ),
        "You add up the passes' entropies. Divide that sum by T.": lambda p: (
            certainty.entropy(p.mean(0)) - certainty.entropy(p).sum(0)
        ),
        "The passes are probabilities already, so they need no softmax.": lambda p: certainty.bald(p.softmax(-1)),
    },
    hard_cases={
        "It fails when a probability is exactly 0. Take 0 log 0 to be 0, as `torch.xlogy` does.": (
            torch.tensor([[[1.0, 0.0]], [[0.0, 1.0]]]),
        )
    },
)


def _p(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.softmax(1)[torch.arange(len(labels)), labels]


def _two_cases(on_line: Tensor, p: Tensor, tau: float, height: float) -> Tensor:
    return torch.where(on_line, height - tau * p, -p.log())


PHCE = CodeExercise(
    losses.phce,
    cases=[(LOGITS, LABELS, 5.0), (OTHER_LOGITS, LABELS, 2.0)],
    small=[(EVEN, LABELS[:1], 5.0), (UNEVEN, LABELS[:1], 5.0)],
    hint="Find each row's p, the softmax probability of its label, and then choose a case with `torch.where`.",
    slips={
        "That is plain cross-entropy. Where p ≤ 1/τ, use the straight line.": lambda z, y, tau: -_p(z, y).log(),
        "You clip the loss, so that it is flat below 1/τ. PHCE clips the slope, and the loss goes on rising.": (
            lambda z, y, tau: -_p(z, y).clamp(min=1 / tau).log()
        ),
        "The two cases are swapped. The straight line is for small p.": lambda z, y, tau: _two_cases(
            _p(z, y) > 1 / tau, _p(z, y), tau, math.log(tau) + 1
        ),
        "You compare p with τ. The cases meet at p = 1/τ.": lambda z, y, tau: math.log(tau) + 1 - tau * _p(z, y),
        "The line does not meet the curve at p = 1/τ. Its constant is log τ + 1, with the 1 outside the logarithm.": (
            lambda z, y, tau: _two_cases(_p(z, y) <= 1 / tau, _p(z, y), tau, math.log(tau + 1))
        ),
        "Return one loss for each row, and not their mean.": lambda z, y, tau: losses.phce(z, y, tau).mean(),
    },
    hard_cases={
        "It fails when p is rounded to 0. `torch.where` works out both cases, and log 0 spoils the gradient even in "
        "the case that is not chosen. Get −log p from `cross_entropy` or `log_softmax`.": (
            SURE_LOGITS,
            torch.tensor([2, 2]),
            5.0,
        )
    },
)


def _pull_and_push(squared: Tensor, push: Tensor, graph: Graph) -> Tensor:
    return torch.cat([squared[graph.positive], push[graph.negative]]).mean()


def _squared(h: Tensor) -> Tensor:
    return (h[:, None] - h[None, :]).square().mean(-1)


_FEATURES, _GRAPH = _random(8, 4, scale=0.8).requires_grad_(), similarity_graph(LABELS)
CONTRASTIVE = CodeExercise(
    contrastive,
    cases=[(_FEATURES, _GRAPH, 1.0), (_FEATURES, reliable_subgraph(_GRAPH, WEIGHTS, 1), 1.5)],
    small=[(_tensor([0, 0], [0.5, 0.5]), similarity_graph(torch.tensor(pair)), 2.0) for pair in ([0, 0], [0, 1])],
    hint="Work out the (n, n) matrix of squared distances, and pick from it with the two boolean matrices.",
    slips={
        "You add up over the edges. Divide by their number.": lambda h, graph, m: (
            contrastive(h, graph, m) * (graph.positive.sum() + graph.negative.sum())
        ),
        "You add up the squared differences over the dimensions of h. Take their mean.": lambda h, graph, m: (
            contrastive(h * h.shape[1] ** 0.5, graph, m)
        ),
        "The max(0, ·) is missing, so a negative edge that is longer than the margin is pulled back in.": (
            lambda h, graph, m: _pull_and_push(_squared(h), (m - _squared(h).sqrt()).square(), graph)
        ),
        "You subtract the squared distance from the margin. Subtract the distance, and square afterwards.": (
            lambda h, graph, m: _pull_and_push(_squared(h), (m - _squared(h)).relu().square(), graph)
        ),
        "The cost of a negative edge is not squared.": lambda h, graph, m: _pull_and_push(
            _squared(h), (m - _squared(h).sqrt()).relu(), graph
        ),
        "You average each sign of edge by itself. Take one mean over all the edges.": lambda h, graph, m: (
            _squared(h)[graph.positive].mean() + (m - _squared(h).sqrt())[graph.negative].relu().square().mean()
        ),
    },
    nan_gradient="Each text is at distance 0 from itself, where the square root has an infinite slope. "
    "Clamp the squared distance to at least 1e-12 first.",
)


def surest(guesses: Guesses, size: int) -> Tensor:
    confidence = guesses.probabilities.amax(1)
    return confidence.topk(size).indices


_TWO = _tensor([0.6, 0.4], [0.1, 0.9])
_GUESSES = Guesses(torch.arange(10, 18), PASSES[0].argmax(1), PASSES[0], PASSES)
SUREST = CodeExercise(
    surest,
    cases=[(_GUESSES, 3), (_GUESSES, 5)],
    small=[(Guesses(torch.arange(10, 12), LABELS[:2], _TWO, _TWO[None]), 1)],
    hint="A text's confidence is the largest entry in its row of `guesses.probabilities`.",
    slips={
        "Those are the least confident texts.": lambda guesses, size: guesses.probabilities.amax(1).argsort()[:size],
        "Those are rows of the pool. Return positions among the guesses, which start at 0.": lambda guesses, size: (
            guesses.rows[surest(guesses, size)]
        ),
        "Those are the confidences. Return their positions.": lambda guesses, size: (
            guesses.probabilities.amax(1).topk(size).values
        ),
    },
    is_ordered=False,
)


CONSISTENCY = CodeExercise(
    consistency_loss,
    cases=[(LOGITS, OTHER_LOGITS, WEIGHTS), (LOGITS, OTHER_LOGITS, WEIGHTS.square())],
    small=[(EVEN, UNEVEN, _tensor(1)), (EVEN, UNEVEN, _tensor(0.5))],
    hint="Add up the squared differences of the probabilities over the classes, and only then apply the weights.",
    slips={
        "The factor 1/2 is missing.": lambda s, t, w: 2 * consistency_loss(s, t, w),
        "You compare the logits. Compare the probabilities.": lambda s, t, w: (w * (s - t).square().sum(1)).mean() / 2,
        "You average over the classes, where the equation adds up.": lambda s, t, w: (
            consistency_loss(s, t, w) / s.shape[1]
        ),
        "The weights are not used.": lambda s, t, w: consistency_loss(s, t, torch.ones_like(w)),
        "Every image gets the mean weight. Either you average before you weight, or a shape (n, 1) is broadcast "
        "against a shape (n,).": lambda s, t, w: consistency_loss(s, t, w.mean().expand_as(w)),
        "You divide by the sum of the weights. Divide by the number of images.": lambda s, t, w: consistency_loss(
            s, t, w / w.mean()
        ),
        SUM_FOR_MEAN: lambda s, t, w: consistency_loss(s, t, w) * len(w),
    },
)

LINEAR_RAMP = CodeExercise(
    linear_ramp,
    cases=[(epoch, 3.0, 4, 14) for epoch in (9, 5, 0, 4, 14, 20)],
    small=[(epoch, 1.0, 1, 3) for epoch in range(5)],
    hint="There are three cases: before `start`, from `end` on, and between them.",
    slips={
        "Your ramp is negative before `start`. It should be 0 there.": lambda t, a, t1, t2: (
            a * min((t - t1) / (t2 - t1), 1)
        ),
        "Your ramp goes on rising after `end`. It should stay at `a`.": lambda t, a, t1, t2: (
            a * max((t - t1) / (t2 - t1), 0)
        ),
        "Your line starts at epoch 0, so the ramp jumps at `start`. It should rise from 0 there.": (
            lambda t, a, t1, t2: a * min(t / t2, 1) * (t >= t1)
        ),
        "Your ramp rises to 1. Multiply it by `a`.": lambda t, a, t1, t2: linear_ramp(t, 1, t1, t2),
    },
)

GAUSSIAN_RAMP = CodeExercise(
    gaussian_ramp,
    cases=[(epoch, 3.0, 10) for epoch in (4, 0, 9, 10, 17)],
    small=[(epoch, 1.0, 2) for epoch in range(4)],
    hint="The square belongs to (1 − t/T) alone.",
    slips={
        "Your ramp falls again after `end`. It should stay at `a`.": lambda t, a, end: (
            a * math.exp(-5 * (1 - t / end) ** 2)
        ),
        "The square is missing.": lambda t, a, end: a * math.exp(-5 * max(1 - t / end, 0)),
        "Your ramp rises to 1. Multiply it by `a`.": lambda t, a, end: gaussian_ramp(t, 1, end),
    },
)


def moving_average(teacher: Tensor, student: Tensor, step: int, eta: float) -> Tensor:
    """The library's update, on one tensor of parameters."""
    averaged = nn.ParameterList([teacher.detach().clone()])
    update_teacher(averaged, nn.ParameterList([student.detach()]), ema_decay(step, eta))
    return averaged[0].detach()


MOVING_AVERAGE = CodeExercise(
    moving_average,
    cases=[(OTHER_LOGITS.detach(), LOGITS, step, 0.9) for step in (3, 0, 50)],
    small=[(_tensor(1), _tensor(3), step, 0.9) for step in (0, 1, 50)],
    hint="Work out λ first. It is the share that the teacher keeps.",
    slips={
        "The two shares are swapped. The teacher keeps λ, and takes 1 − λ from the student.": (
            lambda teacher, student, step, eta: moving_average(student, teacher, step, eta)
        ),
        "You use η from the first step on, so the teacher would be slow to forget its random start.": (
            lambda teacher, student, step, eta: student.lerp(teacher, eta)
        ),
        "Your λ goes on rising toward 1. It should stop at η.": lambda teacher, student, step, eta: moving_average(
            teacher, student, step, 1
        ),
        "You take the larger of the two values for λ. Take the smaller.": lambda teacher, student, step, eta: (
            student.lerp(teacher, max(1 - 1 / (step + 1), eta))
        ),
    },
)


def weights(unlabelled: Tensor, labelled: Tensor, beta: float) -> Tensor:
    return distance_weights(nearest_labelled_distance(unlabelled, labelled), beta)


NOVEL_WEIGHTS = CodeExercise(
    weights,
    cases=[(_random(8, 4), _random(3, 4, seed=1), 2.0)],
    small=[(_tensor([1, 0], [3, 4]), _tensor([0, 0]), 2.0)],
    hint="`torch.cdist` gives the distance from each unlabelled row to each labelled one.",
    slips={
        "Divide the distances by the largest of them first.": lambda pool, labelled, beta: distance_weights(
            nearest_labelled_distance(pool, labelled), beta, divide_by_max=False
        ),
        "You divide by the largest distance between any two images. Use the largest of the nearest distances.": (
            lambda pool, labelled, beta: torch.exp(
                -beta * nearest_labelled_distance(pool, labelled) / torch.cdist(pool, labelled).max()
            )
        ),
        "You use the squared distance. Take its root.": lambda pool, labelled, beta: distance_weights(
            nearest_labelled_distance(pool, labelled).square(), beta
        ),
        "You use the mean distance to the labelled images. Use the distance to the nearest one.": (
            lambda pool, labelled, beta: distance_weights(torch.cdist(pool, labelled).mean(1), beta)
        ),
        "The minus sign is missing, so the strangest images count most.": lambda pool, labelled, beta: weights(
            pool, labelled, -beta
        ),
        "You have one weight for each labelled image. Take the minimum over the other axis.": (
            lambda pool, labelled, beta: weights(labelled, pool, beta)
        ),
    },
)

CODE_EXERCISES = {
    "entropy": ENTROPY,
    "confident_loss": CONFIDENT_LOSS,
    "bald": BALD,
    "phce": PHCE,
    "contrastive": CONTRASTIVE,
    "surest": SUREST,
    "consistency": CONSISTENCY,
    "linear_ramp": LINEAR_RAMP,
    "gaussian_ramp": GAUSSIAN_RAMP,
    "moving_average": MOVING_AVERAGE,
    "weights": NOVEL_WEIGHTS,
}
