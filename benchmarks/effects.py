"""A study's analyses: the widths of named exposures, their false findings, and whether they hold the plain fit.

python -m benchmarks.effects [widths] [null] [real] [table1] [--cohorts 600] [--draws 40] [--tables FOLDER]
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.regression import REAL_HEADER, SIGNIFICANT, lines_of, null_table, parsed, print_tables, real_table
from ppml_hf.analyses.effects.plan import plan_of
from ppml_hf.analyses.effects.planner import Paper
from ppml_hf.analyses.effects.terms import AnalysisTerms
from ppml_hf.analyses.enough_people import SwampedError
from ppml_hf.analyses.regression.description import group_names
from ppml_hf.analyses.regression.design import limits_of
from ppml_hf.analyses.regression.provider.table_1 import table_1
from ppml_hf.analyses.regression.room import LEAST_REACH
from ppml_hf.data.tables.outcomes import Survival
from ppml_hf.workflows.forecast.effects import simulated_paper, with_plain_fit
from tests.support.cohorts import Hospitals
from tests.support.drawn_cohorts import drawn_cohort
from tests.support.real_tables import TABLES, RealTable

FRAMINGHAM = "male age currentSmoker cigsPerDay prevalentHyp diabetes totChol sysBP diaBP BMI heartRate glucose"
SUPPORT = "diabetes age sex num.co scoma meanbp hrt resp temp crea sod dementia"
RELAPSE = replace(TABLES["Rotterdam"], label="recur", outcome=Survival(time="rtime", horizon=3650))
DIFFERENCE = "difference"


class Trial:
    """A plan, and the sites' rows for each of its sources."""

    def __init__(self, cohorts: Sequence[Hospitals], analyses: Mapping[str, Mapping[str, Any]]) -> None:
        self.rows = list(zip(*(cohort.parts() for cohort in cohorts), strict=True))
        self.names = [f"s{place:02}" for place in range(len(self.rows))]
        terms = {name: AnalysisTerms(**entry) for name, entry in analyses.items()}
        self.plan = plan_of(cohorts[0].schema, None, None, terms, self.names, by_site=True)

    def paper(self, epsilon: float, seed: int) -> Paper:
        return simulated_paper(self.plan, self.rows, self.names, epsilon, colluders=1, seed=[seed, int(epsilon)])

    def compared(self, epsilon: float, seed: int) -> list[dict[str, Any]]:
        """A line for each effect that the plain fit determines, and one for each test between groups."""
        try:
            estimates = self.paper(epsilon, seed).estimates
        except SwampedError:
            return []
        lines = []
        for estimate in estimates:
            pairs = with_plain_fit(self.plan, self.rows, self.names, estimate)
            found = lines_of([effect for effect, _ in pairs], [plain for _, plain in pairs], epsilon)
            if estimate.estimand.groups:
                p_value = estimate.difference_p_value
                significant = p_value is not None and p_value < SIGNIFICANT
                found.append(
                    {
                        "term": DIFFERENCE,
                        "epsilon": epsilon,
                        "undetermined": p_value is None,
                        "significant": significant,
                    }
                )
            lines += [line | {"analysis": estimate.estimand.name} for line in found]
        return lines


def adjusted(cohort: Hospitals, exposure: str, **entries: Any) -> dict[str, Any]:
    """For all other columns."""
    others = tuple(column.name for column in cohort.schema.released if column.name != exposure)
    return {"exposure": exposure, "adjust": others, **entries}


def five_analyses(seed: int, folder: Path) -> Trial:
    """Those of docs/paper.md."""
    cohorts = [table.cohort(seed, folder=folder) for table in (TABLES["Rotterdam"], RELAPSE)]
    main: dict[str, Any] = {"exposure": "hormon", "adjust": ("age", "nodes", "size")}
    analyses: dict[str, dict[str, Any]] = {
        "main": main | {"weight": 3},
        "crude": {"exposure": "hormon"},
        "by_menopause": main | {"by": "meno"},
        "complete": main | {"complete_cases": True},
        "relapse": main | {"schema": cohorts[1].schema.to_dict()},
    }
    return Trial(cohorts, analyses)


def widths(folder: Path, draws: int) -> Iterator[list[str]]:
    def one(table: RealTable, exposure: str, seed: int) -> Trial:
        cohort = table.cohort(seed, folder=folder)
        return Trial([cohort], {"main": adjusted(cohort, exposure)})

    trials = {
        ("Framingham: male", 1): lambda seed: one(replace(TABLES["Framingham"], columns=FRAMINGHAM), "male", seed),
        ("SUPPORT: diabetes", 1): lambda seed: one(RealTable("support2.csv", "hospdead", SUPPORT), "diabetes", seed),
        ("Rotterdam: hormon", 1): lambda seed: one(TABLES["Rotterdam"], "hormon", seed),
        ("Rotterdam: five analyses", 4): lambda seed: five_analyses(seed, folder),
    }
    yield ["study", "ε", "analysis", "term", "median width", "held", "undetermined"]
    for (name, epsilon), trial in trials.items():
        lines = pd.DataFrame([line for seed in range(draws) for line in trial(seed).compared(epsilon, seed)])
        for (analysis, term), found in lines[lines.term != DIFFERENCE].groupby(["analysis", "term"], sort=False):
            shares = (f"{100 * found[column].mean():.0f}" for column in ("held", "undetermined"))
            yield [name, str(epsilon), analysis, term, f"{found.width.median():.2f}", *shares]


def null_trial(seed: int, most_people: int | None = None) -> tuple[Trial, tuple[str, ...]]:
    """The useless treatment: in all, and by sex, stage, site or time. With it, the cohort's traits."""
    drawn = drawn_cohort(seed, most_people)
    cohort, by = drawn.cohort, ["sex", "stage", "site", "time"][seed // 3 % 4]
    by = "sex" if by == "time" and cohort.schema.outcome.type != "survival" else by
    analyses = {"main": adjusted(cohort, "treated"), f"by {by}": adjusted(cohort, "treated", by=by)}
    return Trial([cohort], analyses), drawn.traits


def false_findings(cohorts: int, first: int) -> Iterator[list[str]]:
    lines = []
    for seed in range(first, first + cohorts):
        trial, traits = null_trial(seed)
        for line in (line for epsilon in (1, 4) for line in trial.compared(epsilon, seed)):
            if line["analysis"] == "main":
                lines += [line | {"trait": trait} for trait in ("all", *traits)]
            elif line["term"] == DIFFERENCE:
                lines += [line | {"trait": trait} for trait in ("test between groups", f"test {line['analysis']}")]
            else:
                lines.append(line | {"trait": "effects within a group"})
    frame = pd.DataFrame(lines)
    yield from null_table(frame)
    for trait in ("all", "effects within a group"):
        held = frame[frame.trait == trait].groupby("epsilon").held.mean()
        yield [f"{trait}: held the plain fit", "", "", f"{100 * held[1]:.1f}", "", f"{100 * held[4]:.1f}", ""]


def real_tables(folder: Path, draws: int) -> Iterator[list[str]]:
    """Each column in turn is the exposure. Every fourth study also gives it by a column with two groups."""
    yield REAL_HEADER
    for name, table in TABLES.items():
        lines = []
        for seed in range(draws):
            cohort = table.cohort(seed, folder=folder)
            exposure = (columns := cohort.schema.released)[seed % len(columns)]
            analyses = {"main": adjusted(cohort, exposure.name)}
            by = next((column for column in columns if column != exposure and len(group_names(column)) == 2), None)
            if by and seed % 4 == 0:
                analyses["by"] = adjusted(cohort, exposure.name, by=by.name)
            lines += [line for epsilon in (1, 4, 8) for line in Trial([cohort], analyses).compared(epsilon, seed)]
        frame = pd.DataFrame(lines).query("term != @DIFFERENCE")
        yield real_table(name, frame.assign(term=frame.term.where(frame.analysis == "main", "within a group")))


def standardised_differences(folder: Path, draws: int) -> Iterator[list[str]]:
    """Against the exact ones, with numbers capped alike."""
    yield ["data", "ε", "shown", "median noise", "within twice the noise"]
    for name, exposure in {"Rotterdam": "hormon", "Framingham": "male", "SUPPORT, stay": "sex", "GBSG": "meno"}.items():
        for epsilon in (1, 4, 32):
            errors, noises = [], []
            for seed in range(draws):
                cohort = TABLES[name].cohort(seed, folder=folder)
                description = Trial([cohort], {"crude": {"exposure": exposure}}).paper(epsilon, seed).description
                assert description.grouped
                found = table_1(cohort.schema, description).differences
                is_first = cohort.frame[exposure].astype(str) == group_names(description.grouped.column)[0]
                for column in (column for column in cohort.schema.released if column.name in found):
                    cells = cohort.frame[column.name]
                    if values := group_names(column):
                        scores = [1.0 * (cells.astype(str) == value) for value in values]
                    else:
                        scores = [cells.clip(*limits_of(column, description.columns[column.name], LEAST_REACH))]
                    exact = [_difference(score[is_first], score[~is_first]) for score in scores]
                    errors += list(abs(found[column.name].values[:, 0] - exact))
                    noises += list(found[column.name].noise[:, 0])
            shown = ~np.isnan(noises)
            within = (np.array(errors) <= 2 * np.array(noises))[shown].mean()
            yield [
                name,
                str(epsilon),
                f"{100 * shown.mean():.0f}",
                f"{np.nanmedian(noises):.2f}",
                f"{100 * within:.0f}",
            ]


def _difference(first: pd.Series, second: pd.Series) -> float:
    return float((second.mean() - first.mean()) / np.sqrt((first.var() + second.var()) / 2))


def main() -> None:
    args = parsed(__doc__, ["widths", "null", "real", "table1"])
    parts = {
        "widths": widths(args.tables, args.draws),
        "null": false_findings(args.cohorts, args.first),
        "real": real_tables(args.tables, args.draws),
        "table1": standardised_differences(args.tables, args.draws // 4),
    }
    print_tables(parts[name] for name in args.parts)


if __name__ == "__main__":
    main()
