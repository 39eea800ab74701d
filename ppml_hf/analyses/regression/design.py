"""From a cohort's noisy description to the model's terms, the limits of its numbers, and invented rows to start from.

A fit that a few extreme values steer cannot be had under privacy, so each number is capped. The limits lie at the
3rd and 97th percentiles or beyond, and widen to the schema's bounds as the noise falls.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from ppml_hf.analyses.regression.description import Counts, Description, group_names, listed_values
from ppml_hf.analyses.regression.equation import MOST_TERMS, Factor, Term, design_matrix
from ppml_hf.data.tables.column import MAX_BOUND, Column
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.values import MISSING_VALUE
from ppml_hf.errors import PpmlError, argument
from ppml_hf.storage.records import Floats

Limits = tuple[float, float]
INVENTED_ROWS = 2000
LEVELS = (np.arange(INVENTED_ROWS) + 0.5) / INVENTED_ROWS
TAIL = 0.03  # the most that is capped at either end
FENCE = 3  # as Tukey's: this many ranges of the middle three fifths beyond them, a percentile is not believed
WIDENINGS = 3
LEAST_SCALE = 0.25  # of a 0-or-1 term. A rare one would otherwise take up a row's whole length
FEWEST_MISSING, CLEAR_MISSING = 5, 3  # missing cells stand out from so many, and so many deviations of the noise
SEEN_ALONE = 0.1  # under less noise than this on a count, a single person shows


@dataclass(frozen=True)
class Exposure:
    """The one column whose effect is wanted. The schema's other columns are its confounders."""

    column: str
    by: str | None = None  # a column with groups, in each of which it has an effect of its own


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]  # those that are fitted
    means: Floats
    scales: Floats
    invented: Floats  # [1, x] for rows whose columns are independent, and spread as the cohort's are
    farthest: Floats  # the largest |x| that a row can have, for each term
    limits: dict[str, Limits]  # by column
    deviations: dict[str, float]  # of each number within its limits
    unseen: tuple[Term, ...]  # for missing cells of which none stand out of the noise. They are held at 0
    exposed: tuple[int, ...] = ()  # the places of an Exposure's terms


def term_count(schema: Schema) -> int:
    """Without the terms for missing cells."""
    widths = {column.name: len(column.values[1:] or column.cuts) or 1 for column in schema.released}
    pairs = sum(widths[first] * widths[second] for first, second in schema.interactions)
    return sum(widths.values()) + pairs + sum(column.curved for column in schema.released)


def refusal(schema: Schema) -> str | None:
    """Why no regression fits this schema."""
    if len(schema.outcome.classes) > 2 and schema.outcome.type == "classes":
        return (
            f"Logistic regression takes two classes, and {schema.label!r} has {len(schema.outcome.classes)}. List two "
            f"in the schema, and translate the others to them with {argument('renaming')}, or leave `model` out of the "
            "study."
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


def limits_of(column: Column, counts: Counts, reach: float) -> Limits:
    """Round limits that cap at most TAIL at each end, and lie at least `reach` deviations from the mean."""
    bounds = (column.log_floor if column.scale == "log" else column.low), column.high
    if listed_values(column):
        return bounds
    cells = counts.quantiles(LEVELS)
    cells = column.doublings(cells) if column.scale == "log" else cells
    # Where most cells are alike, as with a dose that is mostly 0, the tails are those of the others.
    others = cells[abs(cells - np.median(cells)) > 1e-6 * np.ptp(cells)]
    varied = others if 0 < len(others) < len(cells) / 2 else cells
    lowest, lower, upper, highest = np.quantile(varied, [TAIL, 0.2, 0.8, 1 - TAIL])
    fence = FENCE * max(upper - lower, counts.whole and column.scale != "log")
    low, high = min(max(lowest, lower - fence), np.median(cells)), max(min(highest, upper + fence), np.median(cells))
    for _ in range(WIDENINGS):  # wider limits leave a long tail a larger deviation
        mean, deviation = cells.clip(low, high).mean(), max(cells.clip(low, high).std(), 1e-9 * np.ptp(bounds))
        low, high = min(low, mean - reach * deviation), max(high, mean + reach * deviation)
    if column.scale == "log":
        low, high = (float(f"{2**end:.2g}") for end in np.clip([low, high], *column.doublings(np.array(bounds))))
    else:
        step = max(10.0 ** math.floor(math.log10(deviation / 2)), counts.whole)
        low, high = float(f"{math.floor(low / step) * step:.12g}"), float(f"{math.ceil(high / step) * step:.12g}")
    least, most = _ends(column, counts)  # a limit that caps nobody may as well be the bound
    low, high = bounds[0] if low <= least else low, bounds[1] if high >= most else high
    return (max(low, bounds[0]), min(high, bounds[1])) if low < high and low < bounds[1] else bounds


def _invented_cells(column: Column, counts: Counts, generator: np.random.Generator) -> Floats:
    levels = generator.permutation(LEVELS)
    if column.type == "category":
        return np.searchsorted(counts.known().cumsum(), levels).astype(float)
    return counts.quantiles(levels)


def _factors(column: Column, cells: Floats, limits: Limits | None) -> dict[str, Factor]:
    """By their terms' names. A missing cell counts as the mean."""
    name = column.name
    if limits:
        plain = Factor(name, "number", limits=limits, log=column.scale == "log").read(cells)
        deviation = max(plain.std(), 1e-9 * abs(plain).max(), 1e-30)
        digits = 0 if column.type == "integer" and not column.scale else -math.floor(math.log10(deviation / 2))
        centre = round(float(plain.mean()), digits)
        fill = round(float(plain.mean()) - centre, digits + 2)
        return {name: Factor(name, "number", centre=centre, fill=fill, limits=limits, log=column.scale == "log")}
    return dict(list(group_factors(column, cells).items())[1:])


def group_factors(column: Column, cells: Floats) -> dict[str, Factor]:
    """One for each value of a category or a code, or for each group of a number with cuts."""
    if column.type == "category":
        factors = [Factor(column.name, "value", value) for value in column.values]
    else:
        cuts = column.cuts or tuple(float(value) - 0.5 for value in listed_values(column)[1:])
        groups = zip(group_names(column), itertools.pairwise([-2 * MAX_BOUND, *cuts, 2 * MAX_BOUND]), strict=True)
        factors = [Factor(column.name, "group", value, limits=ends) for value, ends in groups]
    shares = (round(float(factor.read(cells, column.values).mean()), 3) for factor in factors)
    return {
        f"{column.name}={f.value}": structs.replace(f, fill=share) for f, share in zip(factors, shares, strict=True)
    }


def design_of(schema: Schema, description: Description, reach: float, exposure: Exposure | None = None) -> Design:
    """The terms follow from the schema alone: every column has one for its missing cells."""
    generator, rows = np.random.default_rng(0), max(description.sizes.sum(), 1)
    cells, factors, limits, terms, unseen = {}, {}, {}, [], []
    seen: list[Term] = []
    for column in schema.released:
        name, counts = column.name, description.columns[column.name]
        cells[name] = _invented_cells(column, counts, generator)
        is_by = exposure is not None and name == exposure.by
        if column.type != "category" and not column.cuts and not is_by:
            limits[name] = limits_of(column, counts, reach)
        factors[name] = _factors(column, cells[name], limits.get(name))
        terms += [Term(term, (factor,)) for term, factor in factors[name].items()]
        if column.curved:
            terms += [Term(f"{term}^2", (factor, factor)) for term, factor in factors[name].items()]
        # A listed (missing) is a value like the others. Rows that lack an exposure or its group are left out.
        if MISSING_VALUE in column.values or (exposure and name in (exposure.column, exposure.by)):
            continue
        missing = Term(f"{name}={MISSING_VALUE}", (Factor(name, "missing"),))
        stands_out = counts.pooled[-1] > max(CLEAR_MISSING * counts.pooled_noise, FEWEST_MISSING)
        if stands_out and term_count(schema) + len(seen) < MOST_TERMS:
            cells[name][generator.random(INVENTED_ROWS) < min(counts.pooled[-1] / rows, 0.95)] = np.nan
            seen.append(missing)
        else:
            unseen.append(missing)
    for first, second in schema.interactions:
        pairs = itertools.product(factors[first].items(), factors[second].items())
        terms += [Term(f"{a}:{b}", (left, right)) for (a, left), (b, right) in pairs]
    wanted = [term for term in terms if exposure and any(factor.column == exposure.column for factor in term.factors)]
    if exposure and exposure.by:
        groups = group_factors(next(c for c in schema.released if c.name == exposure.by), cells[exposure.by])
        terms = [term for term in terms if term not in wanted]
        pairs = itertools.product(groups.items(), factors[exposure.column].items())
        wanted = [Term(f"{name}:{group}", (factor, within)) for (group, within), (name, factor) in pairs]
        terms += wanted
    terms += seen
    if len({term.name for term in [*terms, *unseen]}) < len(terms) + len(unseen):
        raise PpmlError("Two terms of the regression would have one name. Rename the columns that hold =, : or ^.")

    matrix = design_matrix(terms, cells, schema)
    means, scales = matrix.mean(0), np.maximum(matrix.std(0), _least_scales(terms, cells, schema))
    invented = np.c_[np.ones(INVENTED_ROWS), (matrix - means) / scales]
    ends = {column.name: _ends(column, description.columns[column.name]) for column in schema.released}
    largest = [
        math.prod(abs(f.read(ends[f.column])).max() if f.kind == "number" else 1 for f in t.factors) for t in terms
    ]
    return Design(
        terms=tuple(terms),
        means=means,
        scales=scales,
        invented=invented,
        farthest=(largest + abs(means)) / scales,
        limits=limits,
        deviations={name: _deviation(factors[name][name], cells[name], schema) for name in limits},
        unseen=tuple(unseen),
        exposed=tuple(map(terms.index, wanted)),
    )


def _ends(column: Column, counts: Counts) -> Floats:
    """Between these lie all of a number's cells. They are its bounds, unless the noise lets a single person show."""
    held = np.flatnonzero(counts.pooled[:-1] > 0.5)
    if not len(counts.edges) or not len(held) or counts.pooled_noise >= SEEN_ALONE:
        return np.array(column.bounds or (0, 1), float)
    return counts.edges[[held[0], held[-1] + 1]]


def _deviation(factor: Factor, cells: Floats, schema: Schema) -> float:
    """Of a number. It is never 0."""
    column = next(column for column in schema.released if column.name == factor.column)
    least = LEAST_SCALE if column.type == "integer" and not factor.log else 1e-9 * (1 if factor.log else column.span)
    return max(float(factor.read(cells).std()), least)


def _least_scales(terms: Sequence[Term], cells: Mapping[str, Floats], schema: Schema) -> list[float]:
    codes = {column.name for column in schema.released if listed_values(column)}

    def least(factor: Factor) -> float:
        if factor.kind != "number" or factor.column in codes:
            return LEAST_SCALE
        return LEAST_SCALE * _deviation(factor, cells[factor.column], schema)

    return [math.prod(map(least, term.factors)) for term in terms]
