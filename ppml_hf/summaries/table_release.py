"""A table summary as a release (docs/formats.md). Reading checks every field, as a stranger may have sent it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, groupby
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from msgspec import Meta

from ppml_hf.analyses.histograms.levels import Levels, describe, level_count, narrowed
from ppml_hf.analyses.histograms.questions import (
    TOP_SCORE,
    UNCOUNTED,
    Histogram,
    Products,
    TableSummary,
    summary_schema,
)
from ppml_hf.analyses.ranges import Bounds
from ppml_hf.analyses.rounds import Total
from ppml_hf.analyses.sizes import CAPS, Cap, Census
from ppml_hf.data.tables.schema import Column, Schema
from ppml_hf.errors import PpmlError, listing
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import delta_in_words, epsilon_in_words
from ppml_hf.storage import cards
from ppml_hf.storage.records import Floats, Record, checked
from ppml_hf.summaries.kinds import Kind
from ppml_hf.summaries.release import Release

FORMAT = 2  # of the levels and the totals. The first had no repeats, cap or bulks
FIELDS = pa.schema(
    {
        "line": pa.int32(),  # so that a shuffled copy still reads
        "statistic": pa.string(),  # size, repeats, bin, score or product
        "column": pa.string(),
        "values": pa.string(),  # for a reader: the levels in words
        "totals": pa.list_(pa.float64()),  # in the order of the schema's classes
        "noise": pa.float64(),
        "round": pa.int8(),
        "first_level": pa.int16(),
        "last_level": pa.int16(),
        "score": pa.int8(),
        "other_column": pa.string(),
    }
)
LARGEST, LEAST_NOISE, MOST_ROUNDS = 1e13, 1e-6, 8
Row = dict[str, Any]


class SummaryRecord(Record, frozen=True, forbid_unknown_fields=False):
    """What is read of `release.json`."""

    epsilon: Annotated[float, Meta(gt=0, le=1e300)]
    delta: Annotated[float, Meta(gt=0, lt=1)]
    unit: Literal["person", "row"]
    schema: dict[str, Any]
    cap: Cap = 1
    bulks: dict[str, Bounds] = {}  # noqa: RUF012 (msgspec copies it)


@dataclass(frozen=True)
class OwnerSummary:
    """One owner's totals, and the terms on which they left."""

    summary: TableSummary
    epsilon: float
    delta: float
    unit: str
    name: str

    def guarantee(self) -> list[str]:
        return epsilon_in_words(self.epsilon, self.unit, self.delta)


def to_release(summary: TableSummary, terms: dict[str, float], unit: str) -> Release:
    noise = max(histogram.noise for histograms in summary.histograms.values() for histogram in histograms)
    scales = {"size": summary.census.people_noise, "bin": noise, "product": summary.products and summary.products.noise}
    record = terms | {"unit": unit, "mechanism": "discrete_gaussian", "noise_scale": noise, "noise": scales}
    layout = {"format": FORMAT, "cap": summary.cap, "bulks": {name: list(bulk) for name, bulk in summary.bulks.items()}}
    return Release.new(KIND.name, to_table(summary), record | layout | {"schema": summary.schema.to_dict()})


def from_release(release: Release) -> OwnerSummary:
    if release.record.get("format") not in (1, FORMAT):
        raise PpmlError(f"{release.name} is damaged, or a summary of a later format. Upgrade ppml-hf to read it.")
    record = checked(release.record, SummaryRecord, release.name, "Copy it again.")
    try:
        schema = Schema.from_dict(record.schema)
        if schema != summary_schema(schema) or schema.outcome.type != "classes":
            raise ValueError
        summary = from_table(release.table, schema, record.cap, record.bulks)
    except (ValueError, TypeError, LookupError):
        raise PpmlError(
            f"{release.name} is damaged: its record and totals are not those of a table summary. Copy it again."
        ) from None
    return OwnerSummary(summary, record.epsilon, record.delta, record.unit, release.name)


def write_release(release: Release, folder: Path) -> None:
    release.write(folder)
    owner = from_release(release)
    schema, histograms = owner.summary.schema, owner.summary.histograms
    columns = [
        (cards.text(c.name), c.type, last.totals.shape[1], f"{last.noise:.3g}")
        for c in schema.released
        for last in histograms[c.name][-1:]
    ]
    tags = ["ppml-hf", "differential-privacy", "summary"]
    cards.write_card(
        folder,
        {"task_categories": ["tabular-classification"], "tags": tags, **cards.data_files(["train"])},
        f"# A table summary, by {cards.text(schema.label)}",
        f"Noisy totals over {owner.summary.census.in_words()} {'people' if owner.unit == 'person' else 'rows'}, at "
        f"ε = {owner.epsilon:g} and δ = {delta_in_words(owner.delta)} per {owner.unit}. "
        "Each line of this dataset is a total, and none is a person. "
        f"`totals` has one number for each class ({cards.text(listing(schema.outcome.classes))}), and "
        "`noise` is the standard deviation of the discrete Gaussian noise on it. A bin's total is its count less the "
        "mean count of the column's bins, so it can be negative. `release.json` holds the schema.",
        f"In the bins and products, {cap} rows count as one person." if (cap := owner.summary.cap) > 1 else "",
        cards.table(["column", "type", "bins", "noise on a count"], columns),
        "## What is and is not protected",
        protection.SUMMARY,
        *map(cards.text, [*owner.guarantee(), *schema.caveats()]),
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


def to_table(summary: TableSummary) -> pa.Table:
    return pa.Table.from_pylist([{"line": line, **row} for line, row in enumerate(_rows(summary))], FIELDS)


def _rows(summary: TableSummary) -> Iterator[Row]:
    def measured(totals: Floats, noise: float) -> Row:
        return {"totals": totals.tolist(), "noise": noise}

    yield {"statistic": "size", **measured(summary.census.people, summary.census.people_noise)}
    if repeats := summary.census.repeats:
        for rows, totals in zip(CAPS[1:], repeats.values.T, strict=True):
            yield {"statistic": "repeats", "values": f"about {rows} rows", **measured(totals, repeats.noise)}
    columns = {column.name: column for column in summary.columns}
    for name, histograms in summary.histograms.items():
        for number, histogram in enumerate(histograms, 1):
            for place, run in _runs(columns[name], histogram.bins):
                if place != UNCOUNTED:
                    yield {
                        "statistic": "bin",
                        "round": number,
                        **run,
                        **measured(histogram.totals[:, place], histogram.noise),
                    }
    if products := summary.products:
        for name, scores in products.scores.items():
            yield from ({"statistic": "score", "score": score, **run} for score, run in _runs(columns[name], scores))
        for (name, other), totals in zip(combinations(products.scores, 2), products.totals.T, strict=True):
            yield {"statistic": "product", "column": name, "other_column": other, **measured(totals, products.noise)}


def _runs(column: Column, marks: Levels) -> Iterator[tuple[int, Row]]:
    """Neighbouring levels of a number that share a mark. A category's levels, and the missing one, stand alone."""
    alone = 0 if column.type == "category" else len(marks) - 1
    for _, run in groupby(range(len(marks)), lambda level: (marks[level], max(level, alone - 1))):
        levels = list(run)
        first, last = levels[0], levels[-1]
        words = describe(column, first, last)
        yield int(marks[first]), {"column": column.name, "values": words, "first_level": first, "last_level": last}


def from_table(table: pa.Table, schema: Schema, cap: int, bulks: dict[str, Bounds]) -> TableSummary:
    """Raises ValueError, TypeError or LookupError for any table that `to_table` cannot have written."""
    _require(table.schema == FIELDS)
    table = table.sort_by("line")
    columns, classes = {column.name: column for column in schema.released}, len(schema.outcome.classes)
    for name, (low, high) in bulks.items():
        _require((bounds := columns[name].bounds) and bounds[0] <= low <= high <= bounds[1])
        columns[name] = narrowed(columns[name], (low, high))
    found: dict[str, list[Row]] = defaultdict(list)
    for row in table.to_pylist():
        found[row["statistic"]].append(row)

    histograms: dict[str, list[Histogram]] = {name: [] for name in columns}
    for (name, _), run in groupby(found["bin"], lambda row: (row["column"], row["round"])):
        rows = list(run)
        _require(len(rows) >= 2)
        bins = _marks(columns[name], rows, list(range(len(rows))))
        _require(bins.max() == len(rows) - 1)
        histograms[name].append(Histogram(bins, *_totals(rows, classes)))
    _require(all(1 <= len(by_round) <= MOST_ROUNDS for by_round in histograms.values()))

    scores = {}
    for name, run in groupby(found["score"], lambda row: row["column"]):
        rows = list(run)
        scores[name] = _marks(columns[name], rows, [row["score"] for row in rows])
        _require(np.abs(scores[name]).max() <= TOP_SCORE)
    _require(len(found["product"]) == len(scores) * (len(scores) - 1) // 2)
    products = Products(scores, *_totals(found["product"], classes)) if scores else None
    sizes, noise = _totals(found["size"], classes)
    repeats = Total(*_totals(found["repeats"], classes)) if found["repeats"] else None
    summary = TableSummary(schema, Census(sizes[:, 0], noise, repeats), histograms, products, cap, bulks)
    _require(to_table(summary).drop_columns("values").equals(table.drop_columns("values")))
    return summary


def _marks(column: Column, rows: list[Row], marks: list[int]) -> Levels:
    found = np.full(level_count(column), UNCOUNTED)
    for row, mark in zip(rows, marks, strict=True):
        found[row["first_level"] : row["last_level"] + 1] = mark
    return found


def _totals(rows: list[Row], classes: int) -> tuple[Floats, float]:
    totals, noise = np.array([row["totals"] for row in rows], float).T, rows[0]["noise"]
    _require(totals.shape == (classes, len(rows)) and np.all(np.abs(totals) <= LARGEST))
    _require(LEAST_NOISE <= noise <= LARGEST)
    return totals, noise


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("not the totals of a summary")


KIND = Kind("table_summary", protection.SUMMARY, from_release, write_release)
