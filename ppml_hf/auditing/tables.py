"""What a table release gives away, scored for the owner."""

import secrets
from dataclasses import replace

import pyarrow as pa

from ppml_hf.auditing.findings import Findings, Overview, Table
from ppml_hf.auditing.table_guesses import MOST_COLUMNS, MOST_ROWS, CellGuess, guess_sensitive
from ppml_hf.data.tables.owner.judging.second_look import Visits, clear_identifiers, listed_identifiers, unmarked_person
from ppml_hf.data.tables.rows import Rows, typed_rows
from ppml_hf.data.tables.schema import K, Schema
from ppml_hf.data.tables.source import Cells
from ppml_hf.errors import PpmlError, argument, listing
from ppml_hf.noised_rows.anonymity import Exposure, exposure
from ppml_hf.noised_rows.mechanism import RowNoise
from ppml_hf.noised_rows.owner.exposure import giveaway_warnings, giveaways
from ppml_hf.noised_rows.release import exposure_of, from_release, promise
from ppml_hf.privacy import protection
from ppml_hf.privacy.epsilon import epsilon_caveats
from ppml_hf.storage.column_names import find_column
from ppml_hf.summaries.release import Release

ADVICE = [
    "Make sensitive, or drop, the clear columns that someone could know from elsewhere. They link a row to a person.",
    "Where a sensitive column can be guessed, noise the clear columns that imply it too, or lower ε.",
    "A summary (`ppml-hf table summarize`) releases no row, and protects the label and every column.",
    "Every further release about these people adds its ε. `ppml-hf ledger` shows the total, and a budget caps it.",
]


def audit_table(release: Release, plain: Cells | None) -> Findings:
    part = from_release(release)
    assert part.mechanism is not None
    mechanism, schema, total = part.mechanism, part.mechanism.schema, len(part.rows)
    exposed, guesses, implied = exposure_of(release), {}, {}
    # The release does not name its person column, so it is looked for as `plan` does.
    repeats = unmarked_person(plain, schema) if plain else None
    if plain:
        source = _source_rows(plain, schema, repeats)
        guesses, implied = guess_sensitive(source, mechanism), giveaways(source, schema)
        if repeats and mechanism.unit == "row" and len(source) == total:
            exposed = exposure(source, schema)
    repeats = repeats if mechanism.unit == "row" else None
    told = [name for name, guess in guesses.items() if guess.telling]
    identifiers = [*clear_identifiers(part.rows, schema), *listed_identifiers(schema)]

    changes = [*identifiers, *epsilon_caveats(mechanism.epsilon)]
    if repeats:
        changes.append(repeats.caveat(mechanism.epsilon))
    changes += _changes(mechanism, exposed, total, told, giveaway_warnings(implied, schema))
    if not plain:
        changes.append(f"Audit again with {argument('plain')} and the source table, to see what can be guessed.")
    overview = Overview(_leaves(mechanism, total), _stays(mechanism, plain), promise(mechanism), changes)

    verdict = [
        f"The release has {mechanism}.",
        *([protection.TABLES] if schema.sensitive else []),
        *mechanism.caveats(),
    ]
    guessable = list(dict.fromkeys([*told, *implied]))
    if plain:
        verdict.insert(0, f"Sensitive columns that can be guessed clearly better than blind: {listing(guessable, 40)}.")
    figures = {"kind": "table", "epsilon": mechanism.epsilon, "spend": mechanism.spend, "rows": total}
    figures |= {"unit": mechanism.unit, "inference": {name: guess.to_dict() for name, guess in guesses.items()}}
    at_usual_k = exposed if exposed.k == K else exposure(part.rows, replace(schema, k=K))
    figures["singled_out"] = {
        "unique": exposed.unique,
        "share": exposed.unique / total,
        "in_groups_below_5": at_usual_k.rows,
    }
    headline = _headline(mechanism, exposed, total, bool(identifiers), repeats, guessable)
    return Findings(headline, verdict, _tables(mechanism, exposed, guesses), ADVICE, figures, overview=overview)


def _source_rows(plain: Cells, schema: Schema, repeats: Visits | None) -> Rows:
    """The person is read from a copy of its column, which may be among the released ones."""
    if repeats:
        copy = secrets.token_hex(8)
        people = pa.array(repeats.people).cast(pa.string())
        plain, schema = replace(plain, table=plain.table.append_column(copy, people)), schema.with_person(copy)
    if not len(rows := typed_rows(plain, schema, skip_unlabelled=True)):
        raise PpmlError(f"No row of {plain.name} has a label in {schema.label!r}. Pass the release's source table.")
    return rows


def _headline(
    mechanism: RowNoise, exposed: Exposure, total: int, identifiers: bool, repeats: Visits | None, told: list[str]
) -> str:
    """The worst comes first, so that a share of 0% never stands alone above it."""
    alarms = {
        "Names or other identifiers seem to leave.": identifiers,
        "These rows are plain, with no noise.": not mechanism.schema.sensitive,
        f"ε = {mechanism.epsilon:g} promises nothing.": epsilon_caveats(mechanism.epsilon),
        "ε is per row, but people have several rows.": repeats and mechanism.schema.sensitive,
        f"{listing(told, 3)} can be guessed.": told,
    }
    singled = (
        f"The clear columns single out {exposed.unique / total:.0%} of the rows ({exposed.unique:,} of {total:,})."
    )
    return " ".join([*(alarm for alarm, raised in alarms.items() if raised), singled])


def _leaves(mechanism: RowNoise, total: int) -> list[str]:
    schema = mechanism.schema
    whose = f", at most {mechanism.rows_per_person} of each person" if mechanism.unit == "person" else ""
    noised = [f"{c.name} (a date, as {c.date})" if c.date else c.name for c in schema.sensitive]
    return [
        f"{total:,} rows in a random order{whose}.",
        f"Exactly as they are: {listing([f'the label {schema.label}', *(c.name for c in schema.clear)], 20)}.",
        *([f"With random noise added: {listing(noised, 20)}."] if noised else []),
        "The names of these columns, the classes, and the ranges and lists of values of the noised columns.",
    ]


def _stays(mechanism: RowNoise, plain: Cells | None) -> list[str]:
    schema = mechanism.schema
    hidden = schema.sensitive and not epsilon_caveats(mechanism.epsilon)
    released = [schema.label, *(column.name for column in schema.released)]
    others = [name for name in plain.table.column_names if not find_column(name, released)] if plain else []
    stays = [
        f"All other columns: {listing(others, 20)}." if others else "All other columns.",
        "The order of the rows, and the file's name.",
    ]
    if hidden:
        stays.append("Which noised cells are still true, and how far the others are off.")
    return stays


def _changes(mechanism: RowNoise, exposed: Exposure, total: int, told: list[str], implied: list[str]) -> list[str]:
    schema, changes = mechanism.schema, exposed.caveats(total)
    if changes:
        changes[-1] += " Make more columns sensitive, merge rare values, or release a summary."
    if told:
        changes.append(f"{listing(told)} can be guessed clearly better than blind. Lower ε, or release a summary.")
    if schema.clear:
        changes.append(f"Confirm that nothing in {listing(c.name for c in schema.clear)} is private: it has no noise.")
    if mechanism.unit == "row":
        changes.append(f"Confirm that no one has two rows, or name the person's column with {argument('person')}.")
    if schema.caveats():
        changes.append("Replace what the schema marks as from_data with public knowledge, then remove the marks.")
    return [*implied, *changes]


def _tables(mechanism: RowNoise, exposed: Exposure, guesses: dict[str, CellGuess]) -> list[Table]:
    counts = [
        ("of a person who is alone with these clear values and label", f"{exposed.unique:,}"),
        (f"in a group of fewer than {exposed.k} people", f"{exposed.rows:,}"),
    ]
    noise = [
        (c.name, mechanism.describe(c) if c.sensitive else "none: in the clear") for c in mechanism.schema.released
    ]
    tables = [Table("Rows singled out", ["rows that are", "count"], counts), Table("Noise", ["column", "noise"], noise)]
    if guesses:
        lines = [
            (name, guess.measure, f"{guess.error:.3g}", f"{guess.baseline_error:.3g}", guess.cells)
            for name, guess in guesses.items()
        ]
        note = (
            "Lower is worse for privacy. Only cells that the release shows are scored. The blind guess is the "
            f"commonest value or the median. Up to {MOST_ROWS:,} rows and {MOST_COLUMNS} columns were noised again in "
            "memory, as a release's order is unknown; that is neither saved nor charged. The attack is a linear model."
        )
        header = ["column", "measure", "attack", "blind guess", "cells"]
        tables.insert(1, Table("Guessing sensitive cells", header, lines, note))
    return tables
