"""How close a study's validation comes to the exact scores of its held-out people, and how often it holds them.

python -m benchmarks.validation [--people 1000] [--epsilon 1] [--repeats 200] [--cases good ties]

Ten sites with one colluder, and simulated noise. Every repeat draws new people.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from ppml_hf.analyses.owner.answering import answer_at_home
from ppml_hf.models.evaluation import Evaluation, NumberEvaluation, SurvivalEvaluation
from ppml_hf.models.scored import Scored
from ppml_hf.privacy.owner.gaussian import SimulatedGaussian
from ppml_hf.validation.planner import Scale, Validation, plan_validation
from ppml_hf.validation.site import Validated, ValidationSite

Case = tuple[Scored, Scale]
HORIZON = 10.0


def classes(
    generator: np.random.Generator,
    count: int,
    apart: float = 1.2,
    rate: float = 0.3,
    slope: float = 1.0,
    shift: float = 0.0,
    step: float = 0.0,
) -> Case:
    """Normal scores, `apart` deviations between the classes. The model's logits are scaled, shifted and rounded."""
    ill = generator.random(count) < rate
    evidence = apart * (generator.normal(size=count) + apart * (ill - 0.5))
    evidence = step * np.round(evidence / step) if step else evidence
    chances = expit(np.log(rate / (1 - rate)) + shift + slope * evidence)
    scored = Evaluation(("well", "ill"), ill.astype(int), np.c_[1 - chances, chances], (chances > rate).astype(int))
    return scored, Scale("classes", ["well", "ill"], [1 - rate, rate])


def survival(
    generator: np.random.Generator,
    count: int,
    effect: float = 0.8,
    rate: float = 0.07,
    whole_times: bool = False,
    late: bool = False,
) -> Case:
    rates = rate * np.exp(effect * generator.normal(size=count))
    entered = generator.uniform(-6, 6, count).clip(0) if late else np.zeros(count)
    event, loss = entered + generator.exponential(1 / rates), entered + generator.uniform(0, 25, count)
    if whole_times:
        event, loss = 2 * np.ceil(event / 2), 2 * np.ceil(loss / 2)
    risks = -np.expm1(-HORIZON * rates)
    scored = SurvivalEvaluation(np.minimum(event, loss), event <= loss, risks, HORIZON, entered if late else None)
    return scored, Scale("survival", [], [float(-np.expm1(-HORIZON * rate))], horizon=HORIZON)


def number(generator: np.random.Generator, count: int, error: float = 0.8, skewed: bool = False) -> Case:
    predicted, errors = generator.normal(size=(2, count))
    errors = (np.exp(0.7 * errors) - 1.28) if skewed else errors
    return NumberEvaluation(predicted + error * errors, predicted), Scale(
        "number", [], [0.0], float(np.hypot(1, error))
    )


CASES: dict[str, Callable[[np.random.Generator, int], Case]] = {
    "ordinary": classes,
    "even": partial(classes, rate=0.5),
    "fifth": partial(classes, rate=0.2),
    "rare": partial(classes, rate=0.05, apart=2.3),
    "good": partial(classes, apart=3.5),
    "overconfident": partial(classes, slope=6),
    "shifted": partial(classes, shift=4),
    "narrow": partial(classes, slope=0.01),
    "narrow_and_shifted": partial(classes, slope=0.02, shift=1.5),
    "ties": partial(classes, step=2),
    "survival": survival,
    "strong_and_early": partial(survival, effect=2, rate=0.5),
    "tied_times": partial(survival, effect=1.5, rate=0.15, whole_times=True),
    "late_entry": partial(survival, late=True),
    "number": number,
    "close_number": partial(number, error=0.03),
    "skewed_number": partial(number, skewed=True),
}


def validated(scored: Scored, scale: Scale, epsilon: float, seed: int = 0) -> Validation:
    noise = SimulatedGaussian(epsilon, seed=seed, sites=10, colluders=1)
    outcome = Validated(scale.kind, len(scale.names), getattr(scored, "entered", None) is not None)
    site = ValidationSite(dict, lambda fit: scored, lambda fit: 1, outcome)
    return answer_at_home(plan_validation({}, scale, len(set(scored.person_numbers)), noise.scale(1, 1)), [site], noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1000)
    parser.add_argument("--epsilon", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    args = parser.parse_args()
    print("| case | score | exact | bias | within 0.03 | width | held | each other score held |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    for case in args.cases:
        runs: dict[str, list[list[float | None]]] = {}
        for seed in range(args.repeats):
            scored, scale = CASES[case](np.random.default_rng([seed, 1]), args.people)
            for name, found in validated(scored, scale, args.epsilon, seed).scores.items():
                runs.setdefault(name, []).append([scored.scores[name], found.estimate, found.low, found.high])
        tables = {name: np.array(lines, float).T for name, lines in runs.items()}
        held = {name: 1 - np.mean((exact < low) | (exact > high)) for name, (exact, _, low, high) in tables.items()}
        first = next(name for name in ("concordance", "auc", "root_mean_squared_error") if name in tables)
        exact, estimates, low, high = tables[first]
        others = ", ".join(f"{name} {share:.0%}" for name, share in held.items() if name != first)
        print(
            f"| {case} | {first} | {exact.mean():.3f} | {np.nanmean(estimates - exact):+.3f} | "
            f"{np.mean(abs(estimates - exact) <= 0.03):.0%} | {np.nanmedian(high - low):.3f} | {held[first]:.0%} | "
            f"{others} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
