"""A table summary as a release: its record, its card, and the checks on one that arrives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.privacy import epsilon_in_words
from ppml_hf.public.records import Record, checked
from ppml_hf.public.releases.kinds import Kind
from ppml_hf.public.releases.release import Release
from ppml_hf.public.storage import cards
from ppml_hf.public.table_summaries.ranges import Bounds
from ppml_hf.public.table_summaries.sizes import Cap
from ppml_hf.public.table_summaries.stored import from_table, to_table
from ppml_hf.public.table_summaries.totals import TableSummary, summary_schema
from ppml_hf.public.tables.schema import Schema

FORMAT = 2  # of the levels and the totals. The first had no repeats, cap or bulks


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
    noise = max(own.noise for histograms in summary.histograms.values() for own in histograms)
    scales = {"size": summary.census.people_noise, "bin": noise, "product": summary.products and summary.products.noise}
    record = terms | {"unit": unit, "mechanism": "discrete_gaussian", "noise_scale": noise, "noise": scales}
    layout = {"format": FORMAT, "cap": summary.cap, "bulks": {name: list(own) for name, own in summary.bulks.items()}}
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
    own = from_release(release)
    schema, histograms = own.summary.schema, own.summary.histograms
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
        f"Noisy totals over {own.summary.census.in_words()} {'people' if own.unit == 'person' else 'rows'}, at "
        f"ε = {own.epsilon:g} and δ = {own.delta:g} per {own.unit}. Each line of this dataset is a total, and none is "
        f"a person. `totals` has one number for each class ({cards.text(listing(schema.outcome.classes))}), and "
        "`noise` is the standard deviation of the discrete Gaussian noise on it. A bin's total is its count less the "
        "mean count of the column's bins, so it can be negative. `release.json` holds the schema.",
        f"In the bins and products, {cap} rows count as one person." if (cap := own.summary.cap) > 1 else "",
        cards.table(["column", "type", "bins", "noise on a count"], columns),
        "## What is and is not protected",
        protection.SUMMARY,
        *map(cards.text, [*own.guarantee(), *schema.caveats()]),
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


KIND = Kind("table_summary", "tables", protection.SUMMARY, from_release, write_release)
