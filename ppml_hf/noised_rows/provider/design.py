"""The training rows as one matrix, whose size is bounded whatever the table's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppml_hf.data.tables.rows import Rows
from ppml_hf.data.tables.schema import Column
from ppml_hf.models.tables.features import Features, Floats, block, block_width, z_scores

Places = NDArray[np.int64]
MOST_ROWS, MOST_CELLS = 200_000, 15_000_000
MOST_VALUES, MOST_ONE_HOT = 64, 512  # of one category, and of all together
MOST_SHARES = 8  # a category with more values is described by how common the commonest classes are at each value
SHARE_FOLDS, SHARE_PRIOR = 5, 10
LEAST_DEVIATION = 0.25  # of a one-hot feature. A true z-score would let one rare value outweigh all other columns


@dataclass(frozen=True)
class Design:
    features: Features
    x: NDArray[np.float32]
    labels: Places


def sample(labels: Places, most: int, seed: int) -> Places:
    """Up to `most` places, in order. Common classes give up their rows first, so a rare one keeps all it has."""
    if len(labels) <= most:
        return np.arange(len(labels))
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(ranks, kind="stable")[:most]])


def design(rows: Rows, columns: Sequence[Column], seed: int) -> Design:
    coded = _too_wide(columns)
    shares = min(MOST_SHARES, max(1, len(np.unique(np.asarray(rows.labels))) - 1))
    widths = [shares if column.name in coded else block_width(column) for column in columns]
    width = max(1, sum(widths))
    rows = rows.take(sample(np.asarray(rows.labels), min(MOST_ROWS, MOST_CELLS // width), seed))
    labels, lookups = np.asarray(rows.labels), {}
    x, means, deviations = np.zeros((len(rows), width), np.float32), np.zeros(width), np.ones(width)
    for column, end, column_width in zip(columns, np.cumsum(widths), widths, strict=True):
        if column.name in coded:
            lookups[column.name], cells = _class_shares(rows.codes(column), len(column.values), labels, shares, seed)
        else:
            cells = block(rows, column)
        known = ~np.isnan(cells[:, 0])
        mean = cells[known].mean(0) if known.any() else np.zeros(column_width)
        deviation = np.where(known[:, None], cells, mean).std(0)
        if column.type == "category" and column.name not in coded:
            deviation = deviation.clip(LEAST_DEVIATION * np.sqrt(known.mean()))
        span = slice(end - column_width, end)
        means[span], deviations[span] = mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1)
        x[:, span] = z_scores(cells, means[span], deviations[span])
    return Design(Features(columns, lookups, means, deviations), x, labels)


def _too_wide(columns: Sequence[Column]) -> set[str]:
    """Five categories of 1,000 values would be 5,000 features, nearly all of them zero."""
    categories = sorted((column for column in columns if column.values), key=lambda column: len(column.values))
    totals = np.cumsum([len(column.values) for column in categories])
    pairs = zip(categories, totals, strict=True)
    return {c.name for c, total in pairs if len(c.values) > (2 if total > MOST_ONE_HOT else MOST_VALUES)}


def _class_shares(codes: Places, count: int, labels: Places, width: int, seed: int) -> tuple[Floats, Floats]:
    """Each value's shares of the commonest classes, and the same for each row, counted without the row's own fold.

    A row that saw its own label in its feature would teach the classifiers to trust values that occur once.
    """
    hits = labels[:, None] == np.argsort(-np.bincount(labels), kind="stable")[:width]

    def lookup(counted: NDArray[np.bool_]) -> Floats:
        counted = counted & (codes >= 0)
        sums = np.array([np.bincount(codes[counted], of_class, count) for of_class in hits[counted].T]).T
        sizes = np.bincount(codes[counted], minlength=count)[:, None]
        return (sums + SHARE_PRIOR * hits.mean(0)) / (sizes + SHARE_PRIOR)

    folds, cells = np.random.default_rng(seed).permutation(len(codes)) % SHARE_FOLDS, np.full(hits.shape, np.nan)
    for fold in range(SHARE_FOLDS):
        in_fold = (folds == fold) & (codes >= 0)
        cells[in_fold] = lookup(folds != fold)[codes[in_fold]]
    return lookup(folds >= 0), cells
