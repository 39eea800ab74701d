"""How often the intervals of a study that compares three models hold the truth, on cohorts drawn to break them.

python -m benchmarks.comparison [--people 1000] [--epsilon 2] [--repeats 200] [--cases ordinary rare]

Ten sites with one colluder, and simulated noise. Every repeat draws new people. The truth is the score of 200,000.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.models.evaluation import Evaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.models.scored import Scored
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.validation.planner import Reporting, Scale, plan_comparison
from ppml_hf.validation.results import Comparison
from ppml_hf.validation.site import Validated, ValidationSite

Case = tuple[list[Scored], Scale]
POPULATION, HORIZON = 200_000, 10.0
SKILLS = np.array([1, 0.85, 0.6])  # of the three models, as a share of the first one's


def _errors(generator: np.random.Generator, shape: tuple[int, ...], alike: float) -> np.ndarray:
    """Standard normal for each model, and correlated by `alike` between them."""
    shared, *own = generator.normal(size=(1 + len(SKILLS), *shape))
    return np.sqrt(alike) * shared + np.sqrt(1 - alike) * np.array(own)


def classes(
    generator: np.random.Generator,
    count: int,
    apart: float = 1.4,
    rate: float = 0.3,
    alike: float = 0.6,
    skills: np.ndarray = SKILLS,
    visits: float = 0.0,
    slips: float = 0.0,
) -> Case:
    """With `visits`, a person has so many more rows on average, and the ill twice as many. Half of an error lasts.

    For the share `slips` of the rows, a model mistakes the class.
    """
    ill, errors = generator.random(count) < rate, _errors(generator, (count,), alike)
    people = np.repeat(np.arange(count), 1 + generator.poisson(visits * (1 + ill)))
    ill, errors = ill[people], errors[:, people]
    if visits:
        errors = (errors + _errors(generator, people.shape, alike)) / np.sqrt(2)
    found: list[Scored] = []
    for error, own in zip(errors, apart * skills, strict=True):
        seen = ill ^ (generator.random(len(ill)) < slips)
        chances = expit(np.log(rate / (1 - rate)) + own * (error + own * (seen - 0.5)))
        answers = np.c_[1 - chances, chances], (chances > rate).astype(int)
        found.append(Evaluation(("well", "ill"), ill.astype(int), *answers, people=people, most_rows=1))
    return found, Scale("classes", ["well", "ill"], [1 - rate, rate])


def three_classes(generator: np.random.Generator, count: int) -> Case:
    labels = generator.choice(3, count, p=[0.45, 0.4, 0.15])
    logits = 1.3 * SKILLS[:, None, None] * np.eye(3)[labels] + _errors(generator, (count, 3), 0.6)
    found: list[Scored] = [Evaluation(tuple("abc"), labels, softmax(own, 1), own.argmax(1)) for own in logits]
    return found, Scale("classes", list("abc"), [1 / 3] * 3)


def survival(generator: np.random.Generator, count: int) -> Case:
    signal, errors = generator.normal(size=count), _errors(generator, (count,), 0.6)
    event, loss = generator.exponential(1 / (0.07 * np.exp(signal))), generator.uniform(0, 25, count)
    risks = -np.expm1(-HORIZON * 0.07 * np.exp(0.7 * (SKILLS[:, None] * signal + 0.6 * errors)))
    found: list[Scored] = [SurvivalEvaluation(np.minimum(event, loss), event <= loss, own, HORIZON) for own in risks]
    return found, Scale("survival", [], [0.5], horizon=HORIZON)


def number(generator: np.random.Generator, count: int) -> Case:
    truth, errors = 10 + 3 * generator.normal(size=count), _errors(generator, (count,), 0.6)
    found: list[Scored] = [NumberEvaluation(truth, truth + own) for own in errors / SKILLS[:, None]]
    return found, Scale("number", [], [50.0], 25.0)  # as from the bounds 0 and 100


CASES: dict[str, Callable[[np.random.Generator, int], Case]] = {
    "ordinary": classes,
    "unrelated": partial(classes, alike=0),
    "near_identical": partial(classes, alike=0.995, skills=np.array([1, 1, 0.98])),
    "strong": partial(classes, apart=2.6, alike=0.8),
    "seldom_far_apart": partial(classes, apart=3, alike=0.98, skills=np.ones(3), slips=0.05),
    "rare": partial(classes, rate=0.05),
    "repeat_visits": partial(classes, visits=2),
    "three_classes": three_classes,
    "survival": survival,
    "number": number,
}


def compared(scored: list[Scored], scale: Scale, epsilon: float, seed: int = 0) -> Comparison:
    noise = SimulatedGaussian(epsilon, seed=seed, sites=10, colluders=1)
    site = ValidationSite(int, scored.__getitem__, lambda fit: 1, Validated(scale.kind, len(scale.names)))
    models = {str(place): (place, scale) for place in range(len(scored))}
    return answer_at_home(plan_comparison(models, None, noise.scale(1, 1), Reporting()), [site], noise)


def coverage(case: str, people: int, epsilon: float, repeats: int) -> dict[str, tuple[float, float]]:
    """For each score, and for the differences: the share of intervals that hold the truth, and their median width."""
    truths = [scored.scores for scored in CASES[case](np.random.default_rng(0), POPULATION)[0]]
    rows: dict[str, list[tuple[float, float | None, float | None]]] = {}
    for seed in range(repeats):
        found = compared(*CASES[case](np.random.default_rng([seed, 2]), people), epsilon, seed)
        for place, (name, model) in enumerate(found.models.items()):
            if place:
                truth, difference = truths[place][found.score] - truths[0][found.score], found.differences[name]
                rows.setdefault("difference", []).append((truth, difference.low, difference.high))
            for score, own in model.scores.items():
                rows.setdefault(score, []).append((truths[place][score], own.low, own.high))
    tables = {name: np.array(rows[name], float).T for name in dict.fromkeys([found.score, "difference", *rows])}
    return {
        name: (1 - np.mean((truth < low) | (truth > high)), np.nanmedian(high - low))
        for name, (truth, low, high) in tables.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1000)
    parser.add_argument("--epsilon", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    args = parser.parse_args()
    print("| case | score | held | width | difference held | width | each other score held |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for case in args.cases:
        (score, first), (_, difference), *others = coverage(case, args.people, args.epsilon, args.repeats).items()
        cells = (f"{held:.1%} | {width:.3f}" for held, width in (first, difference))
        rest = ", ".join(f"{name} {held:.0%}" for name, (held, _) in others)
        print(f"| {case} | {score} | {' | '.join(cells)} | {rest} |", flush=True)


if __name__ == "__main__":
    main()
