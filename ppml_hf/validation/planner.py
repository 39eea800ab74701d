"""A pooled validation of one model or of several: two rounds of questions, and the scores that they give.

A small round finds where the predictions lie (`bins.py`). The other counts the outcomes in bins that are laid there
(`questions.py`), and the scores follow from those counts (`scores.py`, `pairing.py`). Where a site may be lost, a study
asks the second round in two halves.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ppml_hf.analyses.rounds import Planner, Total
from ppml_hf.models.scored import NUMBERS, defined
from ppml_hf.models.scores import Z_95
from ppml_hf.storage.records import Floats, plain
from ppml_hf.validation import pairing
from ppml_hf.validation.bins import Located
from ppml_hf.validation.groups import Grouping
from ppml_hf.validation.questions import Locate, Part, Scale, Validate
from ppml_hf.validation.results import Comparison, Estimate, Group, NetBenefit, Validation
from ppml_hf.validation.scores import Draws, Histograms
from ppml_hf.validation.terms import SPECIFICITY

if TYPE_CHECKING:
    from ppml_hf.studies.study import Study

__all__ = ["Estimate", "Reporting", "Scale", "Validation", "plan_comparison", "plan_validation"]
USUAL_PEOPLE = 1000  # before any have been counted
LEAST_SIGNAL = 25  # people / noise, below which a locating round would show nothing
WANTED_SIGNAL, LOCATING_SHARES = 55, (0.04, 0.15)  # people / noise within that round, and its least and most share
GROUPS_SHARE, PAIRS_SHARE = 0.4, 0.07  # of the second round, where it has such questions
FEWEST_DRAWS, MOST_DRAWS, DRAWN_CELLS = 240, 1000, 400_000
THRESHOLDS = [0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]


@dataclass(frozen=True)
class Reporting:
    """What the study file asks for beside the scores."""

    specificity: float = SPECIFICITY
    groupings: Sequence[Grouping] = ()

    @classmethod
    def of(cls, study: "Study") -> "Reporting":
        return cls(study.subject.specificity, study.groupings)


def plan_validation(
    fit: object, scale: Scale, people: float, noise: float, reporting: Reporting | None = None
) -> Planner[Validation]:
    """Of a model that the study has trained. `people` is about how many are held out."""
    return (yield from plan_comparison({"": (fit, scale)}, people, noise, reporting or Reporting())).first


def plan_comparison(
    models: Mapping[str, tuple[object, Scale]], people: float | None, noise: float, reporting: Reporting
) -> Planner[Comparison]:
    """It takes the whole budget of those who are asked. `people` is None where nobody has counted them."""
    located, left = yield from _locate([(plain(fit), scale) for fit, scale in models.values()], people, noise)
    first, *others = located
    groupings = reporting.groupings
    for_groups = left * GROUPS_SHARE if groupings else 0.0
    for_pairs = left * PAIRS_SHARE if others else 0.0
    whole = [model.question((left - for_groups - for_pairs) / len(located), noise) for model in located]
    parted = [
        model.question(for_groups / len(located) / len(groupings), noise, by, len(grouping.names))
        for model in located
        for by, grouping in enumerate(groupings)
    ]
    pairs = [pairing.comparing(first, other, for_pairs / len(others), noise) for other in others]
    totals = iter(answered := (yield [*whole, *parted, *pairs]))

    seen = [_histograms(question, next(totals))[0] for question in whole]
    by_group, found = iter([_histograms(question, next(totals)) for question in parted]), []
    for histograms in seen:
        groups = {g.title: _groups(g, next(by_group), answered[0].roster, reporting.specificity) for g in groupings}
        found.append(_validation(histograms, reporting.specificity, groups))
    scores = [validation.scores[validation.headline] for validation in found]
    sampled = [
        pairing.sampled_share(score, histograms.redrawn(_draws(histograms), noisy=False).headline) if others else 0
        for score, histograms in zip(scores, seen, strict=True)
    ]
    differences = {}
    for place, (name, question) in enumerate(zip(list(models)[1:], pairs, strict=True), 1):
        alike = pairing.correlation(question, next(totals), seen[0], seen[place])
        differences[name] = pairing.difference(scores[0], scores[place], alike * sampled[0] * sampled[place])
    return Comparison(dict(zip(models, found, strict=True)), differences, answered[0].roster)


def _locate(
    models: Sequence[tuple[object, Scale]], people: float | None, noise: float
) -> Planner[tuple[list[Located], float]]:
    """With the share of the budget that is left."""
    scale = models[0][1]
    # A person's weight lies between that of people with one row, and of those with many.
    weight = max(USUAL_PEOPLE if people is None else people, 0) / math.sqrt(scale.most_rows)
    signal = weight / (noise * math.sqrt(scale.axes * len(models)))
    if people is not None and signal < LEAST_SIGNAL:
        return [Located.guessed(fit, its_scale, weight) for fit, its_scale in models], 1.0
    share = float(np.clip((WANTED_SIGNAL / signal) ** 2, *LOCATING_SHARES))
    questions = [Locate(fit, its_scale, share=share / len(models)) for fit, its_scale in models]
    totals = yield questions
    answers = [_parts(asked.parts, total.values, total.noise) for asked, total in zip(questions, totals, strict=True)]
    # All models score the same people, so their counts of them are averaged.
    sizes = np.mean([counts["sizes"] for counts, _ in answers], 0)
    sizes = sizes.clip(max(answers[0][1]["sizes"] / math.sqrt(len(models)), 1))
    return [Located.of(*model, *answer, sizes) for model, answer in zip(models, answers, strict=True)], 1 - share


def _parts(parts: Mapping[str, Part], values: Floats, noise: float) -> tuple[dict[str, Floats], dict[str, float]]:
    """In people, and the deviation of the noise on each."""
    pieces = np.split(values, np.cumsum([part.size for part in parts.values()])[:-1])
    counts = {
        name: piece.reshape(part.shape) / part.length for (name, part), piece in zip(parts.items(), pieces, strict=True)
    }
    return counts, {name: noise / part.length for name, part in parts.items()}


def _histograms(question: Validate, total: Total) -> list[Histograms]:
    """Of each group."""
    by_group = total.values.reshape(question.groups, -1)
    return [Histograms(question, *_parts(question.parts, values, total.noise)) for values in by_group]


def _draws(seen: Histograms) -> int:
    return int(np.clip(DRAWN_CELLS / (seen.counts["outcomes"].size * seen.question.groups), FEWEST_DRAWS, MOST_DRAWS))


def _validation(seen: Histograms, specificity: float, groups: dict[str, dict[str, Group]]) -> Validation:
    scale, estimate, redrawn = seen.question.scale, seen.estimate, seen.redrawn(_draws(seen))
    is_number = scale.kind == "number"
    benefits = [] if is_number or not scale.is_risk else [_net_benefit(estimate, redrawn, line) for line in seen.shown]
    return Validation(
        _scores(estimate, redrawn, specificity),
        _people(seen),
        seen.curves(),
        time=scale.horizon if scale.kind == "survival" else None,
        most_rows=scale.most_rows,
        largest_error=seen.question.largest_error if is_number else None,
        chosen_specificity=None if is_number else specificity,
        net_benefit=[benefit for benefit in benefits if benefit],
        groups=groups,
    )


def _groups(
    grouping: Grouping, seen: Sequence[Histograms], roster: tuple[int, ...] | None, specificity: float
) -> dict[str, Group]:
    """A site that was lost is no group."""
    return {
        name: Group(_people(group), _scores(group.estimate, group.redrawn(_draws(group)), specificity))
        for place, (name, group) in enumerate(zip(grouping.names, seen, strict=True))
        if grouping.column or roster is None or place in roster
    }


def _scores(estimate: Draws, redrawn: Draws, specificity: float) -> dict[str, Estimate]:
    draws = redrawn.scores(specificity)
    return {
        name: _estimate(score.item(), draws[name], is_share=name == "brier" or name not in NUMBERS)
        for name, score in estimate.scores(specificity).items()
    }


def _net_benefit(estimate: Draws, redrawn: Draws, line: int) -> NetBenefit | None:
    if not 0 < (prevalence := estimate.prevalence(line).item()) < 1:
        return None
    benefits = [_estimate(estimate.net_benefit(line, t).item(), redrawn.net_benefit(line, t)) for t in THRESHOLDS]
    return NetBenefit(estimate.seen.name_of(line), prevalence, THRESHOLDS, benefits)


def _estimate(score: float, draws: Floats, is_share: bool = False) -> Estimate:
    """With the middle 95% of the draws, in which one without the score counts against both ends.

    A score whose interval has no end is undetermined, and its estimate would be the noise's.
    """
    outside = int(0.025 * (len(draws) + 1)) - 1
    low = defined(np.sort(np.where(np.isnan(draws), -np.inf, draws))[outside])
    high = defined(np.sort(np.where(np.isnan(draws), np.inf, draws))[-1 - outside])
    if low is not None and high is not None:
        return Estimate(defined(float(np.clip(score, low, high))), low, high)
    return Estimate(defined(score), 0.0, 1.0) if is_share else Estimate(None, None, None)


def _people(histograms: Histograms) -> Estimate:
    name = "people" if "people" in histograms.counts else "outcomes"
    cells = histograms.counts[name]
    people, margin = cells.sum() / len(cells), Z_95 * histograms.noise[name] * math.sqrt(cells.size) / len(cells)
    return Estimate(*(float(max(round(count), 0)) for count in (people, people - margin, people + margin)))
