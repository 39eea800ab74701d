"""What a table summary gives away. There is a proof, so there is no attack to run: the report shows what leaves."""

from typing import Any

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.data.tables.owner.judging.second_look import listed_identifiers
from ppml_hf.data.tables.source import Cells
from ppml_hf.errors import listing
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import best_guess, delta_in_words, epsilon_caveats
from ppml_hf.reporting import say
from ppml_hf.summaries.release import Release
from ppml_hf.summaries.table_release import OwnerSummary, from_release

SHOWN_TOTALS, SHOWN_CLASSES = 300, 12  # the lines and columns of a table that can still be read
SHOWN_VALUES = 1000  # the owner must be able to check each value that leaves
REPLACE = "Replace them with public knowledge, and remove `from_data` from the schema."
ADVICE = [
    "Check that the names of the columns and classes, and the schema's bounds and values, may be known.",
    "Summarizing the same people again costs more. `ppml-hf ledger` shows the total.",
]


def audit_table_summary(release: Release, plain: Cells | None = None) -> Findings:
    released = from_release(release)
    if plain is not None:
        say(f"A summary holds no rows to compare with {plain.name}, so the report does not use it.")
    schema = released.summary.schema
    figures = {
        "kind": release.record["kind"],
        "epsilon": released.epsilon,
        "delta": released.delta,
        "unit": released.unit,
        "best_guess": best_guess(released.epsilon),
        "totals": sum(len(totals or ()) for totals in release.table["totals"].to_pylist()),
        "from_data": [column.name for column in schema.released if column.from_data],
    }
    loss = f"ε = {released.epsilon:g} and δ = {delta_in_words(released.delta)}"
    headline = f"Only noisy totals leave, at {loss} per {released.unit}."
    if epsilon_caveats(released.epsilon):
        headline = f"Only totals leave, but ε = {released.epsilon:g} promises nothing in practice."
    verdict = [*released.guarantee(), protection.SUMMARY, *schema.caveats()]
    tables = [_ranges(released), _totals(release, released)]
    return Findings(headline, verdict, tables, ADVICE, figures, overview=_overview(released, figures["totals"]))


def _overview(released: OwnerSummary, totals: int) -> Overview:
    schema = released.summary.schema
    units = "people" if released.unit == "person" else "rows"
    leaves = [
        f"{totals:,} totals, each with random noise: how many in each class of {schema.label} fall in each range of "
        f"{listing((column.name for column in schema.released), 40)}.",
        f"The number of {units}, with noise: {released.summary.census.in_words()}.",
        "The names of these columns and of the classes, and each column's bounds or list of values, as they are.",
    ]
    if products := released.summary.products:
        leaves.insert(1, f"Some of the totals tell how {len(products.scores)} of these columns vary together.")
    if released.summary.census.repeats:
        leaves.insert(1, "Some of the totals tell how many people have few rows, and how many have many.")
    if bulks := released.summary.bulks:
        leaves.insert(1, f"The range in which noisy counts found most values of {listing(bulks, 40)}.")
    stays = ["Every row, every label and every exact count.", "All other columns, and their names."]
    changes = [*epsilon_caveats(released.epsilon), *(f"{caveat} {REPLACE}" for caveat in schema.caveats())]
    changes += listed_identifiers(schema)
    if released.unit != "person":
        changes.append("If a person can have several rows, give the column that names them the role `person`.")
    return Overview(leaves, stays, released.guarantee(), changes)


def _ranges(released: OwnerSummary) -> Table:
    rows = []
    for column in released.summary.schema.released:
        span = "{:g} to {:g}".format(*column.bounds) if column.bounds else listing(column.values, SHOWN_VALUES)
        rows.append((column.name, span, "YES" if column.from_data else "no"))
    return Table("The schema, which leaves without noise", ["column", "range", "read off private rows"], rows)


def _totals(release: Release, released: OwnerSummary) -> Table:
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
    header = ["column", "values", "noise", *released.summary.schema.outcome.classes[:SHOWN_CLASSES]]
    return Table("The totals that leave", header, rows, note)
