"""What a table summary gives away. There is a proof, so there is no attack to run: the report shows what leaves."""

from typing import Any

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.owner.tables.judging.second_look import listed_identifiers
from ppml_hf.public import protection
from ppml_hf.public.errors import listing
from ppml_hf.public.privacy import best_guess, epsilon_caveats
from ppml_hf.public.releases.release import Release
from ppml_hf.public.reporting import say
from ppml_hf.public.table_summaries.release import OwnerSummary, from_release
from ppml_hf.public.tables.source import Cells

SHOWN_TOTALS, SHOWN_CLASSES = 300, 12
REPLACE = "Replace them with public knowledge, and remove `from_data` from the schema."
ADVICE = [
    "Check that the names of the columns and classes, and the schema's bounds and values, may be known.",
    "Summarizing the same people again costs more. `ppml-hf ledger` shows the total.",
]


def audit_table_summary(release: Release, plain: Cells | None = None) -> Findings:
    own = from_release(release)
    if plain is not None:
        say(f"A summary holds no rows to compare with {plain.name}, so the report does not use it.")
    schema = own.summary.schema
    figures = {
        "kind": release.record["kind"],
        "epsilon": own.epsilon,
        "delta": own.delta,
        "unit": own.unit,
        "best_guess": best_guess(own.epsilon),
        "totals": sum(len(totals or ()) for totals in release.table["totals"].to_pylist()),
        "from_data": [column.name for column in schema.released if column.from_data],
    }
    headline = f"Only noisy totals leave, at ε = {own.epsilon:g} and δ = {own.delta:g} per {own.unit}."
    if epsilon_caveats(own.epsilon):
        headline = f"Only totals leave, but ε = {own.epsilon:g} promises nothing in practice."
    verdict = [*own.guarantee(), protection.SUMMARY, *schema.caveats()]
    tables = [_ranges(own), _totals(release, own)]
    return Findings(headline, verdict, tables, ADVICE, figures, overview=_overview(own, figures["totals"]))


def _overview(own: OwnerSummary, totals: int) -> Overview:
    schema = own.summary.schema
    leaves = [
        f"{totals:,} totals, each with random noise: how many in each class of {schema.label} fall in each range of "
        f"{listing((column.name for column in schema.released), 40)}.",
        f"The number of {'people' if own.unit == 'person' else 'rows'}, with noise: {own.summary.census.in_words()}.",
        "The names of these columns and of the classes, and each column's bounds or list of values, as they are.",
    ]
    if products := own.summary.products:
        leaves.insert(1, f"Some of the totals tell how {len(products.scores)} of these columns vary together.")
    if own.summary.census.repeats:
        leaves.insert(1, "Some of the totals tell how many people have few rows, and how many have many.")
    if bulks := own.summary.bulks:
        leaves.insert(1, f"The range in which noisy counts found most values of {listing(bulks, 40)}.")
    stays = ["Every row, every label and every exact count.", "All other columns, and their names."]
    changes = [*epsilon_caveats(own.epsilon), *(f"{caveat} {REPLACE}" for caveat in schema.caveats())]
    changes += listed_identifiers(schema)
    if own.unit != "person":
        changes.append("If a person can have several rows, give the column that names them the role `person`.")
    return Overview(leaves, stays, own.guarantee(), changes)


def _ranges(own: OwnerSummary) -> Table:
    rows = [
        (c.name, "{:g} to {:g}".format(*c.bounds) if c.bounds else listing(c.values, 1000), ("no", "YES")[c.from_data])
        for c in own.summary.schema.released
    ]
    return Table("The schema, which leaves without noise", ["column", "range", "read off private rows"], rows)


def _totals(release: Release, own: OwnerSummary) -> Table:
    def shown(row: dict[str, Any]) -> list[str]:
        return [f"{total:,.0f}" for total in row["totals"][:SHOWN_CLASSES]]

    counted = [row for row in release.table.to_pylist() if row["statistic"] in ("size", "repeats", "bin")]
    rows = [
        (row["column"] or "people", row["values"] or "", f"{row['noise']:.3g}", *shown(row))
        for row in counted[:SHOWN_TOTALS]
    ]
    note = (
        f"The first {len(rows):,} of {len(counted):,} lines. A bin's total is its count less the mean count of the "
        "column's bins, plus noise of the standard deviation shown."
    )
    header = ["column", "values", "noise", *own.summary.schema.outcome.classes[:SHOWN_CLASSES]]
    return Table("The totals that leave", header, rows, note)
