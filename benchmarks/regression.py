"""A study's regression: how often its intervals cover the truth, how wide they are, and how well it predicts.

python -m benchmarks.regression [coverage] [widths] [prediction] [--studies 200] [--draws 20] [--tables FOLDER]

`widths` needs lifelines, which the `dev` extra leaves out because it pins an older pandas: `pip install lifelines`.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppml_hf.public.storage import cards
from ppml_hf.public.tables.column import Column
from ppml_hf.public.tables.outcomes import Number, Survival
from ppml_hf.public.tables.schema import Schema
from ppml_hf.workflows.interval_widths import NO_NOISE, simulated_regression
from tests.support.cohorts import TRUTH, Hospitals, hospitals

SCENARIOS: dict[str, dict[str, Any]] = {
    "classes": {"kind": "classes"},
    "classes, 5% positives": {"kind": "classes", "share": 0.05},
    "a number, skewed": {"kind": "number"},
    "survival": {"kind": "survival"},
    "survival, 5% events": {"kind": "survival", "share": 0.04},
    "classes, sites confound strongly": {"kind": "classes", "confounding": 1.2},
    "a number, four rows a person": {"kind": "number", "visits": 4},
}
FRAMINGHAM = ["male", "age", "cigsPerDay", "totChol", "sysBP", "BMI", "glucose", "diabetes"]
PIMA = ["Pregnancies", "Glucose", "BloodPressure", "BMI", "DiabetesPedigreeFunction", "Age"]
ROTTERDAM = ["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon", "chemo"]
SUPPORT = ["age", "sex", "dzclass", "num.co", "scoma", "meanbp", "hrt", "temp", "crea"]


def wide_column(name: str, cells: pd.Series) -> Column:
    """Bounds from 0 to a power of ten that is at least three times the largest value."""
    if not pd.api.types.is_numeric_dtype(cells):
        return Column(name, "sensitive", "category", values=tuple(cells.value_counts().index))
    whole = (cells.dropna() % 1 == 0).all()
    high = 1 if cells.max() == 1 else 10 ** np.ceil(np.log10(3 * cells.max()))
    return Column(name, "sensitive", "integer" if whole else "real", (0, float(high)))


def table(folder: Path, name: str, label: str, columns: list[str] | None = None, **outcome: Any) -> Hospitals:
    frame = pd.read_csv(folder / name)
    frame = frame.dropna(subset=columns).reset_index(drop=True) if columns else frame
    listed = tuple(wide_column(own, frame[own]) for own in columns or frame.columns.drop(label))
    classes = () if isinstance(outcome.get("outcome"), Number) else ("0", "1")
    return Hospitals(Schema(label, classes, listed, "1" if classes else None, **outcome), frame)


def shared_out(cohort: Hospitals, sites: int, seed: int) -> Hospitals:
    places = np.random.default_rng(seed).permutation(len(cohort.frame)) % sites
    return Hospitals(cohort.schema, cohort.frame.assign(site=places))


def coverage(studies: int) -> Iterator[list[str]]:
    yield ["outcome", "ε", "covered", "by the worst and best term", "undetermined"]
    for name, scenario in SCENARIOS.items():
        scores: dict[int, list[dict[str, float]]] = {1: [], 4: []}  # each term's error, in standard errors
        for seed in range(studies):
            cohort = hospitals(seed=seed, **scenario)
            parts = cohort.parts()
            for epsilon, own in scores.items():
                found = simulated_regression(cohort.schema, parts, epsilon, 1, [seed, epsilon]).effects
                known = [(e.term.name, e.estimate, e.error) for e in found if e.estimate is not None]
                own.append({term: (value - TRUTH[term]) / error for term, value, error in known if term in TRUTH})
        for epsilon, own in scores.items():
            errors = pd.DataFrame(own, columns=list(TRUTH)).abs()
            covered = (errors < 1.96).sum() / errors.count()
            shares = f"{covered.mean():.1%}", f"{covered.min():.1%}, {covered.max():.1%}"
            yield [name, str(epsilon), *shares, f"{errors.isna().to_numpy().mean():.1%}"]


def plain_errors(cohort: Hospitals) -> pd.DataFrame:
    """Without the sites' intercepts, which only widen the plain fit's intervals."""
    design = cohort.design().filter(regex="^(?!site_)")
    if not isinstance(cohort.schema.outcome, Survival):
        return cohort.reference(design)
    from lifelines import CoxPHFitter

    rows = cohort.rows()
    times, events = cohort.schema.outcome.censored(rows.labels, rows.measured)
    fitted = CoxPHFitter().fit(design.assign(time=times, event=events), "time", "event")
    return pd.DataFrame({"estimate": fitted.params_, "error": fitted.standard_errors_})


def widths(folder: Path, draws: int) -> Iterator[list[str]]:
    yield ["data", "terms", "width at ε = 1", "at ε = 4", f"largest gap at ε = {NO_NOISE:g}, in standard errors"]
    cohorts = {
        "Framingham": table(folder, "framingham.csv", "TenYearCHD", FRAMINGHAM),
        "Pima": table(folder, "pima.csv", "Outcome", PIMA),
        "Rotterdam, survival": table(
            folder, "rotterdam.csv", "death", ROTTERDAM, outcome=Survival(time="dtime", horizon=3650)
        ),
        "SUPPORT, length of stay": table(folder, "support2.csv", "slos", SUPPORT, outcome=Number(bounds=(0, 365))),
    }
    for name, cohort in cohorts.items():
        first = shared_out(cohort, 10, 0)
        plain, adjusted, cells = plain_errors(first), first.reference(), []
        for epsilon in (1, 4):
            ratios = []
            for seed in range(draws):
                found = simulated_regression(
                    cohort.schema, shared_out(cohort, 10, seed).parts(), epsilon, 1, seed
                ).effects
                ratios += [own.error / plain.error[own.term.name] for own in found if own.term.name in plain.index]
            cells.append(f"{np.median(ratios):.2f}")
        exact = simulated_regression(cohort.schema, first.parts(), NO_NOISE, 1).effects
        gaps = (pd.Series({own.term.name: own.estimate for own in exact}) - adjusted.estimate) / adjusted.error
        yield [name, str(len(plain)), *cells, f"{gaps.abs().max():.2f}"]


def prediction(folder: Path, draws: int) -> Iterator[list[str]]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    yield ["data", "AUC", "calibration slope", "chose regression", "one site alone", "no privacy"]
    for name, cohort in {
        "Framingham": table(folder, "framingham.csv", "TenYearCHD"),
        "Pima": table(folder, "pima.csv", "Outcome"),
    }.items():
        found = []
        for seed in range(draws):
            split = shared_out(cohort, 10, seed)  # two of ten parts are the test
            frame, held = split.frame, split.frame.site >= 8
            model = Hospitals(cohort.schema, frame[~held]).studied(1, seed).model
            scores = model.scored(cohort.rows(frame[held])).scores
            x, y = split.design().filter(regex="^(?!site_)"), frame[cohort.schema.label]
            x = (x - x.mean()) / x.std()
            plain = (
                LogisticRegression().fit(x[own], y[own]).decision_function(x[held]) for own in (frame.site == 0, ~held)
            )
            found.append(
                [
                    scores["auc"],
                    scores["calibration_slope"],
                    bool(model.equation),
                    *(roc_auc_score(y[held], own) for own in plain),
                ]
            )
        auc, slope, chosen, alone, whole = np.mean(found, axis=0)
        yield [name, f"{auc:.3f}", f"{slope:.2f}", f"{chosen:.0%}", f"{alone:.3f}", f"{whole:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["coverage", "widths", "prediction"])
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--tables", type=Path, default=Path("../shared/data/tables"))
    args = parser.parse_args()
    parts = {
        "coverage": coverage(args.studies),
        "widths": widths(args.tables, args.draws),
        "prediction": prediction(args.tables, args.draws),
    }
    with warnings.catch_warnings(action="ignore"):
        for name in args.parts:
            header, *lines = parts[name]
            print(cards.table(header, lines), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
