"""A table summary as a release: its record, its card, and the checks on one that arrives."""

from dataclasses import dataclass, replace
from pathlib import Path

from ppml_hf.public import protection
from ppml_hf.public.errors import PpmlError, listing
from ppml_hf.public.privacy import checked_epsilon, epsilon_in_words
from ppml_hf.public.releases.kinds import Kind
from ppml_hf.public.releases.release import Release
from ppml_hf.public.storage import cards
from ppml_hf.public.table_summaries.stored import from_table, to_table
from ppml_hf.public.table_summaries.totals import Summary
from ppml_hf.public.tables.schema import Schema

FORMAT = 1  # of the levels and the totals


@dataclass(frozen=True)
class OwnerSummary:
    """One owner's totals, and the terms on which they left."""

    summary: Summary
    epsilon: float
    delta: float
    unit: str
    name: str

    @property
    def people(self) -> str:
        """How many there are, as far as the noise lets anyone know."""
        margin = 2 * self.summary.size_noise * len(self.summary.sizes) ** 0.5
        return f"{max(self.summary.sizes.sum(), 0):,.0f} ± {max(margin, 1):,.0f}"

    def guarantee(self) -> list[str]:
        return epsilon_in_words(self.epsilon, self.unit, self.delta)


def summary_schema(schema: Schema) -> Schema:
    """What a summary says of its columns. ε covers all that are not dropped, so each needs a public range."""
    if unbounded := [column.name for column in schema.released if not (column.bounds or column.values)]:
        raise PpmlError(
            f"A summary counts every column that is not dropped, so the schema needs a range for {listing(unbounded)}: "
            "`bounds: [low, high]` for a number, or `values: [...]` for a category. Add it, or drop the column."
        )
    covered = {column.name for column in schema.released}
    columns = tuple(replace(c, role="sensitive") if c.name in covered else c for c in schema.columns)
    return replace(schema, columns=columns).published()


def to_release(summary: Summary, terms: dict[str, float], unit: str) -> Release:
    noises = [own.noise for histograms in summary.histograms.values() for own in histograms]
    scales = {"size": summary.size_noise, "bin": max(noises), "product": summary.products and summary.products.noise}
    record = terms | {"unit": unit, "mechanism": "discrete_gaussian", "noise_scale": max(noises), "noise": scales}
    return Release.new(KIND.name, to_table(summary), record | {"format": FORMAT, "schema": summary.schema.to_dict()})


def from_release(release: Release) -> OwnerSummary:
    record = release.record
    if record.get("format") != FORMAT:
        raise PpmlError(f"{release.name} is damaged, or a summary of a later format. Upgrade ppml-hf to read it.")
    try:
        epsilon, delta, unit = checked_epsilon(record["epsilon"]), float(record["delta"]), record["unit"]
        schema = Schema.from_dict(record["schema"])
        if not 0 < delta < 1 or unit not in ("person", "row") or schema != summary_schema(schema):
            raise ValueError
        return OwnerSummary(from_table(release.table, schema), epsilon, delta, unit, release.name)
    except (ValueError, TypeError, LookupError):
        raise PpmlError(
            f"{release.name} is damaged: its record and totals are not those of a table summary. Copy it again."
        ) from None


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
        f"Noisy totals over {own.people} {'people' if own.unit == 'person' else 'rows'}, at ε = {own.epsilon:g} and "
        f"δ = {own.delta:g} per {own.unit}. Each line of this dataset is a total, and none is a person. `totals` has "
        f"one number for each class ({cards.text(listing(schema.classes))}), and `noise` is the standard deviation of "
        "the discrete Gaussian noise on it. A bin's total is its count less the mean count of the column's bins, so it "
        "can be negative. `release.json` holds the schema.",
        cards.table(["column", "type", "bins", "noise on a count"], columns),
        "## What is and is not protected",
        protection.SUMMARY,
        *map(cards.text, [*own.guarantee(), *schema.caveats()]),
        "## Use",
        cards.loading_lines(),
        f"```sh\nppml-hf pool {cards.THIS_REPO} --out model\n```",
    )


KIND = Kind("table_summary", "tables", protection.SUMMARY, from_release, write_release)
