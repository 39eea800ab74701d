"""The planner of a picture summary or study: from noisy totals to a linear head, in at most 23 rounds.

    1       the people in each class, and how many pictures they have
    2       whether the pictures are scans, which decides the layer that is read
    3 to 5  the features' centre and radius
    6       each class's mean direction, or each finding's prevalence
    7 to 22 gradient descent, where the classes are large enough to gain by it
    23      how far the head can be trusted

The constants were chosen by cross-validation on training pictures of CIFAR-10, brain MRI and chest X-rays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from scipy.special import logit

from ppml_hf.analyses.enough_people import require_enough
from ppml_hf.analyses.head import questions as ask
from ppml_hf.analyses.head.pooling import mean_rule
from ppml_hf.analyses.head.questions import BIAS_INPUT, LOGIT_BOUND, Task, View, Weights
from ppml_hf.analyses.head.summary import (
    ClassSummary,
    Descent,
    FindingSummary,
    Reliability,
    class_sizes,
    laplacian,
)
from ppml_hf.analyses.rounds import OutOfRounds, Planner, Question, Total
from ppml_hf.analyses.sizes import Census, Repeats, Sizes
from ppml_hf.models.pictures.heads import FINAL, Head, shrunk
from ppml_hf.storage.records import Floats

# Shares of the budget. The descent, or else the class sums, get what is left.
SIZES, REPEATS, MORE_REPEATS, PREVALENCES, RADIUS = 0.03, 0.02, 0.06, 0.08, 0.005
SUMS, STUDY_SUMS, AGREEMENT = 0.1, 0.04, 0.04
MOMENTS, POSITIVES = 0.05, 0.12  # the two totals that calibrate findings
SUMS_FOR_ABSENT = 0.4  # more for the class sums, of what is left, if an owner lacks all classes but a few
# The least and the most for a total that takes as much as it needs.
MONOCHROME, EIGHT_BIT, CENTRING = (0.002, 0.1), (0.001, 0.01), (0.03, 0.3)
CHECK_OF_MEANS, CHECK_OF_DESCENT = (0.02, 0.03), (0.02, 0.1)
# What they need: by how many deviations of its noise a unanimous vote must stand out.
MONOCHROME_DEVIATIONS, EIGHT_BIT_DEVIATIONS = 4, 3  # separate summaries pool only if they all choose one layer
CHECK_DEVIATION = 0.02  # of the head's measured accuracy
AGREEMENT_DEVIATIONS = 3.5  # by which a site must be larger than the noise, for the check to be able to stop it
ABSENT_BELOW = 0.02  # of the largest class, a class counts as one that the owner lacks
# These go by the strength: the size of a typical class, in deviations of the noise of the whole budget.
DESCEND_FROM = 28  # below it, class means do as well, and add up better over separate summaries
STUDY_DESCENDS_FROM = 5  # in a study of features that have no leading directions, as those of scans
FOCUS = ((20, 64), (50, 128), (100, 256))  # below each strength, only so many directions are measured
CENTRING_STEPS = 3
CENTRING_GAIN = 1.3  # the centring's share, in lengths of the noise on a mean that had the whole budget
FIRST_OFFSET = 0.8  # the part of |x|² that the first guess of the centre is expected to be wrong by
LEAST_SPREAD = 0.05  # the part of |x|² that is taken to remain around the true centre
RADIUS_DOUBT = 0.4  # the deviation of the log of a guessed radius
FIRST_LOGIT = 3  # about the largest logit with which a descent starts
LEAST_PREVALENCE = 1e-4
USUAL_GAP_PRECISION, LEAST_GAP, LEAST_VARIANCE = 0.25, 0.02, 0.5  # the prior and floors of findings' logits
FEWEST_STEPS, MOST_STEPS, DRAWS_PER_PERSON = 8, 16, 200  # exact noise is slow, and must stay small beside the backbone
LOGIT_NOISE = 2.0  # what all steps' noise adds to a logit. It sets the learning rate where noise is the limit
CURVATURE = 0.012  # sets the learning rate where the loss is the limit
MOMENTUM = 0.7
MOST_MEMORISED = 3.0  # about the most that a picture adds to its own logits


@dataclass
class _Budget:
    noise: float  # on a count, from the whole budget
    left: float = 1.0

    def take(self, share: float) -> float:
        self.left -= share
        return share

    def enough_for(self, deviation: float, least: float, most: float) -> float:
        """Take the share that gives a count this deviation, within limits."""
        return self.take(min(max((self.noise / deviation) ** 2, least), most))


def plan_pictures(
    task: Task, noise: float, by_person: bool = False, sites: int = 1, holdout: float | None = None
) -> Planner[ClassSummary | FindingSummary]:
    """`by_person` says that the release names people as its unit, who are then expected to have several pictures.

    A study gives its `holdout`, and is stopped after the first round if its people are too few.
    """
    budget = _Budget(noise)
    sizes, repeats = yield [
        Sizes(share=budget.take(SIZES / 3 if task.findings else SIZES)),
        Repeats(share=budget.take(REPEATS)),
    ]
    census = Census(sizes.values, sizes.noise, repeats)
    if holdout is not None:
        require_enough(float(census.people.sum()), census.deviation, noise, holdout)
    people = max(float(census.people.sum()), census.people_noise, 1.0)

    second: dict[str, Question] = {}
    spread = math.sqrt(len(census.people))  # of the noise on a sum over the classes
    if len(task.layers) > 1:
        surely = max(people - census.people_noise * spread, 1.0)
        second["scans"] = ask.Monochrome(share=budget.enough_for(surely / MONOCHROME_DEVIATIONS, *MONOCHROME))
    if by_person or repeats.values.sum(0).max() > 2 * repeats.noise * spread:
        second["repeats"] = Repeats(share=budget.take(MORE_REPEATS))
    if sites == 1 and FINAL in task.layers:
        second["ordinary"] = ask.EightBit(share=budget.enough_for(people / EIGHT_BIT_DEVIATIONS, *EIGHT_BIT))
    found = dict(zip(second, (yield [*second.values()]), strict=True)) if second else {}
    layer = task.layers[int("scans" in found and found["scans"].values.item() > 0)]
    census = census.refined(found["repeats"]) if "repeats" in found else census
    ordinary = "ordinary" in found and found["ordinary"].values.item() > 0

    # The check is worth its share where it can stop a site of the usual size, or one with a tenth of all people.
    checked = sites > 2 and AGREEMENT_DEVIATIONS * noise / math.sqrt(AGREEMENT) < people / min(sites, 10)
    agreement = budget.take(AGREEMENT if checked else 0.0)
    if task.findings:
        return replace((yield from _plan_findings(task, layer, census, people, budget, agreement)), ordinary=ordinary)
    return replace((yield from _plan_classes(task, layer, census, people, budget, agreement, sites)), ordinary=ordinary)


def _plan_classes(
    task: Task, layer: int, census: Census, people: float, budget: _Budget, agreement: float, sites: int
) -> Planner[ClassSummary]:
    sizes, space = class_sizes(census.people, census.people_noise), task.space(layer)
    strength = float(sizes @ sizes / sizes.sum()) / budget.noise
    view = yield from _centred(task, layer, strength, people, budget)
    focus = space.focus(view.directions)
    descends = strength > (STUDY_DESCENDS_FROM if sites > 1 and space.directions is None else DESCEND_FROM)
    assessment = budget.enough_for(CHECK_DEVIATION * people, *(CHECK_OF_DESCENT if descends else CHECK_OF_MEANS))
    radius = budget.take(RADIUS)

    # Classes that this owner lacks can be told from its own only by the sums, at the provider.
    absent = float(np.mean(sizes < max(census.people_noise, ABSENT_BELOW * sizes.max())))
    beside = STUDY_SUMS if sites > 1 else SUMS + SUMS_FOR_ABSENT * absent * budget.left
    share = budget.take(beside if descends else budget.left)
    sums, logs = yield [ask.Directions(share=share, view=view, by_class=True), ask.LogRadius(share=radius, view=view)]
    view = _resized(view, logs, people)
    summary = ClassSummary(
        classes=list(task.classes),
        layer=layer,
        people=people,
        counts=census.people,
        count_noise=census.people_noise,
        pictures_each=census.rows() / census.rows(1),
        directions=view.directions,
        centre=view.centre @ focus,
        radius=view.radius,
        sums=sums.values @ focus,
        sum_noise=sums.noise,
    )
    if descends:
        shift = shrunk(sums.values.sum(0) / people, len(sizes) * (sums.noise / people) ** 2)
        view = msgspec.structs.replace(view, centre=view.centre + shift * view.radius)
        curvature = laplacian(np.minimum.outer(sizes, sizes)) / math.sqrt(len(sizes) * (len(sizes) - 1))
        steps, spent = _steps(people, sums.values.size), budget.left
        rate = _learning_rate(curvature, budget, steps)
        # Start where the steps would be that the sums' share could have bought, but at logits that are not too large.
        means, first = sums.values / sizes[:, None] - shift, rate @ curvature * steps * share / spent
        first *= min(1.0, FIRST_LOGIT * len(sizes) / max(float(np.sum(first @ means * means)), 1e-12))
        head = Weights(view, np.pad(first @ means, ((0, 0), (0, 1))), np.log(sizes))
        head, taken = yield from _descended(head, rate @ (np.eye(len(sizes)) - 1 / len(sizes)), budget, steps)
        summary = replace(summary, descent=Descent(_on_features(head, focus), budget.noise / math.sqrt(spent)))
        if taken < steps:
            return summary
        memorised, influence = _lasting(_contrasts(first) / sizes), _lasting(steps * _contrasts(rate))
    else:
        rule, sizes = mean_rule([(summary, np.arange(len(sizes)))], len(sizes), space)[0], summary.sizes
        weights, biases = rule.weights @ focus.T * view.radius, rule.logits(summary.centre)
        head = Weights(view, np.column_stack([weights, biases / BIAS_INPUT]), np.log(sizes))
        lengths = np.linalg.norm(sums.values - np.outer(sizes / sizes.sum(), sums.values.sum(0)), axis=1)
        memorised, influence = np.linalg.norm(weights, axis=1) / np.maximum(lengths, 1), np.zeros(len(sizes))

    cap = census.cap(budget.noise / math.sqrt(assessment))
    weighed = class_sizes(census.weights(cap).values, census.weights(cap).noise)
    head = msgspec.structs.replace(head, offsets=np.log(weighed))
    question = ask.Confidence(share=assessment, head=head, memorised=memorised, influence=influence, cap=cap)
    if not (found := (yield from _last_round([question], head, agreement))):
        return summary
    accuracy, *confidences = (found[0].values / weighed.sum() + 0.5).tolist()
    check = Reliability(accuracy, tuple(confidences), found[0].noise / float(weighed.sum()))
    return replace(summary, check=check, cap=cap)


def _plan_findings(
    task: Task, layer: int, census: Census, people: float, budget: _Budget, agreement: float
) -> Planner[FindingSummary]:
    """One logistic regression for each finding, under one bound on a person."""
    count, cap = len(task.classes), census.cap(budget.noise / math.sqrt(PREVALENCES))
    view = yield from _centred(task, layer, people / budget.noise / count, people, budget)
    found, logs = yield [
        ask.Prevalences(share=budget.take(PREVALENCES), cap=cap),
        ask.LogRadius(share=budget.take(RADIUS), view=view),
    ]
    view = _resized(view, logs, people)
    rows = max(float(census.weights(cap).values.sum()), census.weights(cap).noise, 1.0)
    share, doubt = (found.values[1:] + found.values[0]) / rows, math.sqrt(2) * found.noise / rows
    prevalence = share.clip(least := min(doubt / 2 + LEAST_PREVALENCE, 0.5), 1 - least)

    moments, positives = budget.take(MOMENTS), budget.take(POSITIVES)
    steps, spent = _steps(people, count * view.directions), budget.left
    rate = _learning_rate(np.diag(2 * people * np.minimum(prevalence, 1 - prevalence)), budget, steps)
    head = Weights(view, np.zeros((count, view.directions + 1)), logit(prevalence))
    head, taken = yield from _descended(head, rate, budget, steps)
    slopes, midpoints = np.full(count, 0.5), np.zeros(count)
    terms: dict[str, Any] = {
        "head": head,
        "memorised": np.zeros(count),
        "influence": _lasting(steps * np.diag(rate)),
        "cap": cap,
    }
    asked = [
        ask.LogitMoments(share=share, positives=of_positives, **terms)
        for share, of_positives in ((moments, False), (positives, True))
    ]
    if taken == steps and (totals := (yield from _last_round(asked, head, agreement))):
        slopes, midpoints = _discriminant(totals[0], totals[1], rows, prevalence)
    fitted = _on_features(head, task.space(layer).focus(view.directions))
    calibrated = Head(slopes[:, None] * fitted.weights, slopes * (fitted.biases - midpoints))
    descent = Descent(calibrated, budget.noise / math.sqrt(spent))
    pictures = float(census.rows().sum())
    return FindingSummary(
        list(task.classes), layer, share * pictures, doubt * pictures, pictures, descent, people=people, cap=cap
    )


def _discriminant(moments: Total, positives: Total, rows: float, prevalence: Floats) -> tuple[Floats, Floats]:
    """For z ~ N(μ_y, v), the evidence is (μ₁ − μ₀) / v · (z − (μ₀ + μ₁) / 2). Returns that slope and midpoint."""
    mean, square = LOGIT_BOUND * moments.values[0] / rows, LOGIT_BOUND**2 * moments.values[1] / rows
    spread = prevalence * (1 - prevalence)
    gap = (LOGIT_BOUND * positives.values / rows - prevalence * mean) / spread
    noise = LOGIT_BOUND * np.hypot(positives.noise, prevalence * moments.noise) / rows / spread
    # Each gap is shrunk toward that of the other findings, and all toward none. A floor keeps the head's ranking.
    trust = 1 / (noise**2 + 1)
    usual = max(float(trust @ gap / (trust.sum() + USUAL_GAP_PRECISION)), 0.0)
    gap = np.maximum(usual + (gap - usual) * trust, LEAST_GAP)
    # So is each variance. Its noise may only make the model less confident.
    variance, doubt = square - mean**2 - spread * gap**2, LOGIT_BOUND**2 * moments.noise / rows
    variance = variance.mean() + (variance - variance.mean()) / (1 + doubt**2)
    variance = np.maximum(np.hypot(variance.clip(0), doubt), np.maximum(gap / 2, LEAST_VARIANCE))
    return gap / variance, mean + (0.5 - prevalence) * gap


def _centred(task: Task, layer: int, strength: float, people: float, budget: _Budget) -> Planner[View]:
    """Scans share most of a feature, and clipping would waste a person's bound on that part. So find the centre.

    Each step is c ← c + r·mean(x / |x|). Its noise grows with the radius r, which the step before has shrunk.
    """
    space = task.space(layer)
    focus = space.focus(next((count for size, count in FOCUS if strength < size), space.width))
    view = View(layer, len(focus), space.centre(focus), space.length(focus))
    error = len(focus) * (budget.noise / people) ** 2  # |noise|² of a mean that had the whole budget
    share = float(np.clip(CENTRING_GAIN * math.sqrt(error), *CENTRING)) / CENTRING_STEPS
    error, offset = error / share, FIRST_OFFSET
    for _ in range(CENTRING_STEPS):
        if offset**2 / (offset + error) < share:  # the step would gain less than it costs
            break
        sums, logs = yield [
            ask.Directions(share=budget.take(share), view=view),
            ask.LogRadius(share=budget.take(RADIUS), view=view),
        ]
        mean, radius = shrunk(sums.values[0] / people, error / len(focus)), _resized(view, logs, people).radius
        moved = float(mean @ mean)
        left = max(1 - moved, LEAST_SPREAD)
        offset = min((error * moved / (moved + error) + moved**2 / 4) / left, FIRST_OFFSET)
        view = View(layer, len(focus), view.centre + radius * mean, radius * math.sqrt(left))
    return view


def _resized(view: View, logs: Total, people: float) -> View:
    """With the geometric mean of the distances as its radius, as far as the noise lets that be known."""
    trust = 1 / (1 + (logs.noise / people / RADIUS_DOUBT) ** 2)
    factor = math.exp(min(max(trust * logs.values.item() / people, -1), 1))
    return msgspec.structs.replace(view, radius=view.radius * factor)


def _steps(people: float, values: int) -> int:
    return int(min(max(DRAWS_PER_PERSON * people / values, FEWEST_STEPS), MOST_STEPS))


def _learning_rate(curvature: Floats, budget: _Budget, steps: int) -> Floats:
    """η = (σ√T·I / LOGIT_NOISE + CURVATURE·L)⁻¹, for T steps with noise σ, and a loss whose Hessian is about L."""
    deviation = budget.noise * math.sqrt(steps / budget.left)
    damping = deviation * math.sqrt(steps) / LOGIT_NOISE * np.eye(len(curvature))
    return np.linalg.inv(damping + CURVATURE * curvature).astype(np.float64)


def _descended(head: Weights, rate: Floats, budget: _Budget, steps: int) -> Planner[tuple[Weights, int]]:
    """Full-batch gradient descent with Nesterov's momentum: v ← βv + (1 − β)·η·g(W + βv), and W ← W + v."""
    share, velocity = budget.take(budget.left) / steps, np.zeros_like(head.matrix)
    for step in range(steps):
        ahead = msgspec.structs.replace(head, matrix=head.matrix + MOMENTUM * velocity)
        try:
            (gradient,) = yield [ask.Gradient(share=share, head=ahead)]
        except OutOfRounds:
            return head, step
        velocity = MOMENTUM * velocity + (1 - MOMENTUM) * rate @ gradient.values
        head = msgspec.structs.replace(head, matrix=head.matrix + velocity)
    return head, steps


def _last_round(asked: Sequence[Question], head: Weights, agreement: float) -> Planner[Sequence[Total]]:
    try:
        return (yield [*asked, *([ask.Agreement(share=agreement, head=head)] if agreement else [])])
    except OutOfRounds:
        return []


def _lasting(added: Floats) -> Floats:
    """What is left of a picture's push on its own logits. It stops pushing once it is fitted, and others push back."""
    return added / (1 + added / MOST_MEMORISED)


def _contrasts(matrix: Floats) -> Floats:
    """For each class, how much `matrix` stretches the contrast of that class with all others."""
    centring = np.eye(len(matrix)) - 1 / len(matrix)
    return np.diag(centring @ matrix @ centring) / np.diag(centring)


def _on_features(head: Weights, focus: Floats) -> Head:
    within = Head(head.matrix[:, :-1], head.matrix[:, -1] * BIAS_INPUT)
    return within.uncentred(head.view.centre, head.view.radius).unfocused(focus)
