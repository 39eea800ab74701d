"""A study's regression: its false findings, whether its intervals hold the plain fit, their widths, its predictions.

python -m benchmarks.regression [null] [real] [prediction] [--cohorts 600] [--draws 40] [--tables FOLDER]

The plain fit is that of `study simulate`, which tests/analyses/regression/test_validity.py holds to statsmodels'.
"""

import argparse
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppml_hf.analyses.histograms.provider.training import SwampedError
from ppml_hf.analyses.regression.effects import Effect
from ppml_hf.storage import cards
from ppml_hf.workflows.forecast.intervals import holds, simulated_regression
from ppml_hf.workflows.forecast.plain_fit import plain_effects
from tests.support.cohorts import Hospitals
from tests.support.drawn_cohorts import NULL_TERM, drawn_cohort
from tests.support.real_tables import FOLDER, TABLES

SIGNIFICANT = 0.05


def compared(cohort: Hospitals, epsilon: float, seed: int) -> list[dict[str, Any]]:
    """A line for each term that the plain fit determines. A study that is stopped as hopeless determines none."""
    parts = cohort.parts()
    try:
        regression = simulated_regression(cohort.schema, parts, epsilon, colluders=1, seed=[seed, int(epsilon)])
    except SwampedError:
        return [{"term": NULL_TERM, "epsilon": epsilon, "undetermined": True, "significant": False}]
    plain = plain_effects(cohort.schema, parts, [effect.term for effect in regression.effects], regression.limits)
    return lines_of(regression.effects, plain, epsilon)


def lines_of(effects: Sequence[Effect], plain: Sequence[Effect], epsilon: float) -> list[dict[str, Any]]:
    return [
        {
            "term": effect.term.name,
            "epsilon": epsilon,
            "undetermined": effect.estimate is None,
            "significant": (effect.p_value or 0) < SIGNIFICANT and effect.estimate is not None,
            "plainly significant": (reference.p_value or 0) < SIGNIFICANT,
            "held": np.nan if effect.estimate is None else float(holds(effect, reference)),
            "width": effect.error / reference.error,
        }
        for effect, reference in zip(effects, plain, strict=True)
        if reference.estimate is not None
    ]


def null_table(lines: pd.DataFrame) -> Iterator[list[str]]:
    """`lines` has one for each study and each kind of cohort that it belongs to."""
    yield [
        "cohorts",
        "studies",
        "plain fit",
        *(f"ε = {e}: {name}" for e in (1, 4) for name in ("significant", "undetermined")),
    ]
    for trait, found in lines.groupby("trait", sort=False):
        shares = found.groupby("epsilon")[["significant", "undetermined"]].mean().to_numpy().ravel()
        plain = found["plainly significant"].mean()
        yield [str(trait), str(len(found) // 2), *(f"{100 * share:.1f}" for share in (plain, *shares))]


def false_findings(cohorts: int, first: int) -> Iterator[list[str]]:
    lines = []
    for seed in range(first, first + cohorts):
        drawn = drawn_cohort(seed)
        for epsilon in (1, 4):
            found = compared(drawn.cohort, epsilon, seed)
            lines += [line | {"trait": trait} for line in found for trait in ("all", *drawn.traits)]
    frame = pd.DataFrame(lines)
    yield from null_table(frame[frame.term == NULL_TERM])
    held = frame[frame.trait == "all"].groupby("epsilon").held.mean()
    yield [
        "intervals of all terms that held the plain fit",
        "",
        "",
        f"{100 * held[1]:.1f}",
        "",
        f"{100 * held[4]:.1f}",
        "",
    ]


def real_table(name: str, lines: pd.DataFrame) -> list[str]:
    by_term, widths = lines.groupby("term").held.mean(), lines.groupby("epsilon").width.median()
    cells = [f"{100 * lines.held.mean():.1f}", f"{100 * by_term.min():.0f} ({by_term.idxmin()})"]
    worst = lines.groupby(["term", "epsilon"]).held.agg(["mean", "count"]).query("count >= 10")["mean"].min()
    return [name, *cells, f"{100 * worst:.0f}", f"{100 * lines.undetermined.mean():.0f}", *(f"{w:.2f}" for w in widths)]


REAL_HEADER = ["data", "held", "worst term", "at its worst ε", "undetermined", "width at ε = 1", "4", "8"]


def real_tables(folder: Path, draws: int) -> Iterator[list[str]]:
    yield REAL_HEADER
    for name, table in TABLES.items():
        cohorts = (table.cohort(seed, folder=folder) for seed in range(draws))
        lines = [line for seed, cohort in enumerate(cohorts) for e in (1, 4, 8) for line in compared(cohort, e, seed)]
        yield real_table(name, pd.DataFrame(lines))


def prediction(folder: Path, draws: int) -> Iterator[list[str]]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    yield ["data", "AUC", "calibration slope", "chose regression", "one site alone", "no privacy"]
    for name in ("Framingham", "Pima"):
        found = []
        for seed in range(draws):
            cohort = replace(TABLES[name], columns="").cohort(seed, folder=folder, complete=False)
            frame, held = cohort.frame, cohort.frame.site >= 8  # two of ten parts are the test
            model = Hospitals(cohort.schema, frame[~held]).studied(1, seed).model
            scores = model.scored(cohort.rows(frame[held])).scores
            x, y = cohort.design().filter(regex="^(?!site_)"), frame[cohort.schema.label]
            x = (x - x.mean()) / x.std()
            plain = [LogisticRegression().fit(x[rows], y[rows]) for rows in (frame.site == 0, ~held)]
            aucs = [roc_auc_score(y[held], fitted.decision_function(x[held])) for fitted in plain]
            found.append([scores["auc"], scores["calibration_slope"], bool(model.equation), *aucs])
        auc, slope, chosen, alone, whole = np.mean(found, axis=0)
        yield [name, f"{auc:.3f}", f"{slope:.2f}", f"{chosen:.0%}", f"{alone:.3f}", f"{whole:.3f}"]
    slopes = [_survival_slope(TABLES["Rotterdam"].cohort(seed, folder=folder), seed) for seed in range(draws)]
    yield ["Rotterdam", "", f"{np.mean(slopes):.2f}", "", "", ""]


def _survival_slope(cohort: Hospitals, seed: int) -> float:
    """Cox's coefficient of the model's η, among the people of the last two sites."""
    held = cohort.frame.site >= 8
    model, test = Hospitals(cohort.schema, cohort.frame[~held]).studied(1, seed).model, cohort.frame[held]
    eta = np.log(-np.log1p(-model.answers(cohort.rows(test))["risk"]))
    return float(Hospitals(cohort.schema, test).reference(pd.DataFrame({"eta": eta})).estimate.iloc[0])


def parsed(description: str | None, parts: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--cohorts", type=int, default=600)
    parser.add_argument("--first", type=int, default=1000, help="the first cohort's seed. Defaults were set below it")
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--tables", type=Path, default=FOLDER)
    return parser.parse_args()


def print_tables(tables: Iterable[Iterator[list[str]]]) -> None:
    with warnings.catch_warnings(action="ignore"):
        for header, *lines in tables:
            print(cards.table(header, lines), end="\n\n", flush=True)


def main() -> None:
    args = parsed(__doc__, ["null", "real", "prediction"])
    parts = {
        "null": false_findings(args.cohorts, args.first),
        "real": real_tables(args.tables, args.draws),
        "prediction": prediction(args.tables, args.draws),
    }
    print_tables(parts[name] for name in args.parts)


if __name__ == "__main__":
    main()
