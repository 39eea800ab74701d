"""A fitted regression as plain data, and its predictions (docs/formats.md).

η = intercept + the site's offset + Σ coefficient × term

logistic: P(event) = 1 / (1 + e^−η)      linear: η      proportional hazards: S(t) = exp(−H₀(t)·e^η)
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ppml_hf.public.errors import PpmlError, argument, listing
from ppml_hf.public.models.scores import expit
from ppml_hf.public.records import Floats, Record
from ppml_hf.public.tables.outcomes import Number
from ppml_hf.public.tables.rows import Rows
from ppml_hf.public.tables.schema import Schema

Family = Literal["logistic", "linear", "proportional_hazards"]
FAMILIES: dict[str, Family] = {"classes": "logistic", "number": "linear", "survival": "proportional_hazards"}
MOST_TERMS = 200
MOST_ETA = 30
Covariates = Mapping[str, Floats]  # by column: a number, or a category's place among its values. NaN is missing


class Factor(Record, frozen=True):
    """A number less its `centre`, or 1 where a category has `value`, or 1 where the cell is missing."""

    column: str
    kind: Literal["number", "value", "missing"]
    value: str = ""
    centre: float = 0.0
    fill: float = 0.0  # stands in for a missing cell
    reach: float | None = None  # a number counts as at most this far from its centre


class Term(Record, frozen=True):
    """The product of its factors. Two make an interaction, or a curve where they are the same."""

    name: str
    factors: Annotated[tuple[Factor, ...], Meta(min_length=1, max_length=2)]


def event_class(schema: Schema) -> int:
    """The class whose risk is modelled: `positive`, or else the second."""
    return 1 if schema.outcome.positive_number is None else schema.outcome.positive_number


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
        return {"number": bool(column.bounds), "value": factor.value in column.values, "missing": True}[factor.kind]

    return 0 < len(terms) <= MOST_TERMS and all(fits(factor) for term in terms for factor in term.factors)


def design_matrix(terms: Sequence[Term], covariates: Covariates, schema: Schema) -> Floats:
    """Rows by terms. A row's line follows from its own cells alone."""
    values = {column.name: column.values for column in schema.released}

    def read(factor: Factor) -> Floats:
        cells = covariates[factor.column]
        if factor.kind == "missing":
            return np.isnan(cells).astype(float)
        if factor.kind == "number":
            known = (cells - factor.centre).clip(-(factor.reach or np.inf), factor.reach or np.inf)
        else:
            known = cells == values[factor.column].index(factor.value)
        return np.where(np.isnan(cells), factor.fill, known)

    return np.stack([np.prod([read(factor) for factor in term.factors], axis=0) for term in terms], axis=1)


class Equation(Record, frozen=True):
    family: Family
    intercept: float  # that of a new site
    sites: dict[str, float]  # what each member site adds to it
    terms: tuple[Term, ...]
    coefficients: Floats
    times: Floats  # from 0 to the horizon. Empty but for survival
    cumulative_hazard: Floats  # H₀ at those times, and linear between them

    def __post_init__(self) -> None:
        if self.coefficients.shape != (len(self.terms),):
            raise ValueError("It needs one coefficient for each term")
        if self.family == "proportional_hazards" and not is_baseline(self.times, self.cumulative_hazard):
            raise ValueError("It needs a cumulative hazard that rises from 0")

    def fits(self, schema: Schema) -> bool:
        outcome = schema.outcome
        two = outcome.type != "classes" or len(outcome.classes) == 2
        return self.family == FAMILIES[outcome.type] and two and fit_schema(self.terms, schema)

    def linear_predictor(self, covariates: Covariates, schema: Schema, site: str | None = None) -> Floats:
        if site is not None and site not in self.sites:
            raise PpmlError(
                f"The model knows no site {site!r}. Name one of {listing(self.sites)}, or leave {argument('site')} out "
                "to predict for a new site."
            )
        offset = 0 if site is None else self.sites[site]
        # Summed row by row: BLAS would round a row's sum differently with the number of rows.
        return self.intercept + offset + (design_matrix(self.terms, covariates, schema) * self.coefficients).sum(1)

    def predict(self, rows: Rows, schema: Schema, site: str | None = None, time: float | None = None) -> Floats:
        """The number, or the risk of the event. For survival it is the risk by `time`, by default the horizon."""
        eta = self.linear_predictor(covariates_of(rows, schema), schema, site)
        if self.family == "logistic":
            return expit(eta)
        if isinstance(schema.outcome, Number):
            return eta.clip(*schema.outcome.bounds)
        horizon = self.times[-1]
        if time is not None and not 0 <= time <= horizon:
            raise PpmlError(f"{argument('time')} must lie from 0 to {horizon:g}, the horizon of the model's study.")
        baseline = np.interp(horizon if time is None else time, self.times, self.cumulative_hazard)
        return -np.expm1(-baseline * np.exp(eta.clip(-MOST_ETA, MOST_ETA)))


def is_baseline(times: Floats, cumulative_hazard: Floats) -> bool:
    if times.ndim != 1 or times.shape != cumulative_hazard.shape or len(times) < 2:
        return False
    rising = (np.diff(times) > 0).all() and (np.diff(cumulative_hazard) >= 0).all()
    return bool(rising and times[0] == cumulative_hazard[0] == 0)
