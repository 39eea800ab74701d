"""From a cohort's noisy description to the model's terms, the limits of its numbers, and invented rows to start from.

A fit that a few extreme values steer cannot be had under privacy, so each number is capped. The limits lie at the
3rd and 97th percentiles or beyond, and widen to the schema's bounds as the noise falls.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.regression.description import Counts, Description, listed_values
from ppml_hf.analyses.regression.equation import MOST_TERMS, Factor, Term, design_matrix
from ppml_hf.data.tables.column import MAX_BOUND, Column
from ppml_hf.data.tables.schema import Schema
from ppml_hf.data.tables.values import MISSING_VALUE
from ppml_hf.errors import PpmlError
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
class Design:
    terms: tuple[Term, ...]  # those that are fitted
    means: Floats
    scales: Floats
    invented: Floats  # [1, x] for rows whose columns are independent, and spread as the cohort's are
    farthest: Floats  # the largest |x| that a row can have, for each term
    limits: dict[str, Limits]  # by column
    unseen: tuple[Term, ...]  # for missing cells of which none stand out of the noise. They are held at 0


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
    if column.cuts:
        groups = zip(column.group_names[1:], itertools.pairwise([*column.cuts, 2 * MAX_BOUND]), strict=True)
        shares = np.bincount(column.groups(cells), minlength=len(column.group_names))[1:] / len(cells)
        return {
            f"{name}={value}": Factor(name, "group", value, fill=round(float(share), 3), limits=ends)
            for (value, ends), share in zip(groups, shares, strict=True)
        }
    return {
        f"{name}={value}": Factor(name, "value", value, fill=round(float(np.mean(cells == place)), 3))
        for place, value in enumerate(column.values[1:], 1)
    }


def design_of(schema: Schema, description: Description, reach: float) -> Design:
    """The terms follow from the schema alone: every column has one for its missing cells."""
    generator, rows = np.random.default_rng(0), max(description.sizes.sum(), 1)
    cells, factors, limits, terms, unseen = {}, {}, {}, [], []
    seen: list[Term] = []
    for column in schema.released:
        name, counts = column.name, description.columns[column.name]
        cells[name] = _invented_cells(column, counts, generator)
        if column.type != "category" and not column.cuts:
            limits[name] = limits_of(column, counts, reach)
        factors[name] = _factors(column, cells[name], limits.get(name))
        terms += [Term(term, (factor,)) for term, factor in factors[name].items()]
        if column.curved:
            terms += [Term(f"{term}^2", (factor, factor)) for term, factor in factors[name].items()]
        if MISSING_VALUE in column.values:  # it is a value like the others, and has its term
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
    return Design(tuple(terms), means, scales, invented, (largest + abs(means)) / scales, limits, tuple(unseen))


def _ends(column: Column, counts: Counts) -> Floats:
    """Between these lie all of a number's cells. They are its bounds, unless the noise lets a single person show."""
    held = np.flatnonzero(counts.pooled[:-1] > 0.5)
    if not len(counts.edges) or not len(held) or counts.pooled_noise >= SEEN_ALONE:
        return np.array(column.bounds or (0, 1), float)
    return counts.edges[[held[0], held[-1] + 1]]


def _least_scales(terms: Sequence[Term], cells: Mapping[str, Floats], schema: Schema) -> list[float]:
    columns = {column.name: column for column in schema.released}

    def least(factor: Factor) -> float:
        if factor.kind != "number":
            return LEAST_SCALE
        column, deviation = columns[factor.column], float(factor.read(cells[factor.column]).std())
        whole = column.type == "integer" and not factor.log
        return max(LEAST_SCALE * deviation, LEAST_SCALE if whole else 1e-9 * (1 if factor.log else column.span))

    return [math.prod(map(least, term.factors)) for term in terms]
