"""Table 1 from noisy counts, for any grouping.

A figure's noise is its deviation over counts that are redrawn with the noise that they were given.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ppml_hf.analyses.regression.description import Counts, listed_values, redrawn, rising
from ppml_hf.analyses.regression.design import limits_of
from ppml_hf.analyses.regression.room import LEAST_REACH
from ppml_hf.data.tables.column import Column
from ppml_hf.storage.records import Floats

CLEAR = 3  # a group's cells need this many deviations of their sum's noise, or its figures are left out
CLEAR_MISSING = 3.5  # and missing cells this many, which noise alone reaches in one column of 4,000
QUARTILES = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}
MISSING = "missing"
BINNING = 0.12  # the share of a standardised difference that a number's bins may hide
VAGUEST_DIFFERENCE = 0.5  # with more noise than this, one says nothing


@dataclass(frozen=True)
class Grouping:
    """Groups that part the cohort, and each column's counts by them."""

    sizes: Floats
    size_noise: float
    counts: Mapping[str, Counts]


@dataclass(frozen=True)
class Statistic:
    """For all rows, and then for each group. NaN stands where the noise hides it."""

    name: str  # of a quartile, or the value whose share it is
    values: Floats
    noise: Floats  # one deviation


@dataclass(frozen=True)
class Differences:
    """Standardised, of each group against the first. A category has a line for each value, and a number has one."""

    values: Floats  # lines by groups, without the first group. NaN stands where the noise hides one
    noise: Floats


@dataclass(frozen=True)
class Variable:
    """A column's lines. The shares are percentages, and those of a category add up to 100 with the missing cells'."""

    column: Column
    quartiles: Sequence[Statistic] = ()
    shares: Sequence[Statistic] = ()
    missing: Statistic | None = None  # where they stand out of the noise. Otherwise a share is one of the known cells

    @property
    def all_shares(self) -> list[Statistic]:
        return [*self.shares, self.missing] if self.missing else list(self.shares)


def group_sizes(grouping: Grouping) -> Statistic:
    sizes = grouping.sizes.clip(0).round()
    noise = grouping.size_noise * np.r_[math.sqrt(len(sizes)), np.ones(len(sizes))]
    return Statistic("count", np.r_[sizes.sum(), sizes], noise)


def _redrawn_groups(counts: Counts, grouping: Grouping) -> Floats:
    """Copies by groups by bins. Each group's bins are moved alike, so that they sum to its size."""
    drawn, sizes = redrawn(counts.values, counts.noise), redrawn(grouping.sizes, grouping.size_noise, seed=1)
    return drawn + (sizes - drawn.sum(2))[..., None] / drawn.shape[2]


def variable(column: Column, grouping: Grouping) -> Variable:
    counts = grouping.counts[column.name]
    drawn = _redrawn_groups(counts, grouping)
    drawn = np.concatenate([drawn.sum(1, keepdims=True), drawn], 1)

    has_missing = drawn[0, 0, -1] > max(CLEAR_MISSING * drawn[1:, 0, -1].std(), 0.01)
    if listed := listed_values(column):
        if not has_missing:
            return Variable(column, shares=_shares(listed, drawn[..., :-1]))
        *shares, missing = _shares([*listed, MISSING], drawn)
        return Variable(column, shares=shares, missing=missing)
    _, missing = _shares(["known", MISSING], np.stack([drawn[..., :-1].sum(2), drawn[..., -1]], 2))
    return Variable(column, _quartiles(counts, drawn[..., :-1]), missing=missing if has_missing else None)


def standardised_differences(column: Column, grouping: Grouping, groups: int) -> Differences:
    """(mean − the first group's) / √(the mean of their two variances), among the known cells of so many groups.

    A number counts as the middle of its bin, within the tightest limits that a regression gives it.
    """
    counts = grouping.counts[column.name]
    drawn = _redrawn_groups(counts, grouping)[:, :groups, :-1]
    if listed_values(column):
        scores, widths = np.eye(drawn.shape[2]), np.zeros(drawn.shape[2])
    else:
        edges = counts.edges.clip(*limits_of(column, counts, LEAST_REACH))
        scores, widths = (edges[None, :-1] + edges[None, 1:]) / 2, np.diff(edges)
    shares = drawn / drawn.sum(2, keepdims=True).clip(1e-9)
    means = shares @ scores.T
    variances = (shares @ (scores**2).T - means**2).clip(0)
    # Noise can take a rare value's share to 0 in both groups. Its variance is then taken as that of the noise's size.
    least = np.ptp(scores) ** 2 * means[1:].std(0).clip(0, 0.25) if listed_values(column) else widths.max() ** 2 / 50
    variances = np.maximum(variances, least) + 1e-300
    found = (means[:, 1:] - means[:, :1]) / np.sqrt((variances[:, 1:] + variances[:, :1]) / 2)
    noise = np.diff(np.quantile(found[1:], [0.025, 0.975], axis=0), axis=0)[0] / 4
    if widths.any():
        noise = np.hypot(noise, BINNING * np.hypot(found[0], BINNING))
    clear = _is_clear(drawn)
    is_shown = (clear[1:] & clear[0])[:, None] & (noise < VAGUEST_DIFFERENCE)
    return Differences(np.where(is_shown, found[0], np.nan).T, np.where(is_shown, noise, np.nan).T)


def ungrouped_variable(column: Column, counts: Counts, groups: int) -> Variable:
    """A number that was counted for all rows alone, as the outcome is."""
    blank = np.full(groups, np.nan)
    quartiles = _quartiles(counts, redrawn(counts.values, counts.noise)[..., :-1])
    return Variable(column, [Statistic(q.name, np.r_[q.values, blank], np.r_[q.noise, blank]) for q in quartiles])


def _is_clear(drawn: Floats) -> Floats:
    """Of each group. `drawn` is copies by groups by bins, here and below."""
    return drawn[0].sum(1) > np.maximum(CLEAR * drawn[1:].sum(2).std(0), 0.5)


def _statistic(name: str, values: Floats, noise: Floats, drawn: Floats) -> Statistic:
    clear = _is_clear(drawn)
    return Statistic(name, np.where(clear, values, np.nan), np.where(clear, noise, np.nan))


def _shares(names: Sequence[str], drawn: Floats) -> list[Statistic]:
    percent = 100 * drawn / drawn.sum(2, keepdims=True).clip(1e-9)
    noise = np.diff(np.quantile(percent[1:], [0.025, 0.975], axis=0), axis=0)[0] / 4
    # The nearest shares that are not negative and add up to 100: the same is taken from each that stays above 0.
    excess = (np.sort(percent[0])[:, ::-1].cumsum(1) - 100) / np.arange(1, len(names) + 1)
    shares = (percent[0] - excess.max(1, keepdims=True)).clip(0)
    return [_statistic(name, shares[:, place], noise[:, place], drawn) for place, name in enumerate(names)]


def _quartiles(counts: Counts, drawn: Floats) -> list[Statistic]:
    lines = []
    for name, level in QUARTILES.items():
        found, widths = _quantile(drawn, counts.edges, level)
        found = counts.as_cells(found)
        # Where in its bin it lies is a guess, unless the bin holds one number.
        unknown = widths[0] - 1 if counts.whole else np.where(found[0] == 0, 0, widths[0])
        noise = np.hypot(found[1:].std(0), unknown / math.sqrt(12))
        lines.append(_statistic(name, found[0], noise, drawn))
    return lines


def _quantile(counts: Floats, edges: Floats, level: float) -> tuple[Floats, Floats]:
    """Along the last axis, with the width of the bin that it lies in."""
    sums = np.concatenate([np.zeros_like(counts[..., :1]), counts.cumsum(-1)], -1)
    wanted, sums = level * sums[..., -1:], rising(sums)
    place = ((sums < wanted).sum(-1, keepdims=True) - 1).clip(0, len(edges) - 2)
    below, above = np.take_along_axis(sums, place, -1), np.take_along_axis(sums, place + 1, -1)
    widths = np.diff(edges)[place]
    found = edges[place] + widths * ((wanted - below) / (above - below).clip(1e-9)).clip(0, 1)
    return found[..., 0], widths[..., 0]
