"""The equation with which a regression predicts, written out so that a reader can work it by hand."""

from collections.abc import Collection, Mapping

from ppml_hf.analyses.regression.equation import Equation, Factor
from ppml_hf.analyses.regression.families import family_of
from ppml_hf.analyses.regression.wording import (
    capped_numbers,
    column_of,
    factor_value,
    outcome_name,
    plain_number,
    written_time,
)
from ppml_hf.data.tables.schema import Schema
from ppml_hf.models.predictions import csv_bytes
from ppml_hf.storage.reports import Section

BASELINE = "tables/baseline_hazard.csv"
DIGITS = 4  # of a coefficient


def written_factor(factor: Factor, schema: Schema) -> str:
    column = column_of(factor, schema)
    if factor.kind != "number":
        return f"[{column.shown_name} is {factor_value(factor, column)}]"
    name = f"log₂ {column.shown_name}" if column.scale == "log" else column.shown_name
    if not factor.centre:
        return name
    return f"({name} {'−' if factor.centre > 0 else '+'} {plain_number(abs(factor.centre), 10)})"


def _signed(value: float) -> str:
    return f"{'−' if value < 0 else '+'} {plain_number(abs(value), DIGITS)}"


def equation_section(
    equation: Equation, limits: Mapping[str, tuple[float, float]], undetermined: Collection[str], schema: Schema
) -> Section:
    by_site = len(equation.sites) > 1
    lines = [f"η = {plain_number(equation.intercept, DIGITS)}{' + offset' if by_site else ''}"]
    for term, coefficient in zip(equation.terms, equation.coefficients, strict=True):
        if coefficient:
            factors = " × ".join(written_factor(factor, schema) for factor in term.factors)
            lines.append(f"  {_signed(coefficient)} × {factors}{'  †' if term.name in undetermined else ''}")
    code = "\n".join([*lines, "", family_of(schema).formula.format(outcome_name(schema))])

    text = [
        "The model predicts with this equation. Its coefficients are drawn towards 0 as far as they are noise, so "
        "quote none as an effect. A bracket [ ] is 1 where it holds, or else 0. A missing cell counts as the mean."
    ]
    if by_site:
        text.append("A new site has the offset 0.")
    after = []
    if any(line.endswith("†") for line in lines):
        after.append("† The term is undetermined, so its coefficient is only a guess for predicting.")
    if capped := capped_numbers(limits, schema):
        after.append(f"The numbers were capped: {capped}. Cap a variable likewise before it enters the equation.")
    if len(equation.times):
        after.append(
            f"The cumulative baseline hazard H₀ reaches {plain_number(equation.cumulative_hazard[-1], DIGITS)} at "
            f"{written_time(equation.times[-1], schema)}. {BASELINE} lists it, and it is linear between those times."
        )
    offsets = [(name, _signed(offset)) for name, offset in equation.sites.items()] if by_site else []
    return Section("Equation", [" ".join(text)], ("site", "offset"), offsets, code=code, after=after)


def baseline_files(equation: Equation) -> dict[str, bytes]:
    if not len(equation.times):
        return {}
    lines = zip(equation.times, equation.cumulative_hazard, strict=True)
    return {BASELINE: csv_bytes(["time", "cumulative hazard"], lines)}
