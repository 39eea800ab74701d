"""From a cohort's noisy description to the model's terms, their scales, and invented rows to start from."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from ppml_hf.public.errors import PpmlError
from ppml_hf.public.records import Floats
from ppml_hf.public.regression.description import Counts, Description
from ppml_hf.public.regression.equation import MOST_TERMS, Factor, Term, design_matrix
from ppml_hf.public.tables.column import Column
from ppml_hf.public.tables.schema import Schema
from ppml_hf.public.tables.values import MISSING_VALUE

INVENTED_ROWS = 2000
LEAST_SCALE = 0.25  # of a 0-or-1 term. A rare one would otherwise take up a row's whole length
FEWEST_MISSING = 10


@dataclass(frozen=True)
class ScaledTerms:
    terms: tuple[Term, ...]
    means: Floats
    scales: Floats
    invented: Floats  # [1, x] for rows whose columns are independent, and spread as the cohort's are

    def reaching(self, deviations: float) -> tuple[Term, ...]:
        """The terms, in which each number is clipped so many deviations from its centre."""
        scales = {term.name: scale for term, scale in zip(self.terms, self.scales, strict=True)}

        def clipped(factor: Factor) -> Factor:
            if factor.kind != "number":
                return factor
            return structs.replace(factor, reach=float(f"{max(deviations, 4.2) * scales[factor.column]:.2g}"))

        return tuple(Term(term.name, tuple(map(clipped, term.factors))) for term in self.terms)


def term_count(schema: Schema) -> int:
    """Without the terms for missing cells, which only the counts can tell."""
    widths = {column.name: len(column.values) - 1 if column.values else 1 for column in schema.released}
    pairs = sum(widths[first] * widths[second] for first, second in schema.interactions)
    return sum(widths.values()) + pairs + sum(column.curved for column in schema.released)


def refusal(schema: Schema) -> str | None:
    """Why no regression fits this schema."""
    if schema.outcome.type == "classes" and len(schema.outcome.classes) > 2:
        return (
            f"Logistic regression takes two classes, and {schema.label!r} has {len(schema.outcome.classes)}. List two "
            "in the schema, and translate the others to them with --map, or leave `model` out of the study."
        )
    if not 0 < term_count(schema) <= MOST_TERMS:
        return (
            f"A regression takes from 1 to {MOST_TERMS} terms, and the schema gives {term_count(schema):,}: one for "
            "each number, and for each value of a category but its first. Drop columns, or list fewer values."
        )
    return None


def require_model(schema: Schema, model: str | None) -> None:
    """Refuse a study whose `model` cannot take its schema, before anyone has spent anything."""
    if model == "histograms":
        schema.require_classes("`model: histograms`")
    elif (model or schema.outcome.type != "classes") and (problem := refusal(schema)):
        raise PpmlError(problem)


def invented_cells(counts: Counts, generator: np.random.Generator) -> Floats:
    """Cells that are not missing. A number is drawn in from far tails, where a count of noise would weigh most."""
    levels = (generator.permutation(INVENTED_ROWS) + 0.5) / INVENTED_ROWS
    if not len(counts.edges):
        return np.searchsorted(counts.known().cumsum(), levels).astype(float)
    cells = counts.quantiles(levels)
    zero = abs(cells) <= 1e-6 * abs(counts.edges).max()
    if zero.all():
        return cells
    low, high = np.quantile(cells[~zero], [0.2, 0.8])
    reach = 3 * max(high - low, counts.whole)
    return np.where(zero, cells, cells.clip(low - reach, high + reach))


def _factors(column: Column, cells: Floats) -> dict[str, Factor]:
    name = column.name
    if column.type == "category":
        others = list(enumerate(column.values))[1:]
        return {f"{name}={v}": Factor(name, "value", v, fill=round(float(np.mean(cells == i)), 3)) for i, v in others}
    digits = 0 if column.type == "integer" else -math.floor(math.log10(max(cells.std(), column.span * 1e-12) / 2))
    centre = round(float(cells.mean()), digits)
    return {name: Factor(name, "number", centre=centre, fill=round(float(cells.mean()) - centre, digits + 2))}


def design_of(schema: Schema, description: Description) -> ScaledTerms:
    generator, rows = np.random.default_rng(0), max(description.sizes.sum(), 1)
    cells, factors, terms, indicators = {}, {}, [], []
    for column in schema.released:
        counts = description.columns[column.name]
        cells[column.name] = invented_cells(counts, generator)
        factors[column.name] = own = _factors(column, cells[column.name])
        terms += [Term(name, (factor,)) for name, factor in own.items()]
        terms += [Term(f"{name}^2", (factor, factor)) for name, factor in own.items() if column.curved]
        missing = counts.pooled[-1]
        if missing > max(3 * counts.pooled_noise, FEWEST_MISSING):
            cells[column.name][generator.random(INVENTED_ROWS) < min(missing / rows, 0.95)] = np.nan
            value = "(unlisted)" if MISSING_VALUE in column.values else MISSING_VALUE
            indicators.append(Term(f"{column.name}={value}", (Factor(column.name, "missing"),)))
    for first, second in schema.interactions:
        pairs = itertools.product(factors[first].items(), factors[second].items())
        terms += [Term(f"{a}:{b}", (left, right)) for (a, left), (b, right) in pairs]
    terms += indicators[: MOST_TERMS - len(terms)]
    if len({term.name for term in terms}) < len(terms):
        raise PpmlError("Two terms of the regression would have one name. Rename the columns that hold =, : or ^.")

    matrix = design_matrix(terms, cells, schema)
    least = {c.name: LEAST_SCALE if c.type != "real" else c.span * 1e-9 for c in schema.released}
    least = {name: max(own, np.nanstd(cells[name]) / 4) for name, own in least.items()}
    floors = [math.prod(least[f.column] if f.kind == "number" else LEAST_SCALE for f in t.factors) for t in terms]
    means, scales = matrix.mean(0), np.maximum(matrix.std(0), floors)
    return ScaledTerms(tuple(terms), means, scales, np.c_[np.ones(INVENTED_ROWS), (matrix - means) / scales])
