"""A fitted regression as plain data, and its predictions (docs/formats.md).

η = intercept + the site's offset + Σ coefficient × term

logistic: P(event) = 1 / (1 + e^−η)      linear: η      proportional hazards: S(t) = exp(−H₀(t)·e^η)
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.analyses.regression.families import FamilyName, ProportionalHazards, event_class, family_of
from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Schema
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.storage.records import Floats, Record

__all__ = ["Equation", "Factor", "Term", "event_class"]
MOST_TERMS = 200
Covariates = Mapping[str, Floats]  # by column: a number, or a category's place among its values. NaN is missing


class Factor(Record, frozen=True):
    """What a term reads from one column.

    number   the cell, capped at `limits`, in doublings where `log`, and less its `centre`
    value    1 where a category has `value`, and else 0
    group    1 where a number lies from the first of `limits` to under the second, and else 0
    missing  1 where the cell is missing, and else 0
    """

    column: str
    kind: Literal["number", "value", "group", "missing"]
    value: str = ""
    centre: float = 0.0
    fill: float = 0.0  # stands in for a missing cell
    reach: float | None = None  # in a model of 0.3, a number counts as at most this far from its centre
    limits: tuple[float, float] | None = None
    log: bool = False

    def __post_init__(self) -> None:
        low, high = self.limits or (-np.inf, np.inf)
        if low > high or (self.log and low <= 0):
            raise ValueError("Its limits must rise, and be positive on a log scale")

    def read(self, cells: Floats, values: Sequence[str] = ()) -> Floats:
        """`cells` are numbers, or places among a category's `values`."""
        low, high = self.limits or (-np.inf, np.inf)
        if self.kind == "missing":
            return np.isnan(cells).astype(float)
        if self.kind == "value":
            known = cells == values.index(self.value)
        elif self.kind == "group":
            known = (low <= cells) & (cells < high)
        else:
            capped, reach = cells.clip(low, high), self.reach or np.inf
            known = ((np.log2(capped) if self.log else capped) - self.centre).clip(-reach, reach)
        return np.where(np.isnan(cells), self.fill, known)


class Term(Record, frozen=True):
    """The product of its factors. Two make an interaction, or a curve where they are the same."""

    name: str
    factors: Annotated[tuple[Factor, ...], Meta(min_length=1, max_length=2)]


def covariates_of(rows: Rows, schema: Schema) -> Covariates:
    found = {}
    for column in schema.released:
        if column.type == "category":
            codes = rows.codes(column)
            found[column.name] = np.where(codes < 0, np.nan, codes)
        else:
            found[column.name] = rows.numbers(column.name).clip(*column.bounds or (None, None))
    return found


def fit_schema(terms: Sequence[Term], schema: Schema) -> bool:
    """Whether every factor reads a column of the schema, in a way that its type allows."""
    columns = {column.name: column for column in schema.released}

    def fits(factor: Factor) -> bool:
        if not (column := columns.get(factor.column)):
            return False
        if factor.kind == "value":
            return factor.value in column.values
        return factor.kind == "missing" or bool(column.bounds)

    return 0 < len(terms) <= MOST_TERMS and all(fits(factor) for term in terms for factor in term.factors)


def design_matrix(terms: Sequence[Term], covariates: Covariates, schema: Schema) -> Floats:
    """Rows by terms. A row's line follows from its own cells alone."""
    values = {column.name: column.values for column in schema.released}
    return np.stack([_term_values(term, covariates, values) for term in terms], axis=1)


def _term_values(term: Term, covariates: Covariates, values: Mapping[str, Sequence[str]]) -> Floats:
    first, *others = (factor.read(covariates[factor.column], values[factor.column]) for factor in term.factors)
    return first * others[0] if others else first


class Equation(Record, frozen=True):
    family: FamilyName
    intercept: float  # that of a new site
    sites: dict[str, float]  # what each member site adds to it, where the study publishes that
    terms: tuple[Term, ...]
    coefficients: Floats
    times: Floats  # from 0 to the horizon. Empty but for survival
    cumulative_hazard: Floats  # H₀ at those times, and linear between them

    def __post_init__(self) -> None:
        if self.coefficients.shape != (len(self.terms),):
            raise ValueError("It needs one coefficient for each term")
        if self.family == ProportionalHazards.name and not is_baseline(self.times, self.cumulative_hazard):
            raise ValueError("It needs a cumulative hazard that rises from 0")

    def fits(self, schema: Schema) -> bool:
        outcome = schema.outcome
        two = outcome.type != "classes" or len(outcome.classes) == 2
        return self.family == family_of(schema).name and two and fit_schema(self.terms, schema)

    def linear_predictor(self, covariates: Covariates, schema: Schema, site: str | None = None) -> Floats:
        if site is not None and site not in self.sites:
            raise PpmlError(
                f"The model knows no site {site!r}. Name one of {listing(self.sites)}, or leave {argument('site')} out "
                "to predict for a new site."
            )
        offset = 0 if site is None else self.sites[site]
        # Term by term: BLAS would round a row's sum differently with the number of rows.
        values, eta = {column.name: column.values for column in schema.released}, self.intercept + offset
        for term, coefficient in zip(self.terms, self.coefficients, strict=True):
            eta = eta + coefficient * _term_values(term, covariates, values)
        return np.asarray(eta)

    def predict(self, rows: Rows, schema: Schema, site: str | None = None, time: float | None = None) -> Floats:
        """The number, or the risk of the event. For survival it is the risk by `time`, by default the horizon."""
        eta = self.linear_predictor(covariates_of(rows, schema), schema, site)
        return family_of(schema).predict(eta, self.times, self.cumulative_hazard, time)


def is_baseline(times: Floats, cumulative_hazard: Floats) -> bool:
    if times.ndim != 1 or times.shape != cumulative_hazard.shape or len(times) < 2:
        return False
    rising = (np.diff(times) > 0).all() and (np.diff(cumulative_hazard) >= 0).all()
    return bool(rising and times[0] == cumulative_hazard[0] == 0)
